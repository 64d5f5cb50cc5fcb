"""What became of each promise, and which candidate came closest when none was certified."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from testbed.calibration.procedures import Procedure, Verdict, informs_at_every_level
from testbed.calibration.promises import Promise
from testbed.settings import Settings
from testbed.table import Table

DECIDES_TRIED = 40


class Outcome(Settings):
    """One promise under one candidate. Of several with one name, such as each class's, it is the worst.

    samples_needed: if the data was too small to test it, how many samples would do.
    nearest: if it failed, the lowest limit that would have passed, if any would.
    """

    name: str
    statement: str
    limit: float
    measured: float | None
    certified: bool
    failed: bool = False
    samples_needed: int | None = None
    nearest: float | None = None


def outcomes(procedure: Procedure, table: Table, candidates: int, certified: bool) -> list[Outcome]:
    """Of all promises. Unless the candidate was `certified`, none is, and those that fail say what would pass."""
    found = []
    for group in by_name(procedure.goal.promises):
        first, level = group[0], procedure.level(group[0], candidates)
        tested = first.samples_needed is None
        failing = [own for own in group if tested and not certified and own.p_value(table) > level]
        limits = [own.nearest(table, level) for own in failing]
        found.append(
            Outcome(
                name=first.name,
                statement=first.statement,
                limit=first.limit,
                measured=max(own.measure(table) for own in group),
                certified=certified and tested,
                failed=bool(failing),
                samples_needed=first.samples_needed,
                nearest=None if None in limits else max(filter(None, limits), default=None),
            )
        )
    return found


def by_name(promises: Sequence[Promise]) -> list[list[Promise]]:
    return [list(group) for _, group in itertools.groupby(promises, key=lambda promise: promise.name)]


def most_informative(table: Table, decide: float, classes: int) -> Table:
    """`table` at `decide`, or at the highest λd below it whose answers still say something."""
    needed = table["needed"][table["signal"] & (table["needed"] <= decide)]
    lower = (
        np.unique(np.quantile(needed, np.linspace(0, 1, DECIDES_TRIED), method="higher"))
        if len(needed)
        else []
    )
    for level in [decide] * math.isfinite(decide) + list(reversed(lower)):
        if informs_at_every_level(own := table.at(float(level)), classes):
            return own
    return table.at(0.0)


def shortfall(procedure: Procedure, table: Table, verdict: Verdict) -> tuple[float, float]:
    """Orders candidates that were not chosen: by how far the worst promise is from its limit, and then by cost."""
    worst = max(own.measure(table) / own.limit for own in procedure.goal.tested)
    return worst, verdict.measured.objective(procedure.goal.gamma)
