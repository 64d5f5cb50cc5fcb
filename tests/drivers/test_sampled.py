"""The generic radio, on sides that need no library."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from drivers import bursts
from drivers.bursts import BurstLink
from drivers.sampled import SampledRadio
from drivers.sides import TransportFault
from testbed.errors import BenchError
from testbed.link.channel import Channel
from testbed.path import RadioPath, SimRadio
from testbed.settings import ChannelSettings
from tests.drivers.test_loopback import random_pulses
from tests.links import exchange

CHANNEL = Channel(ChannelSettings(), 2, 11)


class Wire:
    """Both sides. Each of `mishaps` changes one capture, or raises."""

    def __init__(self, gain=0.5, serial="1"):
        self.gain, self.serial, self.mishaps, self.played, self.period = gain, serial, [], 0, None

    def describe(self):
        return {"device": "a wire", "serial": self.serial, "sample_rate": 12e6}

    def play(self, period):
        assert self.period is None
        self.period, self.played = period, self.played + 1

    def stop(self):
        self.period = None

    def capture(self, count):
        samples = self.gain * np.resize(np.roll(self.period, 1000), count)
        return self.mishaps.pop(0)(samples) if self.mishaps else samples


def overflow(samples):
    raise TransportFault("overflow", "It overflowed.")


def radio_on(wire, channel=CHANNEL, **options):
    return SampledRadio(channel.settings, BurstLink(wire, wire, resends=2), **options)


def send(radio, frames=20):
    """One batch."""
    getattr(radio, "require_health", lambda: None)()
    return exchange(radio, random_pulses(frames), CHANNEL, np.random.default_rng(1))


def test_a_resent_burst_meets_the_same_fading_and_is_noted():
    wire, notes = Wire(), []
    radio = radio_on(wire, note=notes.append)
    wire.mishaps = [overflow, overflow]
    heard = send(radio, 70)
    assert np.abs(heard.chips.astype(int) - send(SimRadio(), 70).chips).max() <= 4
    assert [(note.cause, note.attempt, note.frames) for note in notes] == [
        ("overflow", 1, 66),
        ("overflow", 2, 66),
    ]


def test_resends_are_bounded_and_every_wasted_frame_is_noted():
    wire, notes = Wire(), []
    radio = radio_on(wire, note=notes.append)
    wire.mishaps = [np.copy, overflow, overflow, overflow]
    with pytest.raises(BenchError, match=r"overflowed. A burst failed 3 times"):
        send(radio, 70)
    assert sum(note.frames for note in notes) == 66 + 3 * 4
    assert wire.period is None


@pytest.mark.parametrize(("frames", "lost"), [(20, [4, 5]), (6, [4, 5]), (2, [0, 1])])
def test_a_marker_lost_on_air_is_a_loss_and_is_never_resent(frames, lost):
    def blank(samples):
        samples[1000 + lost[1] * 18_144 :][:600] = 0
        return samples

    wire = Wire()
    radio = radio_on(wire)
    wire.mishaps, wire.played = [blank], 0
    assert np.flatnonzero(send(radio, frames).lost).tolist() == lost
    assert wire.played == 1
    radio.require_health()


@pytest.mark.parametrize(
    ("mishap", "words", "lost"),
    [(np.zeros_like, "no markers", True), (lambda samples: 8 * samples, "clips", False)],
)
def test_a_bad_batch_is_returned_before_the_bench_is_stopped(mishap, words, lost):
    wire = Wire()
    radio = radio_on(wire)
    wire.mishaps = [mishap]
    assert send(radio, 40).lost.all() == lost
    with pytest.raises(BenchError, match=words):
        send(radio)
    assert wire.played == 2


def test_short_bursts_stop_the_bench_only_once_most_recent_frames_are_lost():
    wire = Wire()
    radio = radio_on(wire)
    wire.mishaps = [np.zeros_like, np.copy, np.copy] * 4 + [np.zeros_like] * 4
    assert [send(radio, 10).lost.sum() for _ in range(12)] == [10, 0, 0] * 4
    with pytest.raises(BenchError, match="no markers"):
        for _ in range(4):
            send(radio, 10)


def test_the_gain_is_frozen_for_the_same_bench_only():
    earlier = radio_on(Wire(0.5)).describe()
    faded = radio_on(Wire(0.4), earlier=earlier)
    assert faded.describe() == earlier | {"gain_change_db": -1.9}
    assert send(faded).chips.std() / send(SimRadio()).chips.std() == pytest.approx(0.8, abs=0.01)
    assert radio_on(Wire(0.4, serial="2"), earlier=earlier).describe()["path_gain"] == pytest.approx(
        0.4, rel=0.01
    )


@pytest.mark.parametrize("name", ["tdl-b", "none"])
@pytest.mark.parametrize(("change_db", "told"), [(0.1, None), (-0.4, -0.4), (1, 1.0)])
def test_a_path_that_has_moved_says_by_how_much(name, change_db, told):
    channel = Channel(ChannelSettings(name=name), 2, 11)
    earlier = radio_on(Wire(0.5), channel).describe()
    now = radio_on(Wire(0.5 * 10 ** (change_db / 20)), channel, earlier=earlier).describe()
    assert now.pop("gain_change_db", None) == told and now == earlier


@pytest.mark.parametrize("stage", ["synthesise", "recover"])
def test_another_thread_transfers_while_one_works_on_samples(stage, monkeypatch):
    radio, work, both = radio_on(Wire()), getattr(bursts, stage), threading.Barrier(2, timeout=20)

    def meet(*arguments, **options):
        both.wait()
        return work(*arguments, **options)

    monkeypatch.setattr(bursts, stage, meet)
    with ThreadPoolExecutor(2) as pool:
        assert not any(heard.lost.any() for heard in pool.map(send, [radio] * 2))


def test_the_earlier_bursts_of_a_batch_that_fails_are_noted():
    wire, notes = Wire(), []
    radio, rng = radio_on(wire, note=notes.append), np.random.default_rng(0)
    send(radio)
    wire.mishaps = [np.copy, np.copy, overflow, overflow, overflow]
    with pytest.raises(BenchError):
        RadioPath(CHANNEL, radio).send([random_pulses(30)], np.zeros(30), np.arange(30) // 10, rng)
    assert [note.frames for note in notes if note.cause == "abandoned"] == [20]
