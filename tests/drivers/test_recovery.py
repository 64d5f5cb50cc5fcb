import numpy as np
import pytest

from drivers.framing import SAMPLE_RATE, Impairments, Layout, recover, synthesise
from drivers.framing.layout import UNIT
from drivers.framing.search import MARKER_SAMPLES
from testbed.errors import BenchError, InputError
from tests.drivers.air import BATCH, gaussian, hear, plain_capture, random_lanes, residual_db, with_noise

WORST_CARRIER = 50e-6 * 6e9 / SAMPLE_RATE
LANES = random_lanes(20)
LAYOUT = Layout(*LANES.shape)
PITCH = LAYOUT.pitch_samples


def through(lanes, **path):
    layout = Layout(*lanes.shape)
    return hear(synthesise(lanes, BATCH), layout.capture_samples, **path), layout


def lost_frames(samples, below_db=-30):
    """The frames that are lost from a capture of `LANES`. All the others must be right."""
    heard = recover(samples, LAYOUT, BATCH)
    assert (residual_db(heard.lanes, LANES)[~heard.lost] < below_db).all()
    assert not heard.lanes[heard.lost].any()
    return np.flatnonzero(heard.lost).tolist()


@pytest.mark.parametrize(
    ("shape", "clock_ppm", "carrier"),
    [
        *(((1, 3, 1920), ppm, carrier) for ppm in (-50, 50) for carrier in (-WORST_CARRIER, WORST_CARRIER)),
        ((2, 3, 1920), 0, 0),
        ((17, 3, 1920), -50, 0.1),
        ((256, 3, 1920), 50, -WORST_CARRIER),
        ((1, 1, 1), 50, WORST_CARRIER),
        ((40, 2, 17), -50, WORST_CARRIER),
        ((3, 3, 2049), 50, WORST_CARRIER),
        ((2, 9, 10_001), -50, -WORST_CARRIER),
    ],
)
def test_lanes_come_back_and_the_offsets_are_reported(shape, clock_ppm, carrier):
    lanes = random_lanes(*shape)
    path = {"start": 54_321.6, "clock_ppm": clock_ppm, "carrier": carrier, "phase": 2.5, "dc": 0.1 - 0.05j}
    heard = recover(*through(lanes, **path), BATCH)
    assert not heard.lost.any() and not heard.stale
    assert residual_db(heard.lanes, lanes).max() < -37
    assert heard.health.clock_ppm == pytest.approx(clock_ppm, abs=2)
    assert heard.health.carrier_hz == pytest.approx(carrier * SAMPLE_RATE, abs=10)
    assert heard.health.dc == pytest.approx(path["dc"], abs=1e-3)
    assert heard.health.clipped == 0


@pytest.mark.parametrize("clock_ppm", [-100, 100])
def test_the_capture_may_start_anywhere(clock_ppm):
    lanes = random_lanes(16, 1, 3000)
    layout = Layout(*lanes.shape)
    at_a_markers_edge = np.arange(-45, -25, 0.25)
    for start in [*at_a_markers_edge, *np.linspace(-25, layout.period_samples, 101)]:
        samples = synthesise(lanes, BATCH, layout.capture_samples, Impairments(start, clock_ppm, 0.01))
        assert residual_db(recover(samples, layout, BATCH).lanes, lanes).max() < -33, start


def test_a_burst_played_once_is_found_in_a_long_capture():
    rng = np.random.default_rng(0)
    samples = np.pad(synthesise(LANES, BATCH, LAYOUT.capture_samples), (123_457, 50_000))
    assert lost_frames(with_noise(samples, 40, rng)) == []


@pytest.mark.parametrize("hertz_per_second", [-4000, 4000])
def test_a_drifting_carrier_is_followed(hertz_per_second):
    lanes = random_lanes(256)
    samples = plain_capture(lanes)
    samples *= np.exp(1j * np.pi * hertz_per_second * (np.arange(len(samples)) / SAMPLE_RATE) ** 2)
    assert residual_db(recover(samples, Layout(*lanes.shape), BATCH).lanes, lanes).max() < -37


@pytest.mark.parametrize("paths", [((0, 1),), ((0, 1), (1.3, 0.3j), (6, 0.2))])
def test_markers_leave_nothing_in_the_lanes(paths):
    silence = np.zeros((16, 3, 300), np.complex64)
    heard = recover(*through(silence, start=7.7, clock_ppm=50, carrier=WORST_CARRIER, paths=paths), BATCH)
    assert not heard.lost.any()
    assert np.abs(heard.lanes).max() < 1e-3


