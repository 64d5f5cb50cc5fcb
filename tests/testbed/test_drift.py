import math
import tracemalloc

import numpy as np
import pytest
from scipy.stats import binomtest

from testbed.calibration.drift import ADAPT_STEP, RISES, DriftAlarm, online_conformal
from testbed.link.decision import log_loss
from testbed.schedule import schedule
from testbed.table import Table
from testbed.watching import Watch


def frames(rng, count, asleep, lost=0.0):
    """Whole spike counts, so scores tie; a frame that never woke scores ln C for every class."""
    labels = rng.integers(10, size=count)
    spikes = rng.poisson(0.3, (count, 10)) + 3 * np.eye(10, dtype=int)[labels]
    scores = log_loss((spikes * (rng.random((count, 1)) >= asleep)).astype(np.float32))
    scores[gone := rng.random(count) < lost] = np.nan
    return Table(
        schedule(labels).columns | {"scores": scores, "energy": rng.integers(60, size=count), "lost": gone}
    )


def test_evidence_is_the_weighted_sum_over_change_points_of_their_likelihood_ratios():
    errors, alarm = np.random.default_rng(0).random(40) < 0.15, DriftAlarm(0.1, 1e-9)

    def since(first, risk):
        return math.prod(risk / 0.1 if error else (1 - risk) / 0.9 for error in errors[first - 1 :])

    alarm.observe(errors)
    left = 1 / (1 + np.log(1 + np.arange(41) / 300))
    started = sum(since(k, 0.1 * rise) * (left[k - 1] - left[k]) for k in range(1, 41) for rise in RISES)
    assert left[0] == 1 and alarm.evidence == pytest.approx(started / len(RISES) + left[40])


@pytest.mark.parametrize("alpha", [0.01, 0.1, 0.5, 0.9])
def test_at_a_risk_of_alpha_evidence_is_a_martingale(alpha):
    def evidence(*losses):
        (alarm := DriftAlarm(alpha, 1e-9)).observe(np.array(losses))
        return alarm.evidence

    assert (1 - alpha) * evidence(1, 0.3, 0) + alpha * evidence(1, 0.3, 1) == pytest.approx(evidence(1, 0.3))
    assert 0 < evidence(1, 0.3, 0) < evidence(1, 0.3, 1)


def test_a_link_at_alpha_seldom_ever_raises_an_alarm_and_a_risen_risk_is_caught():
    rng = np.random.default_rng(0)
    calm = sum(DriftAlarm(0.1, 0.05).observe(rng.random(1_000) < 0.1).any() for _ in range(150))
    assert binomtest(calm, 150, 0.05, alternative="greater").pvalue > 0.01
    risen = np.r_[np.full(1_000, 0.05), np.full(200, 0.35)]
    assert all(DriftAlarm(0.1, 0.05).observe(rng.random(1_200) < risen).argmax() >= 1_000 for _ in range(10))


@pytest.mark.parametrize(("asleep", "lost"), [(0, 0), (0.3, 0), (1, 0), (0.2, 0.05)])
def test_adapting_brings_the_loss_to_alpha_through_ties(asleep, lost):
    watch, rng = Watch(1.0, 0.1, 0.05, adapt=True), np.random.default_rng(1)
    for _ in range(3):
        watch.observe(frames(rng, 2_000, asleep, lost))
    assert watch.recent.loss == pytest.approx(0.1, abs=0.006)
    assert watch.overall.loss == pytest.approx(0.1 + (watch.decide - 1) / (ADAPT_STEP * 6_000))
    assert watch.certified_errors >= 0.9 * asleep * 6_000 and (watch.alarms > 0 or not asleep)


def test_a_frame_is_answered_before_its_label_moves_the_threshold():
    levels = online_conformal(np.array([1.01, 1.01, np.nan]), 1.0, 0.1)
    assert levels == pytest.approx([1.0, 1.045, 1.04, 1.085])


def test_a_watch_measures_as_a_calibration_does_however_frames_are_batched():
    table = frames(np.random.default_rng(2), 3_000, 0.2, 0.02)
    whole, pieces = Watch(2.0, 0.1, 0.05, adapt=False), Watch(2.0, 0.1, 0.05, adapt=False)
    whole.observe(table)
    for part in np.array_split(np.arange(3_000), 77):
        pieces.observe(table.rows(part))
    assert pieces.overall == table.at(2.0).means()
    assert pieces.recent.energy == pytest.approx(table["energy"][-2_000:].mean())
    assert (pieces.alarms, pieces.first_alarm) == (whole.alarms, whole.first_alarm) and whole.alarms > 1


def test_a_watch_does_not_grow():
    watch, batch, sizes = Watch(2.0, 0.1, 0.05, adapt=True), frames(np.random.default_rng(3), 2_000, 0.1), []
    tracemalloc.start()
    for _ in range(8):
        watch.observe(batch)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[2] < 5_000
