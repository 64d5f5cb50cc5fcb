import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import binomtest

from testbed.calibration.diagnostics import class_coverage, fit_temperature, reliability, temperature_scaling


def scored(temperature, samples=6_000):
    """Labels drawn from the softmax of the logits at this temperature."""
    rng = np.random.default_rng(0)
    logits = 3 * rng.standard_normal((samples, 5))
    labels = (softmax(logits / temperature, axis=1).cumsum(axis=1) < rng.random((samples, 1))).sum(axis=1)
    return -log_softmax(logits, axis=1), labels


@pytest.mark.parametrize("temperature", [0.4, 2.5])
def test_scaling_finds_the_true_temperature_and_removes_the_error(temperature):
    scaling = temperature_scaling(*scored(temperature))
    assert scaling.temperature == pytest.approx(temperature, rel=0.08)
    assert scaling.after.error < 0.025 and scaling.before.error > 0.08


def test_scaling_is_judged_only_on_samples_that_it_was_not_fitted_on():
    scores, labels = scored(2.5)
    labels[3_000:] = scores[3_000:].argmin(axis=1)
    scaling = temperature_scaling(scores, labels)
    assert scaling.temperature == fit_temperature(scores[:3_000], labels[:3_000])
    assert scaling.after.samples.sum() == 3_000 and np.all(scaling.after.accuracy == 1)


def test_calibration_error_weights_each_bin_by_its_samples():
    scores = -np.log([[0.95, 0.05], [0.95, 0.05], [0.95, 0.05], [0.35, 0.65]])
    assert reliability(scores, np.array([0, 0, 1, 1])).error == pytest.approx(
        0.75 * (0.95 - 2 / 3) + 0.25 * 0.35
    )


def test_silent_and_lost_frames_give_no_temperature():
    scores, labels = np.full((20, 10), np.log(10)), np.arange(20) % 10
    scores[:4] = np.nan
    scaling = temperature_scaling(scores, labels)
    assert scaling.temperature == 1 and scaling.after.samples.tolist() == [8]
    assert temperature_scaling(scores[:5], labels[:5]) is None


def test_coverage_has_exact_intervals_and_none_for_an_absent_class():
    labels = np.repeat([0, 1, 2], 20)
    sets = np.eye(4, dtype=bool)[labels] & (np.arange(60) < 33)[:, None]
    coverage = class_coverage(sets, labels)
    for label, hits in enumerate((20, 13, 0)):
        assert [field[label] for field in coverage] == pytest.approx(
            [20, hits / 20, *binomtest(hits, 20).proportion_ci()]
        )
    assert np.isnan(coverage.share[3])
