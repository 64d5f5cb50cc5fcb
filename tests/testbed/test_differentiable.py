from dataclasses import replace

import numpy as np
import pytest

from testbed.data.digits import Digits
from testbed.errors import InputError
from testbed.link.air import complex_noise, propagate
from testbed.link.channel import link_channel
from testbed.link.sensing import observe
from testbed.link.signals import digitise
from testbed.link.waveform import data_steps, modulate, pilot_lag
from testbed.networks.engine import Engine, Runner
from testbed.networks.equalisers import equaliser_of
from testbed.networks.graph import INPUT, Layer, Network, Neurons, Synapses
from testbed.networks.initial import awakened, initial_model
from testbed.networks.model import load_model
from testbed.networks.settings import Architecture
from testbed.settings import ChannelSettings, LinkSettings
from tests.random_graphs import graded_case, random_graph_case
from tests.random_models import random_model, spike_trains

torch = pytest.importorskip("torch", reason="needs torch: uv sync --extra train")
torch.set_num_threads(1)

from testbed.networks.autograd import FEEDBACK_SHARE, SURROGATE_SHARPNESS  # noqa: E402
from testbed.networks.differentiable import DifferentiableNetwork  # noqa: E402
from testbed.networks.differentiable_link import DifferentiableLink, Fading  # noqa: E402

DEEP = {
    "encoder_layers": [
        {"channels": 4, "kernel": 5, "stride": 2},
        {"pool": 2},
        {"channels": 6, "recurrent": True, "kind": "if"},
        {"pool": 2},
        {"neurons": 40, "recurrent": True, "kind": "cuba-lif"},
    ],
    "decoder_layers": [{"neurons": 30, "recurrent": True}, {"neurons": 20}],
}


def new_model(**architecture):
    shape = Architecture(**architecture)
    return initial_model(shape, 0.04, np.zeros(0, np.uint64), {}, np.random.default_rng(0))


def awake_model(**architecture):
    model = new_model(**architecture)
    sensed = observe(
        Digits("Test").read(np.arange(10, 14)),
        model.shape,
        LinkSettings(name="ideal"),
        np.random.default_rng(0),
    )
    return awakened(model, sensed)


@pytest.mark.parametrize("seed", range(30))
def test_training_computes_the_engines_integers_on_any_graph(seed):
    model, sensed, inputs, gains = random_graph_case(seed, steps=20)
    encoder, decoder = DifferentiableNetwork(model.encoder), DifferentiableNetwork(model.decoder)
    assert np.array_equal(encoder(sensed).detach(), Runner(model.encoder).run(sensed))
    decoded = decoder(torch.tensor(inputs).float(), torch.tensor(gains).float())
    assert np.array_equal(decoded.detach(), Runner(model.decoder).run(inputs, gains))
    assert replace(model, encoder=encoder.quantised(), decoder=decoder.quantised()).digest() == model.digest()


@pytest.mark.parametrize("bits", range(2, 9))
def test_training_computes_the_engines_graded_spikes(bits):
    model, sensed, *_ = graded_case(bits, steps=20)
    spikes = Runner(model.encoder).run(sensed)
    assert len(np.unique(spikes)) > 2
    assert np.array_equal(DifferentiableNetwork(model.encoder)(sensed).detach(), spikes)


def test_a_graded_spikes_gradient_is_its_slope_and_fades_beyond_its_levels():
    layer = Layer("out", (1,), Neurons(10, 0, bits=2), [Synapses(INPUT, np.ones((1, 1), np.int8), shift=1)])
    inputs = torch.tensor([0.0, 10, 25, 30, 60]).view(-1, 1, 1).requires_grad_()
    DifferentiableNetwork(Network((1,), [layer]))(inputs).sum().backward()
    assert (30 * inputs.grad).ravel().tolist() == pytest.approx([1 / 4, 1, 1, 1, 1 / 16])


@pytest.mark.parametrize("current_decay", [4095, 100])
def test_training_wraps_and_clips_as_the_engine_does(current_decay):
    rng = np.random.default_rng(0)
    synapses = Synapses(INPUT, rng.integers(-128, 128, (3, 50), np.int8), 2)
    network = Network((3,), [Layer("out", (50,), Neurons(1 << 10, 7, current_decay, False), [synapses])])
    inputs = rng.integers(-2_047, 2_048, (4, 30, 3), np.int16)
    expected = Runner(network).run(inputs)
    assert expected.max() > 127.99
    assert np.array_equal(DifferentiableNetwork(network)(torch.tensor(inputs).float()).detach(), expected)


