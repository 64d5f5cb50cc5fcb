"""The path from chips to samples and back where nothing helps the receiver."""

import numpy as np
import pytest
from scipy.signal import welch

from drivers.framing import FrontEnd, Impairments, Layout, down_convert, recover, synthesise, up_convert
from drivers.framing.layout import IF, SAMPLES_PER_CHIP
from testbed.link.air import complex_noise
from testbed.link.clocks import free_run
from testbed.link.standalone.packet import TICK

CHIPS = complex_noise((4_000,), 1.0, np.random.default_rng(0))


def power_db(values):
    return 10 * np.log10(np.mean(np.abs(values) ** 2))


def test_chips_come_back_over_a_perfect_path():
    assert power_db(down_convert(up_convert(CHIPS)) - CHIPS) < -45


def test_a_stream_gives_the_same_chips_however_it_is_cut():
    samples, front_end = up_convert(CHIPS), FrontEnd()
    pieces = [front_end(piece) for piece in np.split(samples, [1, 7, 7, 100, 5_001, 5_002])]
    assert np.array_equal(np.concatenate(pieces), down_convert(samples))


def test_the_receivers_dc_offset_is_filtered_out():
    assert power_db(down_convert(np.full(1_000, 0.02 + 0.02j, np.complex64))) < -45


def test_the_spectrum_stays_inside_its_band():
    frequencies, power = welch(up_convert(CHIPS), nperseg=512, return_onesided=False, detrend=False)
    assert power[np.abs(frequencies - IF) > 0.22].sum() < 1e-4 * power.sum()


@pytest.mark.parametrize(("start", "carrier", "ppm"), [(1.5, 0, 0), (1.2, 0.03, 50), (0.4, -0.03, -50)])
def test_the_twins_emulation_of_free_running_clocks_matches_the_samples(start, carrier, ppm):
    heard = down_convert(up_convert(CHIPS, Impairments(start=start, clock_ppm=ppm, carrier=carrier)))
    emulated, clock = np.zeros((1, len(heard)), np.complex64), 1e-6 * ppm
    errors = -start / SAMPLES_PER_CHIP, SAMPLES_PER_CHIP * (carrier * (1 + clock) - IF * clock), clock, 0.0
    free_run(CHIPS[None], *(np.array([error]) for error in errors), emulated)
    turn = np.exp(1j * np.angle(np.vdot(emulated, heard)))
    assert power_db(heard - turn * emulated[0]) < -30


@pytest.mark.parametrize("shape", [(1, 1, 1_000), (7, 1, 1_000), (2, 1, 12_000)])
def test_unaided_frames_are_stretches_of_the_front_ends_chips_and_owe_nothing_to_the_markers(shape):
    layout, lanes = Layout(*shape, aided=False), complex_noise(shape, 0.5, np.random.default_rng(1))
    impairments = Impairments(start=1_234.5, clock_ppm=50, carrier=0.03, phase=1)
    samples = 0.3 * synthesise(lanes, 5, layout.capture_samples, impairments, aided=False)
    heard = recover(samples, layout, 5, gain=0.3)
    assert not heard.lost.any()
    assert power_db(heard.lanes) == pytest.approx(power_db(0.3 * lanes), abs=0.8)
    for first, _ in heard.spans[:, 0]:
        samples[first - 6 : first + SAMPLES_PER_CHIP * 192] = 0
    blanked = down_convert(samples)
    for lane, (first, _) in zip(heard.lanes[:, 0], heard.spans[:, 0], strict=True):
        near = range(first // (SAMPLES_PER_CHIP * TICK) * TICK + 196, first // SAMPLES_PER_CHIP + 216, TICK)
        assert any(np.array_equal(blanked[start : start + len(lane)], lane) for start in near)
