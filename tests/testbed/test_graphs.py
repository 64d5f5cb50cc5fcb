"""Graphs, their files, and the engine against plain arithmetic."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from testbed.data.events import SpikeTrains
from testbed.networks.engine import Engine, Runner
from testbed.networks.graph import INPUT, Layer, Network, Neurons, Synapses, bias_parts, nearest_bias
from testbed.networks.model import Header, Model
from tests.random_graphs import graded_case, random_graph_case, simulate


@pytest.fixture(scope="module", params=[*range(30), "2 bits", "5 bits", "8 bits"])
def case(request):
    return (
        random_graph_case(request.param) if request.param in range(30) else graded_case(int(request.param[0]))
    )


def test_the_engine_follows_the_arithmetic(case):
    model, sensed, inputs, gains = case
    engine = Engine(model)
    for layers, expected, output in (
        (
            engine.encoder.trace(sensed),
            simulate(model.encoder, sensed.dense(model.shape.inputs)),
            engine.encode(sensed),
        ),
        (
            engine.decoder.trace(inputs, gains),
            simulate(model.decoder, inputs, gains),
            engine.decode(inputs, gains),
        ),
    ):
        np.testing.assert_equal(layers, expected)
        last = [(inputs / 32).astype(np.float32), *expected.values()][-1]
        np.testing.assert_array_equal(output, last, strict=True)
    assert engine.encoder.trace(sensed)["layer 0"].any()


def test_a_stream_may_be_cut_anywhere(case):
    model, sensed, inputs, gains = case
    engine, cuts = Engine(model), [0, 1, 1, 4, 5, sensed.steps]
    sent, heard = engine.encoder.rest(len(sensed)), engine.decoder.rest(len(inputs))
    for first, stop in pairwise(cuts):
        spikes, sent = engine.encoder.resume(
            sent, SpikeTrains(sensed.pixels, sensed.bounds[:, first : stop + 1])
        )
        evidence, heard = engine.decoder.resume(heard, inputs[:, first:stop], gains)
        np.testing.assert_array_equal(spikes, engine.encode(sensed)[:, first:stop])
        np.testing.assert_array_equal(evidence, engine.decode(inputs, gains)[:, first:stop])


def test_large_layers_and_batches_run_in_parts_with_the_same_result(case, monkeypatch):
    model, sensed, inputs, gains = case
    whole = Engine(model)
    expected = [
        whole.encoder.trace(sensed),
        whole.decoder.resume(whole.decoder.rest(len(inputs)), inputs, gains),
    ]
    for limit in ("CACHED_WEIGHTS", "BLOCK_SUMS", "HELD_SPIKES"):
        monkeypatch.setattr(f"testbed.networks.engine.{limit}", 1)
    parts = Engine(model)
    found = [
        parts.encoder.trace(sensed),
        parts.decoder.resume(parts.decoder.rest(len(inputs)), inputs, gains),
    ]
    np.testing.assert_equal(found, expected)


def test_graded_spikes_and_gains_pass_through_convolutions(case):
    network, rng = case[0].encoder, np.random.default_rng(0)
    network = replace(network, scaled=len(network.layers) > 1)
    inputs = rng.integers(-2, 4, (2, 9, network.inputs), np.int16) * (
        rng.random((2, 9, network.inputs)) < 0.4
    )
    gains = rng.integers(-1, 4, (2, network.gain_count), np.int16)
    np.testing.assert_equal(Runner(network).trace(inputs, gains), simulate(network, inputs, gains))


def test_a_graded_spike_counts_the_thresholds_that_were_exceeded_and_resets_the_voltage():
    layer = Layer("out", (1,), Neurons(10, 0, bits=2), [Synapses(INPUT, ones(1, 1), shift=1)])
    inputs = np.array([10, 1, 20, 21, -5, 99, 6, 6], np.int16).reshape(1, -1, 1)
    levels = 3 * Runner(Network((1,), [layer])).run(inputs)
    assert levels.ravel().tolist() == [0, 1, 1, 2, 0, 3, 0, 1]


def test_arrays_of_the_wrong_shape_never_reach_the_kernels():
    model, _, inputs, gains = random_graph_case(3)
    for name, arrays in {"inputs": (inputs[..., 1:], gains), "gains": (inputs, gains[1:])}.items():
        with pytest.raises(ValueError, match=f"takes {name} of shape"):
            Engine(model).decode(*arrays)


def test_a_graph_survives_its_file(case):
    model, sensed, inputs, gains = case
    opened = Model.from_bytes(model.to_bytes())
    assert opened.digest() == model.digest()
    np.testing.assert_array_equal(Engine(opened).encode(sensed), Engine(model).encode(sensed))
    np.testing.assert_array_equal(Engine(opened).decode(inputs, gains), Engine(model).decode(inputs, gains))


def test_a_later_setting_changes_the_digest_only_when_it_is_used():
    class Later(Header):
        moons: int = 1

    model = random_graph_case(1)[0]
    unused, used = (replace(model, header=Later(**dict(model.header), moons=n)) for n in (1, 2))
    assert unused.digest() == model.digest() != used.digest()


def test_a_bias_is_rounded_to_what_lava_holds():
    wanted = [0, -1, 4_095, 4_096, 4_097.5, -4_096, 8_191.9, 300_001, 1e9, -1e9]
    held = [0, -1, 4_095, 4_096, 4_098, -4_096, 8_192, 300_032, 524_160, -524_288]
    assert nearest_bias(wanted).tolist() == nearest_bias(held).tolist() == held
    mantissa, exponent = bias_parts(held)
    assert mantissa.min() >= -4_096 and mantissa.max() < 4_096 and exponent.max() == 7


def ones(*shape):
    return np.ones(shape, np.int8)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"synapses": [Synapses("later", ones(3, 3))]}, "neither the input"),
        ({"synapses": [Synapses("mine", ones(3, 3))]}, "no synapses from the input"),
        ({"synapses": [Synapses(INPUT, ones(31, 3))]}, "do not give"),
        ({"synapses": [Synapses(INPUT, ones(3, 2, 5, 5))]}, "do not give"),
        ({"synapses": [Synapses(INPUT, np.ones((32, 3)))]}, "int8"),
        ({"bias": np.full(3, 4_097, np.int32)}, "nearest_bias"),
        ({"neurons": Neurons(0, 0, spiking=False)}, "does not spike"),
        ({"neurons": Neurons(0, 0, bits=2)}, "has graded spikes"),
        ({"neurons": Neurons(5, 0, spiking=False, bits=2)}, "has no bits"),
    ],
)
def test_a_layer_that_does_not_fit_is_named(changes, reason):
    layer = Layer("mine", (3,), Neurons(5, 0), [Synapses(INPUT, ones(32, 3))])
    with pytest.raises(ValueError, match=f"layer 'mine' .*{reason}"):
        Network((2, 4, 4), [replace(layer, **changes)])