@pytest.mark.parametrize("spiking", [True, False])
def test_gradients_are_those_of_plain_autograd_through_the_steps(spiking):
    rng = np.random.default_rng(0)
    synapses = [Synapses(INPUT, rng.integers(-60, 128, (5, 8), np.int8))]
    synapses += [Synapses("out", rng.integers(-99, 99, (8, 8), np.int8))] * spiking
    network = Network((5,), [Layer("out", (8,), Neurons(500, 1024, 2047, spiking), synapses)])
    inputs, targets = (
        torch.tensor(rng.random((6, 12, 5)) < 0.4).float(),
        torch.tensor(rng.normal(size=(6, 12, 8))),
    )
    ours = DifferentiableNetwork(network)
    (ours(inputs) * targets).sum().backward()

    weights = [torch.tensor(own.weights).float().requires_grad_() for own in synapses]
    current = voltage = output = torch.zeros(6, 8)
    loss = 0
    for step in range(12):
        output = output.detach() + FEEDBACK_SHARE * (output - output.detach())
        current = (
            current / 2 + 2 * (inputs[:, step] @ weights[0] + (output @ weights[1] if spiking else 0)) / 500
        )
        output = voltage = 0.75 * voltage + current
        if spiking:
            soft = (voltage - 1) / (1 + SURROGATE_SHARPNESS * (voltage - 1).abs())
            output = (voltage > 1) + (soft - soft.detach())
            voltage = voltage * (1 - output.detach())
        loss = loss + (output * targets[:, step]).sum()
    loss.backward()
    for own, plain in zip(ours.parameters(), weights, strict=True):
        assert (own.grad - plain.grad).abs().max() < 1e-3 * plain.grad.abs().max()


@pytest.mark.parametrize(
    "make",
    [
        lambda: load_model("nmnist"),
        lambda: random_model(np.random.default_rng(3)),
        lambda: awake_model(**DEEP, hyper_hidden=[16]),
        lambda: awake_model(**DEEP, split_neurons=37, readout="leaky"),
        lambda: awake_model(encoder_hidden=40, spike_bits=6),
    ],
    ids=["shipped", "random", "deep", "classical", "graded"],
)
def test_training_computes_what_the_link_does(make):
    model, link, frames = make(), LinkSettings(frame_steps=90), np.arange(7)
    shape, engine, rng = model.shape, Engine(model), np.random.default_rng(0)
    steps, first = data_steps(shape, link), pilot_lag(link) * shape.chips_per_step
    sensed = spike_trains(rng.random((7, steps, shape.inputs)) < 0.15)
    if shape.width == 34:
        sensed = observe(Digits("Test").read(frames), shape, link, rng).windows(frames, 0 * frames, steps)
    pulses = modulate(engine.encode(sensed), 0 * frames, model.hops, shape, link)
    channel = link_channel(ChannelSettings(paths=shape.fingers, add_noise=False), shape)
    echoes = propagate(pulses, channel, np.random.default_rng(9))
    noise = complex_noise(echoes.shape, 0.1, rng)
    chips, equaliser = digitise(echoes + noise), equaliser_of(model)
    inputs, gains = equaliser.decoder_inputs(
        chips, equaliser.rake(chips, frames, 0 * frames + pilot_lag(link)), steps
    )

    network = DifferentiableLink(model, link)
    spikes = network.encoder(sensed)
    assert spikes.any() and np.array_equal(spikes.detach(), engine.encode(sensed))
    taps = channel.draw(7, np.random.default_rng(9))[:, :, :-1]
    heard, _ = network.air(spikes, Fading(taps, noise[:, 1:, first:].transpose(2, 0, 1)))
    assert (heard.detach().numpy() != inputs).mean() < 0.01  # Float sums round a few codes the other way.
    if shape.equaliser == "hypernetwork":
        exact = network.air.equalise(torch.tensor(chips[:, 1:, first:].transpose(2, 0, 1, 3).copy()).float())
        assert np.array_equal(exact[0].detach(), inputs) and np.array_equal(exact[1].detach(), gains)
    decoded = network.decoder(torch.tensor(inputs).float(), torch.tensor(gains).float()).detach()
    assert decoded.any() and np.array_equal(decoded, engine.decode(inputs, gains))


def test_every_layer_of_a_deep_network_starts_neither_silent_nor_saturated():
    model, rng = (
        awake_model(**DEEP | {"decoder_layers": [{"neurons": 64}] * 6}, split_neurons=24),
        np.random.default_rng(0),
    )
    model.check()
    shapes = [layer.shape for layer in model.encoder.layers]
    assert shapes == [(4, 17, 17), (6, 8, 8), (40,), (24,)]
    sensed = observe(Digits("Test").read(np.arange(10)), model.shape, LinkSettings(name="ideal"), rng)
    encoded = Runner(model.encoder).trace(sensed)
    decoded = Runner(model.decoder).trace(encoded["output"].astype(np.int16) * model.decoder.input_unit)
    assert all(0.02 < spikes.mean() < 0.5 for spikes in [*encoded.values(), *decoded.values()])


def test_a_row_of_channels_is_convolved_and_pooled_along_its_length():
    layers = [{"channels": 3, "kernel": 5, "stride": 2}, {"pool": 5}, {"channels": 2}]
    encoder = new_model(width=700, height=1, encoder_layers=layers).encoder
    assert [layer.shape for layer in encoder.layers] == [(3, 1, 350), (2, 1, 70), (10,)]


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        (
            {"encoder_layers": [{"neurons": 9}, {"pool": 2}]},
            "Entry 2 of architecture.encoder_layers needs rows",
        ),
        ({"decoder_layers": [{"channels": 9}]}, "Entry 1 of architecture.decoder_layers needs rows"),
        ({"encoder_layers": [{"pool": 40}]}, "pools more than"),
        ({"encoder_layers": [{"channels": 1_000}]}, "1,156,000 neurons"),
        ({"encoder_layers": [{"channels": 100}, {"neurons": 9_000}]}, "1,040,400,000 weights"),
    ],
)
def test_layers_that_cannot_be_built_are_named(architecture, message):
    with pytest.raises(InputError, match=message):
        new_model(**architecture)
