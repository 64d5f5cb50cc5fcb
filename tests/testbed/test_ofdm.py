"""The OFDM and label payloads, against closed-form error rates and against what was sent."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import ndtr
from scipy.stats import norm

from testbed.errors import InputError
from testbed.link.air import complex_noise
from testbed.link.ofdm.label import WORDS, Label
from testbed.link.ofdm.spikes import Analog, Digital
from testbed.link.ofdm.symbols import Symbols
from testbed.link.standalone.impulses import Impulses
from testbed.link.standalone.synchronisation import Lock
from tests.testbed.test_standalone import PREAMBLE, codes
from tests.testbed.test_standalone import Air as ImpulseAir

USEFUL = 24 / 32  # The prefix takes the rest of the energy.


def symbols(values):
    return Symbols(0, values, 2, 32, 8)


def told(payload, spikes, snr_db, taps=None):
    """What a receiver reads that is told the timing, the carrier and each frame's `taps`."""
    sent, frames, noise = payload.modulate(spikes), len(spikes), 10 ** (-snr_db / 10)
    taps = np.ones((frames, 1), np.complex64) if taps is None else taps
    heard = complex_noise((frames, PREAMBLE.pilot_chips + sent.shape[1]), noise, np.random.default_rng(1))
    for delay, tap in enumerate(taps.T):
        heard[:, PREAMBLE.pilot_chips + delay :] += tap[:, None] * sent[:, : sent.shape[1] - delay]
    zeros = np.zeros(frames, np.int64)
    lock = Lock(
        np.arange(frames), zeros, zeros, 512 * taps, zeros, zeros + 512**2 * noise, np.zeros((frames, 5))
    )
    return payload.demodulate(codes(heard), lock, PREAMBLE, sent.shape[1] // payload.step_chips)


class Air(ImpulseAir):
    """Whole packets of these `spikes`, with 50 ppm, to a receiver that is told nothing."""

    def __init__(self, payload, spikes, snr_db, channel="none"):
        class Given:
            neurons, modulate = 1, staticmethod(lambda _: payload.modulate(spikes))

        super().__init__(snr_db, channel, len(spikes), payload=Given)
        self.payload, self.spikes = payload, spikes


def random_spikes(*shape, rate=0.5):
    return np.random.default_rng(0).random(shape) < rate


@pytest.mark.parametrize("snr_db", [4, 8])
def test_on_off_subcarriers_err_as_theory_says(snr_db):
    spikes = random_spikes(500, 30, 10)
    wrong = (told(Analog(symbols(10)), spikes, snr_db) > 0.5) != spikes
    # From the tenth step on, it has learned that half of the neurons spike.
    assert wrong[:, 10:].mean() == pytest.approx(ndtr(-np.sqrt(USEFUL * 10 ** (snr_db / 10) / 2)), rel=0.05)


@pytest.mark.parametrize("snr_db", [2, 6])
@pytest.mark.parametrize("neurons", [10, 32])
def test_qpsk_errs_as_theory_says_with_copies_and_without(snr_db, neurons):
    spikes = random_spikes(500, 30, neurons)
    wrong = (told(Digital(symbols(neurons)), spikes, snr_db) > 0.5) != spikes
    bit_snr = USEFUL * 10 ** (snr_db / 10) / 2
    assert wrong[:, 10:].mean() == pytest.approx(ndtr(-np.sqrt(2 * bit_snr)), rel=0.05)


def test_qpsk_errs_as_theory_says_in_rayleigh_fading_with_echoes_in_the_prefix():
    spikes, taps = random_spikes(4_000, 2, 32), complex_noise((4_000, 6), 1 / 6, np.random.default_rng(2))
    wrong = (told(Digital(symbols(32)), spikes, 12, taps) > 0.5) != spikes
    bit_snr = USEFUL * 10**1.2 / 2
    assert wrong.mean() == pytest.approx((1 - np.sqrt(bit_snr / (1 + bit_snr))) / 2, rel=0.06)


@pytest.mark.parametrize(("bits", "snr_db"), [(2, 14), (4, 26)])
def test_analog_levels_err_as_amplitude_keying_does(bits, snr_db):
    top = 2**bits - 1
    levels = np.random.default_rng(0).integers(top + 1, size=(300, 20, 10))
    read = told(Analog(symbols(10), graded=True, bounded=True), levels / top, snr_db)
    expected = 2 * top / (top + 1) * ndtr(-np.sqrt(USEFUL * 10 ** (snr_db / 10) / 2) / top)
    assert np.mean(np.rint(read * top) != levels) == pytest.approx(expected, rel=0.05)


def test_impulses_and_subcarriers_read_bounded_amplitudes_about_as_well_as_the_noise_allows():
    spikes = np.random.default_rng(0).integers(16, size=(100, 12, 10)) / 15
    for payload, useful in ((Impulses(0, 10, 32, True, True), 1), (Analog(symbols(10), True, True), USEFUL)):
        estimates = Air(payload, spikes, 10).estimates()
        assert estimates.min() == 0 and estimates.max() == 1
        assert np.mean((estimates - spikes) ** 2) < 1 / (2 * useful * 10)


def test_the_label_errs_as_orthogonal_signals_do():
    classes, snr_db = WORDS - 1, -5
    labels = np.random.default_rng(0).integers(classes, size=20_000)
    evidence = told(Label(symbols(WORDS), classes), np.eye(classes)[labels][:, None], snr_db)
    apart = np.sqrt(2 * USEFUL * WORDS / 2 * 10 ** (snr_db / 10))
    right = quad(lambda x: norm.pdf(x - apart) * ndtr(x) ** (WORDS - 1), -10, 15)[0]
    assert np.mean(evidence[np.arange(len(labels)), 0, labels] == 0) == pytest.approx(1 - right, rel=0.06)


def test_energy_on_air_is_what_the_error_rates_assume():
    spikes = random_spikes(400, 64, 10, rate=0.3)
    for payload, expected in ((Analog(symbols(10)), 3 + 1), (Digital(symbols(10)), 5 + 1)):
        assert 32 * np.mean(np.abs(payload.modulate(spikes)) ** 2) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("bits", range(1, 9))
def test_graded_spikes_arrive_as_the_nearest_level_over_a_long_packet_at_fifty_ppm(bits):
    spikes = np.random.default_rng(0).random((20, 60, 10)) * random_spikes(20, 60, 10, rate=0.7)
    most = 2**bits - 1
    estimates = Air(Digital(symbols(10 * bits), bits), spikes, 30).estimates()
    assert np.mean(np.rint(estimates * most) == np.rint(spikes * most)) > 0.999


def test_analog_spikes_keep_their_amplitude_and_sign():
    spikes = random_spikes(100, 20, 10) * np.random.default_rng(1).uniform(-1, 1, (100, 20, 10))
    estimates = Air(Analog(symbols(10), graded=True), spikes, 30, "tdl-a").estimates()
    assert np.sqrt(np.mean((estimates - spikes) ** 2)) < 0.06
    with pytest.raises(InputError, match=r"negative spike.*ofdm-analog"):
        Digital(symbols(10)).modulate(spikes)


def test_finding_everything_from_the_packet_costs_under_a_decibel_and_a_half():
    spikes = random_spikes(400, 12, 10)
    wrong = Air(Digital(symbols(10)), spikes, 8).errors().mean()
    best, worst = (ndtr(-np.sqrt(USEFUL * 10 ** (snr_db / 10))) for snr_db in (8, 6.5))
    assert best < wrong < worst


@pytest.mark.parametrize("payload", [Analog(symbols(10)), Digital(symbols(10))])
def test_no_step_rests_on_later_chips(payload):
    air = Air(payload, random_spikes(1, 8, 10), 10)
    lock, whole = air.lock(), air.estimates()
    end = (lock.ready + lock.first).item() + PREAMBLE.pilot_chips + 3 * 32
    cut = payload.demodulate(air.chips[:, :end], lock, PREAMBLE, 8)
    assert (cut[:, :3] == whole[:, :3]).all() and whole[:, 3:].any() and not cut[:, 3:].any()


def test_a_label_of_a_thousand_classes_takes_two_steps_and_a_tie_names_no_class():
    outputs = np.eye(1_000, dtype=bool)[[0, 31, 32, 999, 5], None].repeat(3, axis=1)
    outputs[-1] = False
    evidence = Air(Label(symbols(WORDS), 1_000), outputs, 10, "tdl-a").estimates()
    assert evidence.shape == (5, 2, 1_000) and not evidence[:, 0].any()
    assert evidence[:4, 1].argmax(axis=1).tolist() == [0, 31, 32, 999]
    assert not evidence[4].any()
