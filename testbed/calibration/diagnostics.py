"""What the guarantee does not say: coverage of each class, and whether the scores read as probabilities."""

import bisect
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from testbed.calibration.intervals import clopper_pearson

BINS = 10
TEMPERATURES = np.geomspace(0.01, 100, 9_001)


class Coverage(NamedTuple):
    """Each field is [class]. `low` and `high` bound `share` with 95% confidence; all are NaN without samples."""

    samples: np.ndarray
    share: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Reliability(NamedTuple):
    """Each field is [bin], over the bins of confidence that hold samples."""

    samples: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @property
    def error(self) -> float:
        """The expected calibration error: |accuracy - confidence|, weighted by each bin's samples."""
        return float(np.average(np.abs(self.accuracy - self.confidence), weights=self.samples))


class Scaling(NamedTuple):
    """A temperature fitted on some samples, and the reliability of the others without and with it."""

    temperature: float
    fitted_on: int
    before: Reliability
    after: Reliability


def class_coverage(sets: np.ndarray, labels: np.ndarray) -> Coverage:
    """How often each class is in its own samples' `sets`, bool [sample, class], with Clopper-Pearson bounds."""
    samples = np.bincount(labels, minlength=sets.shape[1])
    hits = np.bincount(labels[sets[np.arange(len(labels)), labels]], minlength=sets.shape[1])
    shares = hits / np.maximum(samples, 1), *clopper_pearson(hits, samples)
    return Coverage(samples, *(np.where(samples > 0, share, np.nan) for share in shares))


def reliability(scores: np.ndarray, labels: np.ndarray, temperature: float = 1.0) -> Reliability:
    """Top-1 accuracy against its probability, in `BINS` equal bins, from log-losses [sample, class]."""
    confidence = softmax(-scores / temperature, axis=1).max(axis=1)
    return binned(confidence, scores.argmin(axis=1) == labels)


def binned(confidence: np.ndarray, right: np.ndarray) -> Reliability:
    """Of answers that were given with this `confidence`, and were `right` or not. Both are [sample]."""
    # Confidences of exactly 1/C and 1/2 are common, and rounding must not spread them over two bins.
    bins = np.ceil(np.round(confidence * BINS, 9)).astype(np.int64)
    _, bins, samples = np.unique(bins, return_inverse=True, return_counts=True)
    return Reliability(samples, np.bincount(bins, confidence) / samples, np.bincount(bins, right) / samples)


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The T among `TEMPERATURES` at which softmax(-scores / T) has the least log-loss; 1 if all scores tie."""
    excess = scores - scores[np.arange(len(labels)), labels, None]
    if not excess.any():
        return 1.0

    def slope(temperature: float) -> float:
        """Has the sign of the log-loss's slope, and only rises, since that loss is convex in 1 / T."""
        return float(np.sum(softmax(-excess / temperature, axis=1) * excess))

    return float(TEMPERATURES[bisect.bisect_left(TEMPERATURES[:-1], 0.0, key=slope)])


def temperature_scaling(scores: np.ndarray, labels: np.ndarray) -> Scaling | None:
    """Fit on the first half of the samples, which must be in random order, and judge on the second.

    Lost frames have no scores and are left out. None if fewer than two samples remain.
    """
    heard = np.flatnonzero(~np.isnan(scores[:, 0]))
    if len(heard) < 2:
        return None
    fit, judge = np.array_split(heard, 2)
    temperature, judged = fit_temperature(scores[fit], labels[fit]), (scores[judge], labels[judge])
    return Scaling(temperature, len(fit), reliability(*judged), reliability(*judged, temperature))
