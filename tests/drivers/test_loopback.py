import json
import tracemalloc

import numpy as np
import pytest

from drivers import loopback
from drivers.loopback import LoopbackRadio
from testbed.kernels import threaded_map
from testbed.link.channel import Channel
from testbed.link.signals import SILENT, Pulses
from testbed.path import SimRadio
from testbed.settings import ChannelSettings
from tests import links


def random_pulses(frames, steps=60):
    rng = np.random.default_rng(0)
    shape = frames, steps, 11
    return Pulses(np.where(rng.random(shape) < 0.3, rng.integers(26, size=shape), SILENT).astype("i2"), 32, 2)


def exchange(pulses, seed=1, radio=LoopbackRadio, **channel):
    return links.exchange(
        radio(), pulses, Channel(ChannelSettings(**channel), 2, 11), np.random.default_rng(seed)
    )


@pytest.mark.parametrize(
    ("frames", "steps", "channel"),
    [
        (1, 60, {}),
        (256, 60, {}),
        (67, 60, {"name": "none", "snr_db": 100}),
        (5, 8, {"snr_db": -30}),
        (5, 1024, {"name": "street-canyon"}),
    ],
)
def test_it_hears_what_sim_hears_for_the_same_seed(frames, steps, channel):
    pulses = random_pulses(frames, steps)
    heard, simulated = exchange(pulses, **channel), exchange(pulses, radio=SimRadio, **channel)
    assert not heard.lost.any()
    assert heard.chips.dtype == np.int8
    error, signal = heard.chips.astype(int) - simulated.chips, simulated.chips.astype(int)
    assert np.abs(error).max() <= 4
    assert np.mean(error**2) < 1e-3 * np.mean(signal**2)


def test_the_capture_comes_from_the_samples(monkeypatch):
    synthesise = loopback.synthesise
    monkeypatch.setattr(loopback, "synthesise", lambda *arguments: 0 * synthesise(*arguments))
    heard = exchange(random_pulses(3))
    assert heard.lost.all() and not heard.chips.any()


def test_results_depend_only_on_the_arguments():
    radio, pulses = LoopbackRadio(), random_pulses(70)

    def chips(seed):
        return exchange(pulses, seed, lambda: radio).chips.tobytes()

    alone = [chips(seed) for seed in range(3)]
    assert len(set(alone)) == 3
    assert list(threaded_map(chips, [2, 1, 0] * 2)) == alone[::-1] * 2


def test_a_full_batch_takes_little_memory():
    exchange(random_pulses(1))
    tracemalloc.start()
    try:
        exchange(random_pulses(256))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6


def test_it_says_that_there_is_no_hardware():
    description = LoopbackRadio().describe()
    assert "no radio hardware" in json.loads(json.dumps(description))["carrier"]