def test_no_lane_tells_the_wake_up_lane_anything():
    lanes = 4 * random_lanes(4, 3, 300)
    lanes[:, 0] = 0
    heard = recover(*through(lanes, start=7.7, clock_ppm=50, carrier=WORST_CARRIER), BATCH)
    assert not heard.lost.any()
    assert np.abs(heard.lanes[:, 0]).max() < 1e-3


def test_the_gain_is_measured_once_and_fading_is_kept():
    samples = np.float32(0.2) * plain_capture(LANES)
    gain = recover(samples, LAYOUT, BATCH).health.gain
    assert gain == pytest.approx(0.2, rel=0.005)
    faded = recover(samples / 2, LAYOUT, BATCH, gain)
    assert residual_db(faded.lanes, LANES / 2).max() < -40
    assert faded.health.gain == pytest.approx(0.1, rel=0.005)


@pytest.mark.parametrize("snr_db", [0, 10, 20])
@pytest.mark.parametrize("frames", [1, 10, 20])
def test_receiver_noise_costs_no_frame_and_adds_only_itself(frames, snr_db):
    lanes, rng = LANES[:frames], np.random.default_rng(snr_db)
    samples, layout = through(lanes, start=999.3, clock_ppm=-50, carrier=WORST_CARRIER)
    for _ in range(5):
        heard = recover(with_noise(samples, snr_db, rng), layout, BATCH)
        assert not heard.lost.any()
        np.testing.assert_allclose(residual_db(heard.lanes, lanes), -snr_db, atol=0.3)
        assert heard.health.marker_snr_db == pytest.approx(snr_db + 9.5, abs=0.7)


@pytest.mark.parametrize("seed", range(4))
def test_a_room_reaches_the_lanes_as_its_own_response(seed):
    rng = np.random.default_rng(seed)
    paths = [
        (0, 1),
        *zip([0.2, 0.7, 2.0], [0.4, 0.3, 0.15] * np.exp(2j * np.pi * rng.random(3)), strict=True),
    ]
    lanes = LANES[:3]
    samples, layout = through(lanes, start=99.9, clock_ppm=50, carrier=0.01, phase=seed, paths=paths)
    heard = recover(with_noise(samples, 20, rng), layout, BATCH)
    assert not heard.lost.any()
    # One short filter must explain every frame, down to the noise.
    shifted = np.stack([np.roll(lanes, lag, axis=2)[..., 8:-8].ravel() for lag in range(-6, 8)], axis=1)
    target = heard.lanes[..., 8:-8].ravel()
    taps = np.linalg.lstsq(shifted, target, rcond=None)[0]
    assert np.mean(np.abs(shifted @ taps - target) ** 2) < 0.0107
    assert np.abs(taps).argmax() == 6
    assert abs(np.angle(taps[6])) < 0.05


def test_a_weak_signal_is_lost_and_never_misread():
    rng = np.random.default_rng(0)
    samples, found = plain_capture(LANES), []
    for snr_db in np.linspace(-10, -1, 40):
        heard = recover(with_noise(samples, snr_db, rng), LAYOUT, BATCH)
        # Each third of a frame keeps its phase, which a miscounted turn of the carrier would spoil.
        assert ((heard.lanes * LANES.conj()).mean(axis=2).real[~heard.lost] > 0.75).all()
        assert not heard.stale
        found.append((~heard.lost).sum())
    assert found[0] == 0 and found[-1] >= 18


def test_a_spur_in_step_with_the_markers_does_not_miscount_the_carrier():
    samples, rng, found = plain_capture(LANES), np.random.default_rng(0), 0
    for _ in range(150):
        cycles = rng.integers(0.1 * PITCH, 0.4 * PITCH) * np.arange(PITCH) / PITCH + rng.random()
        spur = (rng.uniform(0, 2) * UNIT * np.exp(2j * np.pi * cycles)).astype(np.complex64)
        heard = recover(samples + np.resize(spur, len(samples)), LAYOUT, BATCH)
        assert ((heard.lanes * LANES.conj()).mean(axis=2).real[~heard.lost] > 0.75).all()
        found += (~heard.lost).sum()
    assert found > 500


