"""`lava` against `native`, through the worker, and what the worker makes of bad requests."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import zmq

from host.nodes.local import lava_installed, local_npu
from host.nodes.messages import Message
from testbed.errors import BenchError
from testbed.networks.engine import Engine
from testbed.settings import MAX_STEPS
from tests.random_models import SMALL, random_model, spike_trains

pytestmark = pytest.mark.skipif(not lava_installed(), reason="needs Lava")

SHAPE = SMALL.model_copy(update={"width": 34, "height": 34})
MODEL = random_model(np.random.default_rng(0), SHAPE)
NATIVE = Engine(MODEL)


@pytest.fixture(scope="module")
def lava():
    with local_npu(MODEL) as npu:
        yield npu


@pytest.fixture
def worker(lava):
    (process,) = (child for child in psutil.Process().children() if "host.nodes.worker" in child.cmdline())
    return process


def batch(seed, frames, steps, density=0.002):
    rng = np.random.default_rng(seed)
    sensed = spike_trains(rng.random((frames, steps, SHAPE.inputs), np.float32) < density)
    inputs = rng.integers(-400, 401, (frames, steps, SHAPE.tx_antennas), np.int16)
    return sensed, inputs, rng.integers(-40, 128, (frames, SHAPE.decoder_hidden), np.int16)


def assert_same(lava, sensed, inputs, gains):
    np.testing.assert_array_equal(lava.encode(sensed), NATIVE.encode(sensed), strict=True)
    np.testing.assert_array_equal(lava.decode(inputs, gains), NATIVE.decode(inputs, gains), strict=True)


def test_the_usual_batch_spikes_but_not_always(lava):
    sensed, inputs, gains = batch(0, 20, 53)
    assert 0.05 < lava.encode(sensed).mean() < 0.9
    assert 0.05 < lava.decode(inputs, gains).mean() < 0.9


@pytest.mark.parametrize(
    ("frames", "steps", "density"),
    [
        (0, 53, 0.002),
        (3, 0, 0.002),
        (1, 1, 0.01),
        (5, 53, 0),
        (77, 53, 0.002),
        (1, MAX_STEPS, 1),
        (7, 600, 0.6),
    ],
)
def test_lava_equals_native(lava, frames, steps, density):
    assert_same(lava, *batch(1, frames, steps, density))


@pytest.mark.parametrize("frames", [128, 1_500])
def test_long_batches_of_overlapping_windows(lava, frames):
    # The first fills Lava's messages exactly; the second takes several calls.
    rng = np.random.default_rng(2)
    sensed, inputs, gains = batch(2, 4, MAX_STEPS)
    chosen = rng.integers(4, size=frames)
    windows = sensed.windows(chosen, rng.integers(MAX_STEPS + 1, size=frames), MAX_STEPS)
    assert_same(lava, windows, inputs[chosen], gains[chosen])


def test_each_thread_gets_its_own_spikes(lava):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: assert_same(lava, *batch(seed, 6, 20)), range(40)))


def encode(pixels, bounds):
    arrays = {"pixels": np.array(pixels, np.uint16), "bounds": np.array(bounds, np.int64)}
    return Message("encode", arrays).to_frames()


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        ([b"hello"], "malformed"),
        (Message("transmit").to_frames(), "serves only"),
        (Message("encode").to_frames(), "pixels must be uint16"),
        (Message("load").to_frames(), "already loaded"),
        (encode([SHAPE.inputs], [[0, 1]]), "pixels must be below"),
        (encode([0], [[0, 2]]), "bounds must"),
        (encode([0], [[-1, 1]]), "bounds must"),
        (encode([0], [[0, 1, 0]]), "bounds must"),
        (encode([], [[]]), "steps"),
        (encode([], [[0] * (MAX_STEPS + 2)]), "steps"),
    ],
)
def test_a_bad_request_leaves_the_worker_serving(lava, worker, frames, reason):
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger, socket.rcvtimeo = 0, 30_000
        socket.connect(worker.cmdline()[-1])
        socket.send_multipart(frames)
        reply = Message.from_frames(socket.recv_multipart())
    assert reply.kind == "failed"
    assert reason in reply.text
    assert_same(lava, *batch(3, 2, 10))


def test_a_refusal_reaches_the_caller(lava):
    sensed, inputs, gains = batch(4, 2, 10)
    with pytest.raises(BenchError, match=r"could not decode: gains must be int16 \[2, 21\]"):
        lava.decode(inputs, gains[:, :-1])
    assert_same(lava, sensed, inputs, gains)


def test_the_worker_is_private_and_in_its_own_group(worker):
    folder = Path(worker.cmdline()[-1].removeprefix("ipc://")).parent
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert not worker.net_connections("inet")
    assert os.getpgid(worker.pid) == worker.pid
    assert not any("torch" in mapping.path for mapping in worker.memory_maps())
