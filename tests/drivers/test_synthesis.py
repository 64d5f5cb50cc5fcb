import numpy as np
import pytest

from drivers.framing import SAMPLE_RATE, Impairments, Layout, recover, synthesise
from drivers.framing.layout import IF, UNIT
from drivers.framing.marker import HEADER_CHIPS, WORD_CHIPS, WORD_LAG, read_headers, write_markers
from drivers.framing.pulse import root_raised_cosine
from testbed.errors import InputError
from tests.drivers.air import BATCH, hear, plain_capture, random_lanes


def test_two_pulses_make_a_raised_cosine():
    time = np.arange(-6000, 6001) / 30
    pulse = root_raised_cosine(time)
    lags = np.arange(0, 150, 7)
    overlap = [(pulse * np.roll(pulse, lag)).sum() / 30 for lag in lags]
    chips = lags / 30
    expected = np.sinc(chips) * np.cos(np.pi * 0.25 * chips) / (1 - (0.5 * chips) ** 2)
    np.testing.assert_allclose(overlap, expected, atol=1e-4)


def test_a_chip_is_one_pulse_at_the_if_whatever_else_is_sent():
    lanes = np.zeros((2, 3, 200), np.complex64)
    lanes[1, 2, 100], lanes[1, 0], lanes[0] = 1j, 4, 4
    layout = Layout(*lanes.shape)
    peak = layout.pitch_samples + 3 * (layout.lane_starts[2] + 100)
    around = np.arange(peak - 23, peak + 24)
    expected = 1j * UNIT * root_raised_cosine((around - peak) / 3) * np.exp(2j * np.pi * IF * around)
    np.testing.assert_allclose(synthesise(lanes, BATCH)[around], expected, atol=0.51 / 2048)


def test_no_lanes_can_clip_a_12_bit_converter():
    lanes = 100 * random_lanes(8)
    codes = synthesise(lanes, BATCH, impairments=Impairments(0.5, carrier=0.01)).view(np.float32) * 2048
    assert 1700 < np.abs(codes).max() < 2047
    np.testing.assert_array_equal(codes, np.rint(codes))


def test_chips_beyond_the_limit_saturate():
    lanes = 3 * random_lanes(2)
    heard = recover(plain_capture(lanes), Layout(*lanes.shape), BATCH)
    np.testing.assert_allclose(heard.lanes.view(np.float32), lanes.view(np.float32).clip(-4, 4), atol=0.06)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 2, 37), (2, 3, 1920)])
def test_the_cycle_has_no_seam(shape):
    lanes = random_lanes(*shape)
    period = synthesise(lanes, BATCH)
    np.testing.assert_allclose(synthesise(lanes, BATCH, 3 * len(period)), np.tile(period, 3), atol=1.5 / 2048)


def test_the_band_stays_clear_of_dc_and_its_image_at_6_ghz():
    samples = synthesise(random_lanes(4), BATCH)
    power, frequency = np.abs(np.fft.fft(samples)) ** 2, np.fft.fftfreq(len(samples))
    assert power[frequency < 50e-6 * 6e9 / SAMPLE_RATE].sum() < 1e-4 * power.sum()


def test_built_in_impairments_match_a_resampled_buffer():
    lanes, path = (
        random_lanes(2),
        {"start": 30_000.4, "clock_ppm": -50, "carrier": 0.02, "phase": 2, "dc": 0.03j},
    )
    error = synthesise(lanes, BATCH, 80_000, Impairments(**path)) - hear(
        synthesise(lanes, BATCH), 80_000, **path
    )
    assert np.mean(np.abs(error / UNIT) ** 2) < 1e-4


def test_frames_are_short():
    assert Layout(1, 3, 1920).pitch_chips < 1.06 * 3 * 1920


@pytest.mark.parametrize("shape", [(0, 3, 10), (1, 0, 10), (1, 3, 0), (65_537, 1, 1)])
def test_impossible_bursts_are_refused(shape):
    with pytest.raises(InputError, match="A burst"):
        Layout(*shape)


def test_headers_read_back():
    batches, slots, intact = read_headers(write_markers(0xFFFFFF, 1 << 16)[:, WORD_CHIPS:WORD_LAG])
    assert intact.all() and (batches == 0xFFFFFF).all()
    np.testing.assert_array_equal(slots, np.arange(1 << 16))


def test_damaged_headers_do_not_read():
    rng = np.random.default_rng(0)
    headers = write_markers(BATCH, 6400)[:, WORD_CHIPS:WORD_LAG]
    # From one wrong chip to all of them, which is a phase error of half a turn.
    wrong = rng.random(headers.shape).argsort(axis=1) <= np.arange(6400)[:, None] % HEADER_CHIPS
    assert not read_headers(np.where(wrong, -headers, headers))[2].any()
    assert not read_headers(np.outer([1j, -1j, 0], np.ones(HEADER_CHIPS)))[2].any()