@pytest.mark.parametrize(("marker", "lost"), [(1, [0, 1]), (7, [6, 7]), (19, [18, 19])])
def test_a_jammed_marker_loses_the_frames_on_both_sides(marker, lost):
    samples = plain_capture(LANES)
    samples[1000 + marker * PITCH :][:MARKER_SAMPLES] = gaussian((MARKER_SAMPLES,), np.random.default_rng(0))
    assert lost_frames(samples) == lost
    assert not recover(samples, LAYOUT, BATCH).stale


def test_a_repeat_does_not_stand_in_for_a_lost_frame():
    samples = plain_capture(LANES[:4])
    samples[1000 + 2 * PITCH :][:MARKER_SAMPLES] = 0
    assert recover(samples, Layout(4, 3, 1920), BATCH).lost.tolist() == [False, True, True, False]


def test_a_long_frame_is_lost_with_any_of_its_slots():
    lanes = random_lanes(6, 3, 6000)
    layout, samples = Layout(*lanes.shape), plain_capture(lanes)
    samples[1000 + 7 * layout.pitch_samples :][:MARKER_SAMPLES] = 0
    heard = recover(samples, layout, BATCH)
    assert np.flatnonzero(heard.lost).tolist() == [2]
    assert not heard.lanes[2].any()


@pytest.mark.parametrize("count", [1, 2, 3, 4, 12, 1000, PITCH])
def test_a_frame_with_samples_dropped_or_inserted_is_lost(count):
    samples, at = plain_capture(LANES), 1000 + 5 * PITCH + 4000
    assert lost_frames(np.delete(samples, np.arange(at, at + count))) == ([5, 6] if count == PITCH else [5])
    # A whole pitch of delay also pushes the last frame out of the first period.
    assert lost_frames(np.insert(samples, at, np.zeros(count))) == ([5, 19] if count == PITCH else [5])


def test_a_frame_with_a_phase_jump_is_lost():
    samples = plain_capture(LANES)
    samples[1000 + 5 * PITCH + 4000 :] *= np.complex64(np.exp(1j))
    assert lost_frames(samples) == [5]


def test_a_stale_buffer_is_told_from_lost_markers():
    old = plain_capture(random_lanes(20, seed=1), BATCH - 1)
    assert lost_frames(old) == list(range(20))
    assert recover(old, LAYOUT, BATCH).stale

    # The new buffer takes over in the middle of a frame, on the same grid.
    mixed = np.concatenate([old[: 8 * PITCH + 5000], plain_capture(LANES)[8 * PITCH + 5000 :]])
    assert 8 in lost_frames(mixed)
    assert recover(mixed, LAYOUT, BATCH).stale

    other_shape = synthesise(random_lanes(3, 2, 500), BATCH - 1, LAYOUT.capture_samples)
    assert recover(other_shape, LAYOUT, BATCH).stale


def test_batch_numbers_wrap():
    assert lost_frames(plain_capture(LANES, BATCH + (1 << 24))) == []


@pytest.mark.parametrize("kind", ["silence", "noise", "tone", "I and Q swapped"])
def test_nothing_is_found_where_no_burst_is(kind):
    length = LAYOUT.capture_samples
    samples = {
        "silence": np.zeros(length),
        "noise": gaussian((length,), np.random.default_rng(0)) / 10,
        "tone": np.exp(1.6j * np.arange(length)) / 2,
        "I and Q swapped": 1j * plain_capture(LANES).conj(),
    }[kind]
    heard = recover(samples, LAYOUT, BATCH)
    assert heard.lost.all() and not heard.stale
    assert (heard.health.markers, heard.health.gain, heard.health.clock_ppm) == (0, None, None)


def test_clipping_is_reported():
    codes = np.rint(4 * 2048 * plain_capture(LANES).view(np.float32)).clip(-2048, 2047)
    share = np.mean(np.abs(codes) >= 2047)
    assert share > 0.005
    assert recover((codes / 2048).view(np.complex64), LAYOUT, BATCH).health.clipped == pytest.approx(share)


def test_unusable_arguments_are_explained():
    samples = plain_capture(LANES)
    with pytest.raises(BenchError, match="Capture more"):
        recover(samples[: LAYOUT.period_samples], LAYOUT, BATCH)
    for gain in (0, -1, np.nan, np.inf):
        with pytest.raises(InputError, match="gain"):
            recover(samples, LAYOUT, BATCH, gain)
    for value in (np.nan, np.inf):
        samples[100_000] = value
        with pytest.raises(BenchError, match="NaN or infinite"):
            recover(samples, LAYOUT, BATCH)
