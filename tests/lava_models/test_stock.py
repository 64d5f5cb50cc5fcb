"""The engine against Lava's own fixed-point `Dense` and `LIF`, on Lava's runtime."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from host.nodes.local import lava_installed
from testbed.networks.engine import Engine
from tests.lava_models.cases import CASES, case

pytestmark = pytest.mark.skipif(not lava_installed(), reason="needs Lava")


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    file = tmp_path_factory.mktemp("stock") / "spikes.npz"
    command = [sys.executable, "-m", "tests.lava_models.cases", file]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], start_new_session=True) as process:
        try:
            assert process.wait(120) == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    with np.load(file) as spikes:
        return dict(spikes)


@pytest.mark.parametrize("name", CASES)
def test_encoder_equals_stock_lava(stock, name):
    model, sensed, _, _ = case(name)
    expected = stock[f"{name} encode"]
    assert 0.02 < expected.mean() < 0.9
    np.testing.assert_array_equal(Engine(model).encode(sensed), expected, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_decoder_equals_stock_lava(stock, name):
    model, _, inputs, gains = case(name)
    expected = stock[f"{name} decode"]
    assert 0.02 < expected.mean() < 0.9
    np.testing.assert_array_equal(Engine(model).decode(inputs, gains), expected, strict=True)
