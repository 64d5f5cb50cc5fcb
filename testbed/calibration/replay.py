"""Capture once, replay many: an exact binomial test sets one threshold for each of a few settings."""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from testbed.calibration.blocks import betting_p_value, block_means, block_numbers
from testbed.calibration.bounds import allowed_errors, binomial


class Trial(NamedTuple):
    """What samples showed under one setting.

    needed: float [sample], the lowest threshold at which each sample is no error; NaN or ∞ if there is none.
    cost: the mean cost of this setting at a threshold.
    blocks: [sample], equal for samples that depend on each other. The risk is then a mean over blocks.
    """

    needed: np.ndarray
    cost: Callable[[float], float]
    blocks: np.ndarray | None = None

    def threshold(self, errors: int) -> float:
        """The lowest threshold that leaves at most this many errors, or ∞ if no finite one does."""
        rank = len(self.needed) - 1 - errors
        value = np.partition(self.needed, rank)[rank] if errors >= 0 else math.inf
        return float(value) if value < math.inf else math.inf

    def cost_within(self, errors: int) -> float:
        """The cost at that threshold, or ∞."""
        threshold = self.threshold(errors)
        return self.cost(threshold) if threshold < math.inf else math.inf


def certify(trials: Sequence[Trial], alpha: float, delta: float) -> list[float]:
    """A threshold for each setting, or ∞ for none. With probability 1 - δ, all of them have a risk of at most α.

    Each setting is a fixed-sequence test down from ∞ at level δ/m, and a union bound covers the m of
    them. That allows ties, and dependence between settings, but not between samples,
    unless a trial names its blocks: their means are then tested by betting.
    """
    return [_certify_one(trial, alpha, delta / len(trials)) for trial in trials]


def _certify_one(trial: Trial, alpha: float, delta: float) -> float:
    if trial.blocks is None or (blocks := block_numbers(trial.blocks)) is None:
        return trial.threshold(allowed_errors(binomial, len(trial.needed), alpha, delta))

    def passes(threshold: float) -> bool:
        return betting_p_value(block_means(~np.less_equal(trial.needed, threshold), blocks), alpha) <= delta

    thresholds = [*np.unique(np.compress(np.less(trial.needed, math.inf), trial.needed)).tolist(), math.inf]
    return thresholds[bisect.bisect_left(thresholds, True, hi=len(thresholds) - 1, key=passes)]


def cheapest(trials: Sequence[Trial], thresholds: Sequence[float], fallback: float = math.inf) -> int | None:
    """The position of the cheapest certified setting, or None if none costs less than `fallback`."""
    pairs = zip(trials, thresholds, strict=True)
    costs = [trial.cost(threshold) if threshold < math.inf else math.inf for trial, threshold in pairs]
    return costs.index(min(costs)) if min(costs) < fallback else None
