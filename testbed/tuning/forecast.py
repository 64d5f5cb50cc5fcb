"""What the test of a whole calibration would make of a link, judged from a trial's few frames."""

import bisect
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from testbed.calibration.procedures import Replay, ReplayInOrder, Verdict, informs_at_every_level
from testbed.calibration.promises import Promise
from testbed.table import Means, Table
from testbed.thresholds import Thresholds

FORGIVEN = 1.5  # Errors. One alone never fails a trial, which is too small to test a rare event.


class Forecast(NamedTuple):
    """strain: the `tightest` promise's share of errors, over the share that would pass. Above 1 it would fail.

    If no λd could be certified whatever the errors, it is ∞, and `tightest` is a sentence that says why.
    measured: the averages of the thresholds that would be certified, if any would.
    """

    strain: float
    tightest: str
    measured: Means | None = None


def forecast(procedure: Replay, planned: Table, tables: Sequence[Table]) -> Forecast:
    """For the schedule `planned`, from a trial's table for each candidate."""
    judged = [_Candidate(procedure, planned, table, len(tables)).judge() for table in tables]
    passed = [own.measured for own in judged if own.measured]
    cheapest = min(passed, key=lambda means: means.objective(procedure.goal.gamma), default=None)
    # A test in order that fails its first candidate tries no other.
    deciding = judged[:1] if isinstance(procedure, ReplayInOrder) else judged
    return min(deciding, key=lambda own: own.strain)._replace(measured=cheapest)


class _Candidate:
    def __init__(self, procedure: Replay, planned: Table, table: Table, candidates: int) -> None:
        self._procedure, self._table = procedure, table
        tested = [own for own in procedure.goal.tested if own.rows(table).any()]
        alike = Counter(own.name for own in tested)
        self._marks = {
            own: _mark(own, planned, table, procedure.level(own, candidates), alike[own.name])
            for own in tested
            if own.binary
        }
        self._means = {
            own: (np.count_nonzero(own.rows(planned)), -math.log(procedure.level(own, candidates)))
            for own in tested
            if not own.binary
        }

    def judge(self) -> Forecast:
        """Errors fall as λd rises, so the strain is read at the highest λd whose answers may still be certified."""
        decides = self._procedure.grid
        usable = decides[: bisect.bisect_left(decides, True, key=lambda x: bool(self._ruled_out(x)))]
        if not usable:
            return Forecast(math.inf, self._ruled_out(decides[0]))
        strain, tightest = self._strain(usable[-1])
        if strain > 1:
            return Forecast(strain, tightest)
        lowest = bisect.bisect_left(usable, True, hi=len(usable) - 1, key=lambda x: self._strain(x)[0] <= 1)
        return Forecast(
            strain, tightest, self._table.at(usable[lowest]).means(self._procedure.goal.idle_frames)
        )

    def _strain(self, decide: float) -> tuple[float, str]:
        table = self._table.at(decide)
        marks = (item for item in self._marks.items() if item[0].decide != "raises")
        return max((_errors(promise, table) / errors, promise.name) for promise, errors in marks)

    def _ruled_out(self, decide: float) -> str:
        """What forbids this λd whatever the errors, or nothing."""
        table = self._table.at(decide)
        for promise, (rows, evidence) in self._means.items():
            losses = promise.losses(table)[promise.rows(table)]
            margin = losses.std() * math.sqrt(2 * evidence / rows) + evidence / rows  # Bernstein's.
            if losses.mean() + margin > promise.alpha:
                return f"No answers kept the promise {promise.name}."
        for promise, errors in self._marks.items():
            if promise.decide == "raises" and _errors(promise, table) > errors:
                return f"No answers kept the promise {promise.name}."
        classes = self._procedure.goal.classes
        informative = not classes or informs_at_every_level(table, classes)
        verdict = Verdict(
            thresholds=Thresholds(), measured=table.means(), passed=True, informative=informative
        )
        return "" if self._procedure.is_eligible(verdict) else "No answers were informative."


def _errors(promise: Promise, table: Table) -> float:
    return float(promise.losses(table)[promise.rows(table)].sum())


def _mark(promise: Promise, planned: Table, table: Table, level: float, alike: int) -> float:
    """The most errors among the trial's rows that suggest a pass.

    The worst of several promises that are `alike`, such as each class's, reads higher on fewer frames by chance
    alone. The mark is raised by as much as it is expected to.
    """
    mark = max(promise.pass_mark(planned, level), 0)
    few, many = (np.count_nonzero(promise.rows(own)) for own in (table, planned))
    worst = ndtri((alike - 0.375) / (alike + 0.25))  # Blom's estimate of the largest of so many normals.
    mark += worst * math.sqrt(mark * (1 - mark)) * max(few**-0.5 - many**-0.5, 0)
    return max(float(mark) * few, FORGIVEN)
