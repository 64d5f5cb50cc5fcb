"""The engine against Lava's own fixed-point `Dense` and `LIF`, on Lava's runtime."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from host.bench.npus import choose_npu
from host.nodes.local import lava_installed, local_npu
from testbed.data.digits import Digits
from testbed.errors import InputError
from testbed.networks.engine import Engine
from testbed.networks.graph import INPUT, Layer, Network, Neurons, Synapses
from testbed.networks.loihi_fit import LoihiSettings
from testbed.networks.model import load_model
from testbed.networks.probe import Probe
from testbed.settings import LinkSettings
from testbed.table import WAKE_UPS
from tests.lava_models.cases import CASES, case
from tests.links import pipeline_of, setting, transmit
from tests.random_graphs import graded_case, random_graph_case

pytestmark = pytest.mark.skipif(not lava_installed(), reason="needs Lava")

GRAPHS = (3, 5, 9)  # Between them, every kind of layer, synapse and decoder.


def assert_equals_engine(npu, model, sensed, inputs, gains):
    engine = Engine(model)
    for spikes, expected in (
        (npu.encode(sensed), engine.encode(sensed)),
        (npu.decode(inputs, gains), engine.decode(inputs, gains)),
    ):
        assert 0.02 < expected.mean() < 0.9
        np.testing.assert_array_equal(spikes, expected, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_small_networks_equal_stock_lava(name):
    model, *frames = case(name)
    with local_npu(model, "lava-stock") as stock:
        assert_equals_engine(stock, model, *frames)


@pytest.mark.parametrize("seed", GRAPHS)
@pytest.mark.parametrize("npu", ["lava", "lava-stock"])
def test_random_graphs_equal_the_engine(npu, seed):
    model, sensed, inputs, gains = random_graph_case(seed)
    with local_npu(model, npu) as other:
        probe = Probe(model, other)
        sent, evidence = probe.encode(sensed), probe.decode(inputs, gains)
    assert sent.any() and evidence.any() and probe.mismatches == 0
    assert evidence.dtype == (bool if model.decoder.binary else np.float32)


@pytest.mark.parametrize(("npu", "bits"), [("lava", 4), ("lava-stock", 2), ("lava-stock", 8)])
def test_graded_spikes_equal_the_engines(npu, bits):
    model, sensed, *_ = graded_case(bits)
    with local_npu(model, npu) as other:
        spikes = other.encode(sensed)
    assert len(np.unique(spikes)) > 3
    np.testing.assert_array_equal(spikes, Engine(model).encode(sensed), strict=True)


def test_a_layer_too_large_to_list_is_named():
    wide = Layer(
        "wide", (1_000, 26, 26), Neurons(1, 0), [Synapses(INPUT, np.ones((1_000, 2, 9, 9), np.int8))]
    )
    model = replace(load_model("nmnist"), encoder=Network((2, 34, 34), [wide]))
    with pytest.raises(InputError, match=r"cannot run the encoder's layer 'wide'.*--npu lava"):
        choose_npu("lava-stock", model, LoihiSettings())


def test_the_shipped_model_on_100_recordings_with_late_wake_ups():
    model, digits, rng = load_model("nmnist"), Digits("Test"), np.random.default_rng(0)
    indices = rng.choice(len(digits.labels), 100, replace=False)
    with local_npu(model, "lava-stock") as stock:
        probe = Probe(model, stock)
        pipeline = pipeline_of(model, LinkSettings(name="paper"), probe)
        sent, rows = transmit(pipeline, digits, indices, [setting(4, 0.4)], rng)
        (table,) = pipeline.replay(sent, rows, [setting(4, 0.4)])
    assert len(set(sent.starts)) > 10
    assert (table["wake_ups"] == WAKE_UPS.index("late")).sum() >= 3
    assert min(probe.activity.spikes.values()) > 1_000
    assert probe.mismatches == 0


def test_the_example_reads_its_digits():
    command = [sys.executable, Path(__file__).parents[2] / "examples/lava_graph.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            printed, _ = process.communicate(timeout=120)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    answers = re.findall(r"digit (\d), answer (\d)", printed)
    assert (process.returncode, len(answers)) == (0, 5)
    assert sum(digit == answer for digit, answer in answers) >= 3
