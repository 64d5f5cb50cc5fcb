"""The adaptive trigger, and the backgrounds that it watches."""

import itertools

import numpy as np
import pytest

from testbed.data.digits import Digits
from testbed.data.events import SpikeTrains
from testbed.link.adaptive import AGE, LOWEST
from testbed.link.background import Recorded, bernoulli
from testbed.link.sensing import Scene, observe
from testbed.links import Link
from testbed.networks.model import load_model
from testbed.settings import LinkSettings

MODEL, DIGITS = load_model("nmnist"), Digits("Test")
INPUTS, ADDS = MODEL.shape.inputs, LinkSettings(name="ideal", background_adds=True)


@pytest.fixture(scope="module")
def trigger():
    link = Link.of(MODEL, ADDS)
    return link.with_fitted(link.fit(Digits("Train").read(np.arange(300)))).trigger


def noise(scales, steps, seed=0):
    """One stream, with `steps` at each of the `scales`."""
    shown = np.ones((len(scales), steps), bool)
    return end_to_end(bernoulli(INPUTS, 0.02 * np.array(scales), shown, np.random.default_rng(seed)))


def end_to_end(frames):
    return SpikeTrains(frames.packed().pixels, np.append(0, np.cumsum(frames.counts()))[None])


def rises(trace):
    return np.flatnonzero(np.diff((trace[0] >= LOWEST).astype(int), prepend=0) > 0)


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize("scale", [0.5, 2])
def test_it_senses_every_digit_at_once(trigger, adds, scale):
    scene = Scene(MODEL.shape, LinkSettings(name="ideal", background_adds=adds), scale)
    rng, signal = np.random.default_rng(0), np.ones(300, bool)
    before, sensed, onsets = scene.observe(DIGITS.read(np.arange(300)), signal, trigger.lead_in, rng)
    fired = trigger.measure(sensed, trigger.measure(before, None)[1])[0] >= LOWEST
    delays = fired.argmax(axis=1) - onsets
    assert fired.any(axis=1).all() and delays.min() >= 0 and delays.max() <= 5 and np.median(delays) <= 1


def test_an_hour_of_drifting_background_fires_nothing_and_is_followed(trigger):
    state = None
    for minute in range(60):
        scales = 2 ** np.sin(np.pi * (minute + np.arange(100) / 100) / 2)
        trace, state = trigger.measure(noise(scales, 80, minute), state)
        assert trace.max() < LOWEST and trigger.background(state)[0] == pytest.approx(scales[-1], rel=0.1)


def test_a_stream_fires_once_for_each_digit_however_it_is_cut_and_never_learns_them(trigger):
    link = ADDS.model_copy(update={"frame_steps": 41})
    scene, rng = Scene(MODEL.shape, link, 1.5), np.random.default_rng(0)
    gaps, frames, _ = scene.observe(DIGITS.read(np.arange(200)), np.ones(200, bool), 30, rng)
    stream = end_to_end(SpikeTrains(frames.pixels, np.column_stack([gaps.bounds[:, :-1], frames.bounds])))
    whole, last = trigger.measure(stream, None)
    assert (rises(whole) // 71).tolist() == list(range(200))
    assert trigger.background(last)[0] == pytest.approx(1.5, rel=0.1) and last[0, AGE] > 30

    state, pieces, cuts = None, [], [0, 1, 31, 32, 50, 999, stream.steps]
    for first, end in itertools.pairwise(cuts):
        trace, state = trigger.measure(SpikeTrains(stream.pixels, stream.bounds[:, first : end + 1]), state)
        pieces.append(trace)
    assert np.array_equal(np.concatenate(pieces, axis=1), whole) and np.array_equal(state, last)


@pytest.mark.parametrize(("scale", "phantoms"), [(0.01, 0), (0.5, 0), (4, 1), (20, 1)])
def test_it_recovers_from_a_step_in_the_background(trigger, scale, phantoms):
    trace, state = trigger.measure(noise([1, scale], 500), None)
    assert len(rises(trace)) == phantoms and trace[0, 600:].max() < LOWEST
    assert trigger.background(state)[0] == pytest.approx(scale, rel=0.1, abs=0.01)


def test_a_signal_with_no_place_of_its_own_is_sensed_by_its_count():
    unfitted = Link.of(MODEL, ADDS).trigger
    assert rises(unfitted.measure(noise([1, 1, 1, 3], 40), None)[0]).tolist() == [120]


def test_an_added_background_goes_on_under_the_signal():
    events, rng = DIGITS.read(np.arange(50)), np.random.default_rng(0)
    alone, both = (
        observe(events, MODEL.shape, LinkSettings(frame_steps=40, background_adds=adds), rng).dense(INPUTS)
        for adds in (False, True)
    )
    assert both[alone].all() and both[~alone].mean() == pytest.approx(0.02, rel=0.02)


def test_only_silent_frames_spread_their_background():
    signal, scene = np.arange(400) < 100, Scene(MODEL.shape, ADDS, 1.5, 2)
    before, *_ = scene.observe(DIGITS.read(np.arange(100)), signal, 100, np.random.default_rng(0))
    scales = before.counts().mean(axis=1) / INPUTS / 0.02
    assert scales[signal] == pytest.approx(1.5, rel=0.05)
    assert np.quantile(scales[~signal], [0, 0.5, 1]) == pytest.approx([0.75, 1.5, 3], rel=0.1)


def test_windows_of_recordings_stay_inside_their_share_and_scale():
    # The one active input of step t is t.
    recorded = Recorded(np.arange(120, dtype=np.uint16), np.arange(121), np.array([[0, 40], [40, 120]]))
    middle, shown, rng = recorded.share(0.25, 0.75), np.ones((2_000, 10), bool), np.random.default_rng(0)
    windows = middle.draw(np.ones(2_000), shown, rng).pixels.reshape(-1, 10)
    assert (np.diff(windows) == 1).all() and set(windows[:, 0]) == {*range(10, 21), *range(60, 91)}
    assert middle.tiles(10).packed().pixels.tolist() == [*range(10, 30), *range(60, 100)]
    shown[:, 3] = False
    counts = middle.draw(np.repeat([0.5, 2.5], 1_000), shown, rng).counts()
    assert not counts[:, 3].any() and counts[shown].reshape(2, -1).mean(axis=1) == pytest.approx(
        [0.5, 2.5], rel=0.05
    )
