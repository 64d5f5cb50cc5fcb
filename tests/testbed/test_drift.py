import math
import tracemalloc

import numpy as np
import pytest

from testbed.calibration.drift import ADAPT_STEP, ALARM_LEVEL, online_conformal, shiryaev_roberts
from testbed.link.decision import log_loss
from testbed.outcomes import Outcomes
from testbed.watching import Watch


def frames(rng, count, asleep, lost=0.0):
    """Whole spike counts, so scores tie; a frame that never woke scores ln C for every class."""
    labels = rng.integers(10, size=count)
    spikes = rng.poisson(0.3, (count, 10)) + 3 * np.eye(10, dtype=int)[labels]
    scores = log_loss((spikes * (rng.random((count, 1)) >= asleep)).astype(np.int16))
    scores[rng.random(count) < lost] = np.nan
    return Outcomes(scores, rng.integers(60, size=count), np.zeros(count, np.int8)), labels


def test_evidence_is_the_sum_over_change_points_of_their_likelihood_ratios():
    errors = np.random.default_rng(0).random(40) < 0.15

    def since(first, risk):
        return math.prod(risk / 0.1 if error else (1 - risk) / 0.9 for error in errors[first:])

    expected = sum(since(first, risk) for first in range(40) for risk in (0.125, 0.15, 0.2, 0.3)) / 4
    assert shiryaev_roberts(errors, 0.1)[0][-1] == pytest.approx(expected)


@pytest.mark.parametrize("alpha", [0.01, 0.1, 0.5, 0.9])
def test_at_a_risk_of_alpha_evidence_grows_by_one_a_frame_on_average(alpha):
    sums = np.array([1.0, 2, 3, 4])
    right, wrong = (shiryaev_roberts(np.array([error]), alpha, sums)[1] for error in (False, True))
    assert (1 - alpha) * right + alpha * wrong == pytest.approx(sums + 1)
    assert np.all((right > 0) & (right < wrong))


def test_false_alarms_are_rare_and_a_risen_risk_is_caught():
    draws = np.random.default_rng(0).random(100_000)
    calm, risen = (np.sum(shiryaev_roberts(draws < risk, 0.1)[0] >= ALARM_LEVEL) for risk in (0.1, 0.15))
    assert calm <= 15 and 300 < len(draws) / risen < 420


@pytest.mark.parametrize(("asleep", "lost"), [(0, 0), (0.3, 0), (1, 0), (0.2, 0.05)])
def test_adapting_brings_the_loss_to_alpha_through_ties(asleep, lost):
    watch, rng = Watch(1.0, 0.1, adapt=True), np.random.default_rng(1)
    for _ in range(3):
        watch.observe(*frames(rng, 2_000, asleep, lost))
    assert watch.recent.loss == pytest.approx(0.1, abs=0.006)
    assert watch.overall.loss == pytest.approx(0.1 + (watch.decide - 1) / (ADAPT_STEP * 6_000))
    assert watch.certified_errors >= 0.9 * asleep * 6_000 and (watch.alarms > 0 or not asleep)


def test_a_frame_is_answered_before_its_label_moves_the_threshold():
    levels = online_conformal(np.array([1.01, 1.01, np.nan]), 1.0, 0.1)
    assert levels == pytest.approx([1.0, 1.045, 1.04, 1.085])


def test_a_watch_measures_as_a_calibration_does_however_frames_are_batched():
    outcomes, labels = frames(np.random.default_rng(2), 3_000, 0.1, 0.02)
    whole, pieces = Watch(2.0, 0.1, adapt=False), Watch(2.0, 0.1, adapt=False)
    whole.observe(outcomes, labels)
    for part in np.array_split(np.arange(3_000), 77):
        pieces.observe(Outcomes(*(field[part] for field in outcomes)), labels[part])
    measured = outcomes.measure(labels, 2.0)
    assert pieces.overall == (measured.loss, measured.energy, measured.set_size)
    assert pieces.recent.energy == pytest.approx(outcomes.energy[-2_000:].mean())
    assert (pieces.alarms, pieces.first_alarm) == (whole.alarms, whole.first_alarm) and whole.alarms > 1


def test_a_watch_does_not_grow():
    watch, batch, sizes = Watch(2.0, 0.1, adapt=True), frames(np.random.default_rng(3), 2_000, 0.1), []
    tracemalloc.start()
    for _ in range(8):
        watch.observe(*batch)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[2] < 5_000
