"""Capture once, replay many: an exact binomial test sets one threshold for each of a few settings."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from testbed.calibration.bounds import allowed_errors, binomial


class Trial(NamedTuple):
    """What independent samples showed under one setting.

    needed: float [sample], the lowest threshold at which each sample is no error; NaN or ∞ if there is none.
    cost: the mean cost of this setting at a threshold.
    """

    needed: np.ndarray
    cost: Callable[[float], float]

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
    them. That allows ties, and dependence between settings, but not between samples.
    """
    share = delta / len(trials)
    return [trial.threshold(allowed_errors(binomial, len(trial.needed), alpha, share)) for trial in trials]


def cheapest(trials: Sequence[Trial], thresholds: Sequence[float], fallback: float = math.inf) -> int | None:
    """The position of the cheapest certified setting, or None if none costs less than `fallback`."""
    pairs = zip(trials, thresholds, strict=True)
    costs = [trial.cost(threshold) if threshold < math.inf else math.inf for trial, threshold in pairs]
    return costs.index(min(costs)) if min(costs) < fallback else None
