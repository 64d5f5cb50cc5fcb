"""Confidence intervals for what a table measures at the nominal level."""

from typing import Any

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
    low, high = clopper_pearson(table.mean("loss") * count, count, tail)
    intervals = {"loss": (float(low), float(high))}
    for name in ("energy", "set_size"):
        intervals[name] = _student(table[name], shares, blocks, tail)
    return intervals


def clopper_pearson(hits: Any, count: Any, tail: float = MISS / 2) -> tuple[Any, Any]:
    """The exact interval of a share, which misses with the chance `tail` on each side. Of numbers or of arrays."""
    low = np.where(hits > 0, betaincinv(hits, count - hits + 1, tail), 0.0)
    return low, np.where(hits < count, betaincinv(hits + 1, count - hits, 1 - tail), 1.0)


def _student(values: np.ndarray, shares: np.ndarray, blocks: np.ndarray, tail: float) -> Interval:
    mean = float((values * shares).sum())
    deviations = np.bincount(blocks, (values - mean) * shares)
    if (count := len(deviations)) < 2:  # One block says nothing of the spread between blocks.
        return float(values.min()), float(values.max())
    margin = float(stdtrit(count - 1, 1 - tail) * np.sqrt(np.square(deviations).sum() * count / (count - 1)))
    return max(mean - margin, 0.0), mean + margin
