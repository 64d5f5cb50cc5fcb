"""Confidence intervals for what a table measures at the nominal level."""

import numpy as np
from scipy.special import betaincinv, stdtrit

from testbed.table import Table

MISS = 0.05  # The chance that an interval misses.
Interval = tuple[float, float]


def confidence_intervals(table: Table, chosen_among: int = 1) -> dict[str, Interval]:
    """Of the loss, the energy and the set size. Only blocks count as independent.

    If this table was the best of several, `chosen_among` widens each interval so that it holds for all of them.
    """
    table, tail = table.rows(table["nominal"]), MISS / 2 / chosen_among
    _, blocks = np.unique(table["block"], return_inverse=True)
    shares = table["weight"] / table["weight"].sum()
    count = 1 / np.square(np.bincount(blocks, shares)).sum()  # Kish's: unequal blocks are worth fewer.
    intervals = {"loss": _clopper_pearson(table.mean("loss") * count, count, tail)}
    for name in ("energy", "set_size"):
        intervals[name] = _student(table[name], shares, blocks, tail)
    return intervals


def _clopper_pearson(errors: float, count: float, tail: float) -> Interval:
    low = betaincinv(errors, count - errors + 1, tail) if errors > 0 else 0.0
    high = betaincinv(errors + 1, count - errors, 1 - tail) if errors < count else 1.0
    return float(low), float(high)


def _student(values: np.ndarray, shares: np.ndarray, blocks: np.ndarray, tail: float) -> Interval:
    mean = float((values * shares).sum())
    deviations = np.bincount(blocks, (values - mean) * shares)
    if (count := len(deviations)) < 2:  # One block says nothing of the spread between blocks.
        return float(values.min()), float(values.max())
    margin = float(stdtrit(count - 1, 1 - tail) * np.sqrt(np.square(deviations).sum() * count / (count - 1)))
    return max(mean - margin, 0.0), mean + margin
