"""The ways to test the twin's candidates on air. The bench, the experiments and the public API all run these.

A procedure asks for a round of transmissions and is told their tables. It never learns where they came from,
so resuming is telling it the stored ones.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from testbed.calibration.promises import Promise
from testbed.settings import Settings
from testbed.table import Means, Table
from testbed.thresholds import DECIDE, TIE_MARGIN, Thresholds, short_decimal

# `send(round, settings)` sends the planned frames once, and gives a table for each setting.
Send = Callable[[int, Sequence[Thresholds]], Sequence[Table]]


@dataclass(frozen=True)
class Goal:
    """Problem (25): keep all `promises` with probability 1 - δ, at the least energy + γ · set size.

    classes: where given, thresholds whose answers say little are never chosen.
    idle_frames: frames of silence to each event.
    """

    promises: tuple[Promise, ...]
    delta: float
    gamma: float
    classes: int | None = None
    idle_frames: float = 0.0

    @property
    def tested(self) -> list[Promise]:
        return [promise for promise in self.promises if promise.samples_needed is None]


def is_informative(loss, set_size, classes: int):  # type: ignore[no-untyped-def]
    """Whether a wrong class is in the answer at most half as often as the true one. Of numbers or of arrays.

    A receiver that hears nothing can keep any promise by naming nearly every class.
    """
    return set_size - (1 - loss) <= (1 - loss) * (classes - 1) / 2


def informs_at_every_level(table: Table, classes: int) -> bool:
    """Or a margin could be certified at which nothing is heard."""
    levels = (table["signal"] & (table["level_db"] == level) for level in np.unique(table["level_db"]))
    return all(
        is_informative(table.mean("loss", own), table.mean("set_size", own), classes) for own in levels
    )


class Verdict(Settings):
    """One candidate on air. It is `measured` at the nominal level, and `informative` only if it is so at all."""

    thresholds: Thresholds
    measured: Means
    passed: bool
    informative: bool = True


@dataclass(frozen=True)
class Procedure(ABC):
    goal: Goal

    @abstractmethod
    def test(self, candidates: Sequence[Thresholds], send: Send) -> Iterator[Verdict]:
        """With probability 1 - δ, all that pass keep every promise."""

    @abstractmethod
    def level(self, promise: Promise, candidates: int) -> float:
        """The p-value that `promise` must reach."""

    @abstractmethod
    def place(self, candidate: int) -> tuple[int, int]:
        """The round in which a candidate is sent, and which of that round's tables is its own."""

    def run(self, candidates: Sequence[Thresholds], send: Send) -> tuple[list[Verdict], int | None]:
        """The verdicts, and the position of the cheapest that may be chosen, if any may."""
        verdicts = list(self.test(candidates, send))
        eligible = [place for place, verdict in enumerate(verdicts) if self.is_eligible(verdict)]
        costs = [verdict.measured.objective(self.goal.gamma) for verdict in verdicts]
        return verdicts, min(eligible, key=costs.__getitem__, default=None)

    def is_eligible(self, verdict: Verdict) -> bool:
        return verdict.passed and verdict.informative

    def _verdict(self, setting: Thresholds, table: Table, passed: bool) -> Verdict:
        return Verdict(
            thresholds=setting | {DECIDE: float(table.decide)},
            measured=table.means(self.goal.idle_frames),
            passed=passed,
            informative=not self.goal.classes or informs_at_every_level(table, self.goal.classes),
        )


@dataclass(frozen=True)
class InSequence(Procedure):
    """The paper's Algorithm 1: every sample afresh for each candidate in turn, until one fails.

    Equation (37) would also admit the candidate that failed, which breaks the guarantee.
    """

    def test(self, candidates: Sequence[Thresholds], send: Send) -> Iterator[Verdict]:
        for number, candidate in enumerate(candidates):
            table = send(number, [candidate])[0].at(candidate[DECIDE])
            passed = all(promise.p_value(table) <= self.goal.delta for promise in self.goal.tested)
            yield self._verdict(candidate, table, passed)
            if not passed:
                return

    def level(self, promise: Promise, candidates: int) -> float:
        return self.goal.delta

    def place(self, candidate: int) -> tuple[int, int]:
        return candidate, 0


