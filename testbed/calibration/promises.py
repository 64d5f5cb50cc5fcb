"""A promise is a limit on the mean of a column over some rows. This is its test."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Literal

import numpy as np

from testbed.calibration.blocks import betting, betting_p_value, block_means
from testbed.calibration.bounds import PValue, allowed_errors, binomial, hoeffding, is_surely_above
from testbed.errors import InputError
from testbed.table import Table

Column = Callable[[Table], np.ndarray]


@dataclass(frozen=True)
class Promise:
    """The mean of `values`, each from 0 to `most`, is at most `limit`. By default it is the miscoverage (21).

    name: promises of one name are reported as one, by the worst of them.
    statement: what it says, as a clause.
    rows: bool [row], from the columns that are fixed before sending.
    given: narrows those rows by what was measured.
    binary: whether every value is 0 or 1.
    decide: whether a higher λd only `lowers` or only `raises` the values, leaves them `unread`, or may do `anything`.
    samples_needed: if the data is too small to test it, how many would do. Then only the twin heeds it.
    by_hoeffding: use the paper's test (35), and not the sharpest that is valid.
    """

    name: str
    statement: str
    limit: float
    rows: Column = itemgetter("nominal")
    values: Column = itemgetter("loss")
    given: Column | None = None
    most: float = 1.0
    binary: bool = True
    decide: Literal["lowers", "raises", "unread", "anything"] = "lowers"
    samples_needed: int | None = None
    by_hoeffding: bool = False

    @property
    def alpha(self) -> float:
        """The limit on the `losses`."""
        return self.limit / self.most

    @property
    def holds_above(self) -> bool:
        """Whether it is kept at every λd above one that keeps it."""
        return self.decide in ("lowers", "unread")

    def losses(self, table: Table) -> np.ndarray:
        """[row], from 0 to 1."""
        values = np.asarray(self.values(table))
        if values.shape != (len(table),) or not ((values >= 0) & (values <= self.most)).all():
            raise InputError(f"The promise {self.name} must give each row one value from 0 to {self.most:g}.")
        return values / self.most

    def measure(self, table: Table) -> float:
        """In the limit's unit."""
        rows = self._rows(table)
        return self.most * _mean(self.losses(table)[rows], table["weight"][rows])

    def p_value(self, table: Table) -> float:
        """For a mean above the limit. Each block counts once, by its mean."""
        rows = self._rows(table)
        blocks, weights = _blocks(table, rows)
        return self._p_value(self.losses(table)[rows], blocks, weights)

    def is_surely_broken(self, table: Table) -> bool:
        """Whether chance does not explain a mean so far above the limit."""
        rows = self._rows(table)
        losses = block_means(self.losses(table)[rows], *_blocks(table, rows))
        return bool(len(losses)) and is_surely_above(losses.sum(), len(losses), self.alpha)

    def lowest_decide(self, table: Table, delta: float) -> float:
        """Of a miscoverage: the lowest λd that passes at level δ, or ∞. It is a fixed-sequence test down from ∞."""
        rows = self._rows(table)
        needed, (blocks, weights) = table["needed"][rows], _blocks(table, rows)
        if blocks is None:
            return order_statistic(needed, allowed_errors(self.test(table), len(needed), self.alpha, delta))

        def passes(decide: float) -> bool:
            return self._p_value(~(needed <= decide), blocks, weights) <= delta

        levels = [*np.unique(needed[needed < math.inf]).tolist(), math.inf]
        return levels[bisect.bisect_left(levels, True, hi=len(levels) - 1, key=passes)]

    def nearest(self, table: Table, delta: float) -> float | None:
        """The lowest limit that would pass at level δ, rounded up to three digits, or None if none would."""
        limits = [
            x for power in range(-8, 6) for n in range(100, 1000) if (x := float(f"{n}e{power}")) < self.most
        ]
        place = bisect.bisect_left(limits, True, key=lambda x: replace(self, limit=x).p_value(table) <= delta)
        return limits[place] if place < len(limits) else None

    def blocks(self, schedule: Table) -> int:
        """How many independent blocks a schedule gives it, at most."""
        return len(np.unique(schedule["block"][self.rows(schedule)]))

    def test(self, schedule: Table) -> PValue:
        """Its p-value in the worst case, where each block is wholly right or wholly wrong."""
        return self._test(self.blocks(schedule) == np.count_nonzero(self.rows(schedule)))

    def pass_mark(self, schedule: Table, delta: float) -> float:
        """The highest mean of the `losses` that is sure to pass. It is negative if none is."""
        blocks = self.blocks(schedule)
        return allowed_errors(self.test(schedule), blocks, self.alpha, delta) / max(blocks, 1)

    def _test(self, independent: bool) -> PValue:
        return hoeffding if self.by_hoeffding else binomial if independent and self.binary else betting

    def _rows(self, table: Table) -> np.ndarray:
        return self.rows(table) & self.given(table) if self.given else self.rows(table)

    def _p_value(self, losses: np.ndarray, blocks: np.ndarray | None, weights: np.ndarray) -> float:
        if not len(losses):
            return 1.0
        losses = block_means(losses, blocks, weights)
        if (test := self._test(blocks is None)) is betting:
            return betting_p_value(losses, self.alpha)
        return test(losses.sum(), len(losses), self.alpha)


@dataclass(frozen=True)
class Quantile(Promise):
    """At least `share` of the `values` are at most `limit`."""

    share: float = 0.95

    @property
    def alpha(self) -> float:
        return 1 - self.share

    def losses(self, table: Table) -> np.ndarray:
        return self.values(table) > self.limit

    def measure(self, table: Table) -> float:
        values = self.values(table)[self._rows(table)]
        return float(np.quantile(values, self.share, method="inverted_cdf")) if len(values) else 0.0


def order_statistic(needed: np.ndarray, errors: int) -> float:
    """The lowest threshold that leaves at most this many of `needed` above it, or ∞ if no finite one does."""
    rank = len(needed) - 1 - errors
    value = np.partition(needed, rank)[rank] if errors >= 0 else math.inf
    return float(value) if value < math.inf else math.inf


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float((values * weights).sum() / weights.sum()) if len(values) else 0.0


def _blocks(table: Table, rows: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """These rows' blocks, numbered from 0, or None if each stands alone; and their weights."""
    blocks = table["block"][rows]
    alone = np.bincount(blocks).max(initial=0) <= 1
    return None if alone else np.unique(blocks, return_inverse=True)[1], table["weight"][rows]
