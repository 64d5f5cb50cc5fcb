"""Exported files, simulated from NIR's own equations and by snnTorch's importer."""

from dataclasses import replace

import nir
import numpy as np
import pytest
from scipy.signal import correlate

from host.commands.export_nir import export_nir
from testbed.data.digits import Digits
from testbed.errors import InputError
from testbed.link.sensing import observe
from testbed.networks.engine import Engine
from testbed.networks.graph import FULL_DECAY, Neurons, nearest_bias
from testbed.networks.model import GAIN_UNIT, load_model
from testbed.settings import LinkSettings
from tests.lava_models.cases import ordinary
from tests.random_graphs import random_graph_case
from tests.random_models import named_layers, with_layer


def by_equations(file, inputs):
    """Forward Euler, from and to [frame, step, value]."""
    graph, (frames, steps, _) = nir.read(file), inputs.shape
    dt, state, latest, outputs = graph.metadata["dt"], {}, {}, []

    def value(name, open_):
        if name in open_:  # A loop takes the last step's spikes.
            return latest.get(name, np.zeros((frames, *graph.nodes[name].output_type["output"])))
        if name not in now:
            x = sum(value(source, open_ | {name}) for source, target in graph.edges if target == name)
            now[name] = apply(graph.nodes[name], x, state.setdefault(name, {"u": 0, "v": 0}), dt)
        return now[name]

    for step in range(steps):
        now = {
            "input": inputs[:, step].reshape(frames, *graph.nodes["input"].input_type["input"]).astype(float)
        }
        outputs.append(value("output", set()).reshape(frames, -1))
        latest = now
    return np.stack(outputs, axis=1)


def apply(node, x, state, dt):
    if isinstance(node, nir.Output | nir.Flatten):
        return x.reshape(len(x), -1)
    if isinstance(node, nir.Linear | nir.Affine):
        return x @ node.weight.T + getattr(node, "bias", 0)
    if isinstance(node, nir.SumPool2d):
        return correlate(x, np.ones((1, 1, *node.kernel_size)), "valid", "direct")[
            ..., :: node.stride[0], :: node.stride[1]
        ]
    if isinstance(node, nir.Conv2d):
        x = np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in node.padding)])
        maps = np.concatenate(
            [correlate(x, kernel[None], "valid", "direct") for kernel in node.weight], axis=1
        )
        return maps[..., :: node.stride[0], :: node.stride[1]] + node.bias[:, None, None]
    if hasattr(node, "tau_syn"):
        x = state["u"] = state["u"] + dt * (node.w_in * x - state["u"]) / node.tau_syn
    tau = node.tau_mem if hasattr(node, "tau_mem") else node.tau
    state["v"] = state["v"] + dt * (node.v_leak - state["v"] + node.r * x) / tau
    if not hasattr(node, "v_threshold"):
        return state["v"]
    spikes = state["v"] > node.v_threshold + 1e-5  # A tie must not fire through rounding.
    state["v"] = np.where(spikes, node.v_reset, state["v"])
    return spikes.astype(float)


def by_snntorch(file, inputs):
    torch = pytest.importorskip("torch", reason="needs torch: uv sync --extra train")
    importer = pytest.importorskip("snntorch.import_nir", reason="needs snnTorch: uv sync --group bench")
    graph = nir.read(file)
    steps = (
        torch.tensor(inputs).float().unflatten(2, list(graph.nodes["input"].input_type["input"])).unbind(1)
    )
    module, state, outputs = importer.import_from_nir(graph), None, []
    for step in steps:
        spikes, state = module(step, state)
        outputs.append(spikes.detach().numpy())
    return np.stack(outputs, axis=1)


def both(simulate, model, out, sensed, inputs, _):
    """(NIR's output, the engine's) for each network, with gains of 1."""
    files, engine = export_nir(model, out).files, Engine(model)
    gains = np.full((len(inputs), model.decoder.gain_count), GAIN_UNIT, np.int16)
    return (
        (simulate(files["encoder"], sensed.dense(model.shape.inputs)), engine.encode(sensed)),
        (simulate(files["decoder"], inputs), engine.decode(inputs, gains)),
    )


def unrounded(network, for_snntorch):
    """With whole sums, and halving or no decay, nothing is rounded in the first few steps."""
    layers = []
    for layer in network.layers:
        fades = layer.neurons.current_decay != FULL_DECAY
        neurons = replace(
            layer.neurons, decay=2048 * (layer.neurons.decay > 0), current_decay=2047 if fades else FULL_DECAY
        )
        bias = None if layer.bias is None or (fades and for_snntorch) else nearest_bias(layer.bias // 64 * 64)
        synapses = [replace(own, shift=1) for own in layer.synapses]
        layers.append(replace(layer, neurons=neurons, synapses=synapses, bias=bias))
    return replace(network, layers=layers)


@pytest.mark.parametrize(
    ("simulate", "seed"),
    [(by_equations, seed) for seed in range(20)] + [(by_snntorch, seed) for seed in range(20) if seed % 3],
)
def test_any_graph_is_carried(tmp_path, simulate, seed):
    model, sensed, inputs, gains = random_graph_case(seed, steps=4)
    networks = {side: unrounded(network, simulate is by_snntorch) for side, network in model.networks.items()}
    for output, expected in both(simulate, replace(model, **networks), tmp_path, sensed, inputs // 8, gains):
        np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("simulate", [by_equations, by_snntorch])
@pytest.mark.parametrize("decay", [0, 2048])
def test_where_nothing_is_rounded_no_spike_differs(tmp_path, simulate, decay):
    # Halving is exact for the six steps that a voltage's fraction bits last.
    model, *frames = ordinary(np.random.default_rng(0), frames=50, steps=7)
    thresholds = zip(named_layers(model), (150, 150, 20_000, 9_000), (0, 1, 1, 0), strict=True)
    for name, level, shift in thresholds:
        model = with_layer(model, name, Neurons(level, decay), shift=shift)
    for spikes, expected in both(simulate, model, tmp_path, *frames):
        assert 0.05 < expected.mean() < 0.9
        np.testing.assert_array_equal(spikes, expected)


@pytest.mark.parametrize("simulate", [by_equations, by_snntorch])
def test_the_shipped_model_differs_only_by_rounding(tmp_path, simulate):
    model, digits, rng = load_model("nmnist"), Digits("Test"), np.random.default_rng(0)
    events = digits.read(rng.choice(len(digits.labels), 50, replace=False))
    sensed = observe(events, model.shape, LinkSettings(), rng)
    inputs = rng.normal(32 * Engine(model).encode(sensed), 3).round().astype(np.int16)
    encoder, decoder = both(simulate, model, tmp_path, sensed, inputs, None)
    assert (encoder[0] != encoder[1]).sum() < 0.02 * encoder[1].sum()
    counts, expected = (spikes.sum(axis=1) for spikes in decoder)
    assert abs(counts - expected).sum() < 0.1 * expected.sum()
    assert (counts.argmax(axis=1) == expected.argmax(axis=1)).mean() >= 0.95


def test_it_says_what_is_left_out_and_never_overwrites(tmp_path):
    result = export_nir("nmnist", tmp_path / "new")
    assert "hypernetwork" in result.not_carried[0]
    assert nir.read(result.files["decoder"]).metadata["not_carried"].splitlines() == list(result.not_carried)
    with pytest.raises(InputError, match="never overwritten"):
        export_nir("nmnist", tmp_path / "new")
    with pytest.raises(InputError, match="Choose another place"):
        export_nir("nmnist", result.files["decoder"])
