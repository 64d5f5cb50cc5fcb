"""`testbed dry-run`, and its counts against a plain simulation."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from host.cli import main
from host.commands import dry_run as command
from host.nodes.local import lava_installed
from host.reporting.raster import draw_raster
from testbed.networks.engine import Engine
from testbed.networks.graph import CONSTANT, INPUT
from testbed.networks.probe import Probe
from tests.lava_models.cases import ordinary
from tests.random_graphs import random_graph_case, simulate, weighted
from tests.random_models import named_layers


def invoke(*arguments):
    return CliRunner().invoke(main, ["dry-run", *map(str, arguments)], catch_exceptions=False)


def plain_layer(model, name, inputs):
    """One frame's spikes [step, neuron], from inputs too small to wrap or clip."""
    neurons, (synapses,) = named_layers(model)[name].neurons, named_layers(model)[name].synapses
    weights = synapses.weights.astype(int)
    voltage, spikes = 0, []
    for values in inputs:
        kept = np.sign(voltage) * (abs(voltage) * (4096 - neurons.decay) // 4096)
        voltage = kept + 2 * values @ weights // 2**synapses.shift * 64
        spikes.append(voltage > neurons.threshold * 64)
        voltage = np.where(spikes[-1], 0, voltage)
    return np.array(spikes)


def test_counts_equal_a_plain_simulation():
    model, sensed, inputs, gains = ordinary(np.random.default_rng(1))
    gains[:, 0] = 0  # Its spikes still count, but drive nothing.
    inputs[0] = inputs[0].clip(-1, 1)  # These need no multiplication.
    stored = {name: layer.synapses[0].weights for name, layer in named_layers(model).items()}
    stored["encoder_hidden"][::2, ::3] = 0
    spikes, operations, outputs = Counter(), Counter(), []
    for network, frames, factors in (
        ("encoder", sensed.dense(model.shape.inputs).astype(int), np.ones(len(sensed), int)),
        ("decoder", inputs.astype(int), gains),
    ):
        for values, factor in zip(frames, factors, strict=True):
            for name in (f"{network}_hidden", f"{network}_output"):
                products = values[:, :, None] * stored[name]
                kind = "accumulates" if np.isin(values, (-1, 0, 1)).all() else "multiply_accumulates"
                operations.update({kind: np.count_nonzero(products), "dense": products.size})
                fired = plain_layer(model, name, values)
                spikes[name] += fired.sum()
                outputs += list(fired.ravel())
                values = fired * (factor if name.endswith("hidden") else 1)

    probe = Probe(model, Engine(model))
    probe.encode(sensed)
    probe.decode(inputs, gains)
    assert min(spikes.values()) > 0
    assert (probe.activity.spikes, probe.activity.operations) == (spikes, operations)
    assert probe.activity.activation_sparsity() == pytest.approx(1 - np.mean(outputs))
    weights = np.concatenate([stored[name].ravel() for name in spikes])
    assert probe.activity.connection_sparsity() == pytest.approx(np.mean(weights == 0))


@pytest.mark.parametrize("seed", [0, 3, 9])
def test_operations_are_counted_on_any_graph(seed, tmp_path):
    model, sensed, inputs, gains = random_graph_case(seed)
    effective = 0
    for network, values in ((model.encoder, sensed.dense(model.shape.inputs)), (model.decoder, inputs)):
        sources = simulate(network, values, gains) | {INPUT: values}
        for layer, own in [(each, own) for each in network.layers for own in each.synapses]:
            if own.source != CONSTANT:
                spikes = sources[own.source][:, : -1 if own.source == layer.name else None].astype(int)
                spikes = spikes * (gains[:, None] if network.takes_gains(layer, own) else 1)
                shape = network.shapes[own.source]
                pooled = weighted(
                    replace(own, weights=np.eye(np.prod(own.pooled(shape)))), spikes.reshape(-1, *shape)
                )
                present = replace(own, weights=own.weights != 0, pool=(1, 1))
                effective += weighted(
                    present, (pooled != 0).reshape(-1, *own.pooled(shape)).astype(int)
                ).sum()

    probe = Probe(model, Engine(model))
    probe.encode(sensed)
    probe.decode(inputs, gains)
    counted = probe.activity.operations
    assert 0 < counted["accumulates"] + counted["multiply_accumulates"] == effective < counted["dense"]
    draw_raster(probe.latest, "", tmp_path / "spikes.svg")
    assert "Encoder layer 1" in (tmp_path / "spikes.svg").read_text()


def test_it_needs_no_radio_and_draws_a_raster(tmp_path):
    (tmp_path / "bench.toml").write_text('npu = "native"\n[channel]\nname = "tdl-b"')
    blocked = (
        "import sys; sys.modules.update(iio=None, adi=None, lava=None); from host.cli import main; main()"
    )
    options = ["--config", "bench.toml", "--samples", "130", "--raster", "spikes.png", "--json"]
    result = json.loads(
        subprocess.check_output([sys.executable, "-c", blocked, "dry-run", *options], cwd=tmp_path)
    )
    assert (result["samples"], result["npu"], result["spike_mismatches"]) == (130, "native", 0)
    assert result["accuracy"] > 0.8
    layers = result["layer_spikes"]
    assert result["spikes"] == round(130 * (layers["encoder_output"] + layers["decoder_output"])) > 0
    assert result["loihi"]["fits"]
    assert "tdl-b" in result["link"]
    picture = imread(tmp_path / "spikes.png")
    assert (picture[..., 0] - picture[..., 2] > 0.5).sum() > 500  # The decoder's spikes are orange.


@pytest.mark.skipif(not lava_installed(), reason="needs Lava")
def test_the_result_depends_on_the_seed_and_not_on_the_back_end():
    def run(npu, seed):
        result = command.dry_run(npu=npu, samples=3, seed=seed)
        return result.model_dump(exclude={"npu", "frames_per_second"})

    assert run("lava", 1) == run("native", 1) != run("native", 2)


def test_a_mismatch_is_counted_and_fails_the_command(monkeypatch):
    class Faulty(Engine):
        def decode(self, inputs, gains):
            spikes = super().decode(inputs, gains)
            spikes[0, :7, 0] ^= True
            return spikes

    monkeypatch.setattr("host.bench.npus.choose_npu", lambda *_: "lava")
    monkeypatch.setattr(command, "placed_npu", lambda _, model, *__: nullcontext((Faulty(model), "lava")))
    result = invoke("--samples", 5)
    assert result.exit_code == 1
    assert "7 against native" in result.stdout


def test_a_long_run_says_how_long_it_will_take(monkeypatch):
    monkeypatch.setattr(command, "BATCH", 2)
    monkeypatch.setattr(command, "LONG_SECONDS", 0)
    assert invoke("--npu", "native", "--samples", 6).stderr.count("The rest will take about") == 1


def test_a_sample_without_pilots_is_still_drawn(tmp_path):
    model, sensed, inputs, gains = ordinary(np.random.default_rng(0), frames=1)
    probe = Probe(model, Engine(model))
    probe.encode(sensed)
    probe.decode(inputs[:0], gains[:0])
    draw_raster(probe.latest, "", tmp_path / "spikes.svg")
    assert "no pilots were found" in (tmp_path / "spikes.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("--samples", 0), "samples"),
        (("--samples", 10**6), "lower --samples"),
        (("--npu", "gpu"), "lava-stock"),
        (("--raster", "spikes.txt"), ".png"),
        (("--raster", "absent/spikes.png"), "Cannot write"),
    ],
)
def test_bad_input_gets_one_message(arguments, reason):
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert reason in result.stderr.splitlines()[-1]
