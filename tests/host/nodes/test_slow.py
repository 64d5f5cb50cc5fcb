"""Calls to an NPU that is slow, and that starts and ends processes as it goes."""

import logging
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from host.nodes import pace
from host.nodes.local import lava_installed, local_npu
from testbed.errors import BenchError
from testbed.networks.engine import Engine
from tests.host.nodes.test_local import family  # noqa: F401
from tests.lava_models.cases import ordinary
from tests.waiting import eventually

pytestmark = pytest.mark.skipif(not lava_installed(), reason="needs Lava")


def test_a_batch_is_split_into_runs_with_news_of_each(monkeypatch, caplog):
    model, sensed, inputs, gains = ordinary(np.random.default_rng(0), frames=5, steps=16)
    monkeypatch.setattr(pace, "RUN_STEPS", 64)
    monkeypatch.setattr(pace, "PROGRESS_SECONDS", 0)
    with caplog.at_level(logging.INFO, "testbed"), local_npu(model, "lava-stock") as npu:
        np.testing.assert_array_equal(npu.encode(sensed), Engine(model).encode(sensed))
        assert npu.decode(inputs[:, :0], gains).shape == (5, 0, model.shape.classes)
    assert [message.split(" in ")[0] for message in caplog.messages] == [
        "lava-stock has encoded 3 frames and decoded 0",
        "lava-stock has encoded 5 frames and decoded 0",
        "lava-stock has encoded 5 frames and decoded 5",
    ]


def test_a_layer_that_dies_is_named_long_before_the_deadline(family):  # noqa: F811
    model, sensed, _, _ = ordinary(np.random.default_rng(0), frames=400)
    with ThreadPoolExecutor(1) as pool, local_npu(model, "lava-stock") as npu:
        call = pool.submit(npu.encode, sensed)
        # The worker, its keeper, five processes and the runtime service.
        victim = eventually(lambda: family()[7:] and family()[3])
        victim.send_signal(signal.SIGKILL)
        with pytest.raises(BenchError, match=f"its process {victim.pid} was killed by SIGKILL"):
            call.result()