@dataclass(frozen=True)
class Replay(Procedure):
    """Capture once, replay many: each candidate's λd is the lowest at which every promise passes.

    δ is split over the candidates, and not over the promises: a wrong verdict needs the test of a broken
    promise to pass, whichever that is.

    grid: values of λd. A promise to which λd may do anything is tested only on these, with δ split over them too.
        One that λd only raises needs no grid: if it passes where it is broken, it passes at the lowest such λd too.
        Where there is a grid, it shares that one's half of δ.
    margin: how far λd is put above the score that sets it.
    digits: where given, λd is rounded up to a short decimal that gives the same answers.
    """

    grid: Sequence[float] = ()
    margin: float = TIE_MARGIN
    digits: int | None = None

    def test(self, candidates: Sequence[Thresholds], send: Send) -> Iterator[Verdict]:
        for setting, table in zip(candidates, send(0, candidates), strict=True):
            yield self._judge(setting, table, len(candidates))

    def level(self, promise: Promise, candidates: int) -> float:
        if all(own.holds_above for own in self.goal.tested):
            return self.goal.delta / candidates
        # A λd can then be too low for one promise or too high for another, and each way gets half.
        gridded = not promise.holds_above and self._is_on_grid()
        return self.goal.delta / candidates / 2 / (len(self.grid) if gridded else 1)

    def place(self, candidate: int) -> tuple[int, int]:
        return 0, candidate

    def is_eligible(self, verdict: Verdict) -> bool:
        """Nor may it cost as much as never waking and answering every class."""
        gamma, classes = self.goal.gamma, self.goal.classes
        return super().is_eligible(verdict) and (
            not classes or verdict.measured.objective(gamma) < gamma * classes
        )

    def _judge(self, setting: Thresholds, table: Table, candidates: int, floor: float = -math.inf) -> Verdict:
        levels = [(promise, self.level(promise, candidates)) for promise in self.goal.tested]
        lowest = max(floor, *(own.lowest_decide(table, x) for own, x in levels if own.decide == "lowers"))
        tables = [table.at(decide) for decide in self._worth_trying(lowest + self.margin, table)]
        others = [(own, level) for own, level in levels if own.decide != "lowers"]
        kept = next((at for at in tables if all(own.p_value(at) <= level for own, level in others)), None)
        return self._verdict(setting, kept or (tables or [table.at(math.inf)])[0], passed=kept is not None)

    def _is_on_grid(self) -> bool:
        return any(promise.decide == "anything" for promise in self.goal.tested)

    def _worth_trying(self, lowest: float, table: Table) -> list[float]:
        if self._is_on_grid():
            return [decide for decide in self.grid if decide >= lowest - self.margin]
        if not np.isfinite(lowest):
            return []
        return [short_decimal(lowest, table["scores"], self.digits) if self.digits else lowest]


@dataclass(frozen=True)
class ReplayInOrder(Replay):
    """One fixed-sequence test through all candidates, so that δ need not be split over them.

    A candidate's own λd is its floor. The test runs down from ∞ to there, and goes on to the next candidate only if
    the floor passes. No wrong verdict comes before the first candidate whose floor breaks a promise, and one there
    or after it needs a single test to pass wrongly. That does not hold for a promise that a higher λd can break,
    so its share of δ is still split.
    """

    def test(self, candidates: Sequence[Thresholds], send: Send) -> Iterator[Verdict]:
        in_sequence = [own for own in self.goal.tested if own.holds_above]
        tables = send(0, [setting.undecided() for setting in candidates])
        for setting, table in zip(candidates, tables, strict=True):
            yield self._judge(setting, table, len(candidates), setting[DECIDE])
            if any(own.p_value(table.at(setting[DECIDE])) > self.level(own, 1) for own in in_sequence):
                return

    def level(self, promise: Promise, candidates: int) -> float:
        return super().level(promise, 1 if promise.holds_above else candidates)
