"""The standalone link's signal processing, against theory and against what was sent."""

import numpy as np
import pytest
from scipy.signal import fftconvolve
from scipy.special import ndtr

from testbed.link.air import complex_noise
from testbed.link.channel import Channel
from testbed.link.clocks import free_run
from testbed.link.standalone.envelope import PEAK, SHARE, detect, false_alarm_chance, share_for
from testbed.link.standalone.impulses import Impulses
from testbed.link.standalone.packet import RUNS, TICK, WAKE_CODES, Preamble
from testbed.link.standalone.synchronisation import synchronise
from testbed.settings import ChannelSettings

PREAMBLE, PAYLOAD = Preamble(0, 16, 40, 64), Impulses(0, 10, 32)
WAKE = share_for(1e-8, PREAMBLE)
FIFTY_PPM = 0.092  # Cycles a chip.


def codes(chips, unit=512):
    return np.rint(chips.view(np.float32) * unit).astype(np.int16).reshape(*chips.shape, 2)


class Air:
    """Packets of random spikes, each after more than a wake-up signal's length of noise."""

    def __init__(
        self,
        snr_db,
        channel="none",
        frames=200,
        steps=8,
        rate=0.4,
        payload=PAYLOAD,
        sender=PREAMBLE,
        clock=50e-6,
        graded=False,
    ):
        rng = np.random.default_rng(0)
        self.payload, self.spikes = payload, rng.random((frames, steps, payload.neurons)) < rate
        if graded:
            self.spikes = self.spikes * rng.choice([-1, 0.5, 1, 2], self.spikes.shape)
        sent = np.hstack([np.tile(sender.chips, (frames, 1)), payload.modulate(self.spikes)])
        taps = Channel(ChannelSettings(name=channel), 1, 1).draw(frames, rng)[:, 0, 0]
        self.delays, self.carriers = rng.uniform(400, 464, frames), rng.uniform(-FIFTY_PPM, FIFTY_PPM, frames)
        self.heard = complex_noise((frames, sent.shape[1] + 900), 10 ** (-snr_db / 10), rng)
        errors = self.delays, self.carriers, rng.choice([-clock, clock], frames), rng.uniform(0, 7, frames)
        free_run(fftconvolve(sent, taps, axes=1), *errors, self.heard)
        self.chips = codes(self.heard)

    def alarms(self, noise_figure_db=0):
        return detect(self.chips, PREAMBLE, noise_figure_db)[0][..., PEAK] >= WAKE

    def lock(self):
        ready = TICK * (self.alarms().argmax(axis=1) + 1) + PREAMBLE.start_up_chips
        return synchronise(self.chips, np.arange(len(ready)), ready, PREAMBLE)

    def estimates(self):
        return self.payload.demodulate(self.chips, self.lock(), PREAMBLE, self.spikes.shape[1])

    def errors(self):
        return (self.estimates() > 0.5) != self.spikes


def test_wake_up_codes_are_balanced_and_unlike_each_other_at_any_shift():
    runs = np.array([[int(digit) for digit in code] for code in WAKE_CODES])
    assert (runs.sum(axis=1) == RUNS // 2).all()
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(runs, ((0, 0), (RUNS - 1, 6))), RUNS, axis=1)
    windows = windows - windows.mean(axis=2, keepdims=True)
    windows /= np.linalg.norm(windows, axis=2, keepdims=True) + 1e-9
    matches = np.einsum("asr,br->abs", windows, 2 * runs - 1) / np.sqrt(RUNS)
    assert np.allclose(np.sort(matches.ravel())[-len(runs) :], 1)
    assert np.sort(matches.ravel())[-len(runs) - 1] < 0.52


@pytest.mark.parametrize(("noise", "noise_figure_db"), [(3, 0), (3_000, 0), (100, 6)])
def test_false_wake_ups_follow_the_beta_distribution_at_any_noise_level(noise, noise_figure_db):
    rng = np.random.default_rng(noise)
    chips = np.rint(rng.standard_normal((1, 4_000_000, 2), np.float32) * noise).astype(np.int16)
    peaks = detect(chips, PREAMBLE, noise_figure_db)[0][0, :, PEAK]
    for chance in (1e-3, 5e-5):
        assert false_alarm_chance(share := share_for(chance, PREAMBLE), PREAMBLE) == pytest.approx(chance)
        assert 0.55 < np.mean(peaks >= share) / chance < 1.3


