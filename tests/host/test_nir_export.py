"""Exported files, read back by `nir` and simulated from NIR's own equations."""

import nir
import numpy as np
import pytest

from host.commands.export_nir import export_nir
from testbed.data.digits import Digits
from testbed.errors import InputError
from testbed.link.sensing import observe
from testbed.networks.engine import Engine
from testbed.networks.graph import Neurons
from testbed.networks.model import GAIN_UNIT, load_model
from testbed.settings import LinkSettings
from tests.lava_models.cases import ordinary
from tests.random_models import named_layers, with_layer


def simulate(file, values, factors=1):
    """Forward Euler along the graph's edges, from and to [frame, step, value]."""
    graph = nir.read(file)
    dt, following, name = graph.metadata["dt"], dict(graph.edges), "input"
    while not isinstance(node := graph.nodes[name := following[name]], nir.Output):
        if isinstance(node, nir.Linear):
            values = values @ node.weight.T.astype(float)
        elif isinstance(node, nir.Scale):
            values = values * node.scale * factors
        else:
            voltage, spikes = 0, []
            for current in values.swapaxes(0, 1):
                leaky = isinstance(node, nir.LIF)
                slope = (node.v_leak - voltage + node.r * current) / node.tau if leaky else node.r * current
                voltage = voltage + dt * slope
                spikes.append(voltage > node.v_threshold + 1e-9)  # A tie must not fire through rounding.
                voltage = np.where(spikes[-1], node.v_reset, voltage)
            values = np.stack(spikes, axis=1)
    return values


def both(model, out, sensed, inputs, gains):
    """(NIR's spikes, the engine's) for each network."""
    files, engine = export_nir(model, out).files, Engine(model)
    return (
        (simulate(files["encoder"], sensed.dense(model.shape.inputs)), engine.encode(sensed)),
        (simulate(files["decoder"], inputs, gains[:, None] / GAIN_UNIT), engine.decode(inputs, gains)),
    )


@pytest.mark.parametrize("decay", [0, 2048])
def test_where_nothing_is_rounded_no_spike_differs(tmp_path, decay):
    # Halving is exact for the six steps that a voltage's fraction bits last.
    model, *frames = ordinary(np.random.default_rng(0), frames=50, steps=7)
    thresholds = zip(named_layers(model), (150, 150, 20_000, 9_000), (0, 1, 1, 0), strict=True)
    for name, level, shift in thresholds:
        model = with_layer(model, name, Neurons(level, decay), shift=shift)
    for spikes, expected in both(model, tmp_path, *frames):
        assert 0.05 < expected.mean() < 0.9
        np.testing.assert_array_equal(spikes, expected)


def test_the_shipped_model_differs_only_by_rounding(tmp_path):
    model, digits, rng = load_model("nmnist"), Digits("Test"), np.random.default_rng(0)
    events = digits.read(rng.choice(len(digits.labels), 50, replace=False))
    sensed = observe(events, model.shape, LinkSettings(), rng)
    inputs = rng.normal(32 * Engine(model).encode(sensed), 3).round().astype(np.int16)
    gains = rng.integers(48, 81, (len(sensed), model.shape.decoder_hidden), np.int16)
    encoder, decoder = both(model, tmp_path, sensed, inputs, gains)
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
    with pytest.raises(InputError, match="Cannot make the folder"):
        export_nir("nmnist", result.files["decoder"])
