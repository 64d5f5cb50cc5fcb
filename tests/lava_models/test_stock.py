"""The engine against Lava's own fixed-point `Dense` and `LIF`, on Lava's runtime."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from host.nodes.local import lava_installed, local_npu
from testbed.data.digits import Digits
from testbed.link.channel import link_channel
from testbed.link.gating import WAKE_UPS
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.networks.probe import Probe
from testbed.outcomes import Thresholds
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings
from testbed.sim import SimRadio
from tests.lava_models.cases import CASES, case

pytestmark = pytest.mark.skipif(not lava_installed(), reason="needs Lava")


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


def test_the_shipped_model_on_100_recordings_with_late_wake_ups():
    model, digits, rng = load_model("nmnist"), Digits("Test"), np.random.default_rng(0)
    events = digits.read(rng.choice(len(digits.labels), 100, replace=False))
    radio = SimRadio(link_channel(ChannelSettings(), model.shape))
    with local_npu(model, "lava-stock") as stock:
        probe = Probe(model, stock)
        pipeline = Pipeline(model, LinkSettings(), probe)
        sent = pipeline.transmit(events, np.array([4.0]), radio, rng)
        (outcomes,) = pipeline.replay(sent, [Thresholds(sense=4.0, wake=0.4)])
    assert len(set(sent.starts)) > 10
    assert (outcomes.wake_ups == WAKE_UPS.index("late")).sum() >= 3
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