@pytest.mark.parametrize("snr_db", [7, 15, 30])
@pytest.mark.parametrize("channel", ["none", "street-canyon"])
def test_a_packet_wakes_its_receiver_once_and_no_other(snr_db, channel):
    assert np.mean(Air(snr_db, channel).alarms().sum(axis=1) == 1) >= 0.99
    for address in (1, 7):
        assert Air(snr_db, channel, sender=Preamble(address, 16, 40, 64)).alarms().any(axis=1).mean() <= 0.02


def test_a_noise_figure_costs_the_detector_as_many_decibels():
    def woken(snr_db, noise_figure_db):
        return Air(snr_db, frames=400).alarms(noise_figure_db).any(axis=1).mean()

    assert 0.2 < woken(0, 0) < 0.8
    assert woken(6, 6) == pytest.approx(woken(0, 0), abs=0.15)
    assert woken(6, 0) == 1


@pytest.mark.parametrize("noise_figure_db", [0, 3])
def test_the_detector_gives_the_same_trace_however_a_stream_is_cut(noise_figure_db):
    chips, state, pieces = Air(10, frames=3).chips, None, []
    for piece in np.split(chips, TICK * np.array([1, 2, 50, 50, 201, 230]), axis=1):
        trace, state = detect(piece, PREAMBLE, noise_figure_db, state)
        pieces.append(trace)
    whole = detect(chips, PREAMBLE, noise_figure_db)[0]
    assert np.array_equal(np.concatenate(pieces, axis=1), whole)
    assert (whole[..., SHARE].max(axis=1) == whole[..., PEAK].max(axis=1)).all()


def test_pilots_give_timing_carrier_and_level():
    air = Air(10, clock=0)
    lock = air.lock()
    assert lock.found.all()
    late = lock.timing() - air.delays - (PREAMBLE.length - PREAMBLE.pilot_chips)
    assert np.sqrt(np.mean(late**2)) < 0.12
    # Within half again of the Cramér-Rao bound.
    bound = np.sqrt(6 / (10 * PREAMBLE.pilot_chips**3)) / (2 * np.pi)
    assert np.std(lock.cycles_per_chip() - air.carriers) < 1.5 * bound
    assert np.median(lock.snr_db()) == pytest.approx(9.5, abs=0.5)  # The filters lose half a decibel.


def test_noise_is_rarely_taken_for_pilots():
    chips = codes(complex_noise((4_000, 64), 0.1, np.random.default_rng(0)))
    assert synchronise(chips, np.arange(len(chips)), np.zeros(len(chips), int), PREAMBLE).found.mean() < 0.01


def test_spikes_are_read_within_a_decibel_and_a_half_of_coherent_detection():
    def theory(snr_db):
        return ndtr(-np.sqrt(10 ** (snr_db / 10) / 2))

    assert theory(10) < Air(10, rate=0.5).errors().mean() < theory(8.5)
    assert not Air(30, "tdl-a").errors().any()


def test_the_gain_changes_nothing():
    air = Air(10, "tdl-a")
    loud = air.estimates()
    air.chips = codes(air.heard, unit=32)
    assert np.abs(air.estimates() - loud).mean() < 0.01


def test_the_receiver_reads_only_what_comes_while_it_is_on():
    air = Air(10, "tdl-a", frames=20)
    lock, estimates = air.lock(), air.estimates()
    off = lock.ready + lock.first + PREAMBLE.pilot_chips + 3 * PAYLOAD.step_chips
    chip = np.arange(air.chips.shape[1])
    air.chips[(chip < lock.ready[:, None]) | (chip >= off[:, None])] = 9_999
    again = synchronise(air.chips, lock.frames, lock.ready, PREAMBLE)
    assert np.array_equal(PAYLOAD.demodulate(air.chips, again, PREAMBLE, 3), estimates[:, :3])


def test_a_long_wide_packet_is_followed_while_the_clocks_drift_a_chip_apart():
    errors = Air(13, "street-canyon", 20, steps=72, rate=0.06, payload=Impulses(0, 128, 32)).errors()
    assert errors[:, :10].mean() < 0.003
    assert errors[:, -10:].mean() < 0.003


def test_the_carrier_is_followed_while_no_neuron_spikes():
    air = Air(10, steps=60, rate=0.02)
    assert air.estimates()[:, -10:][air.spikes[:, -10:]].mean() > 0.6


def test_graded_spikes_keep_their_amplitudes():
    air = Air(25, "tdl-a", payload=Impulses(0, 10, 32, graded=True), graded=True)
    assert np.sqrt(np.mean((air.estimates() - air.spikes) ** 2)) < 0.08
