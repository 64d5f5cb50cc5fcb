"""The paper's benchmarks (section VI-B), which our own procedures are compared with."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from testbed.calibration.procedures import Replay, Send, Verdict
from testbed.table import Means, Table
from testbed.thresholds import Thresholds

# Plain LTT starts from the highest thresholds, and lowers λs first, then λw, then λd.
LTT_SEQUENCE = [
    Thresholds(sense=sense, wake=wake, decide=decide, stop=math.inf)
    for decide, wake, sense in itertools.product((9, 5, 1), (0.3, 0.1), (4, 3, 2, 1, 0))
]


@dataclass(frozen=True)
class SplitConformal(Replay):
    """λd is the ⌈(n + 1)(1 - α)⌉-th smallest score of the true class, under the one setting given.

    That bounds the loss on average over calibrations, not with probability 1 - δ.
    """

    def test(self, candidates: Sequence[Thresholds], send: Send) -> Iterator[Verdict]:
        (setting,), (table,) = candidates, send(0, candidates)
        rank = math.ceil((len(table) + 1) * (1 - Fraction(str(self.goal.promises[0].limit))))
        level = float(np.sort(table["needed"])[rank - 1]) if rank <= len(table) else math.inf
        yield self._verdict(setting, table.at(level), passed=True)


def top_two(table: Table) -> Means:
    """The conventional system: always on, it answers the two classes with the most spikes, ties to the lowest."""
    answers = np.argsort(table["scores"], axis=1, kind="stable")[:, :2]
    missed = (answers != table["label"][:, None]).all(axis=1)
    return Means(loss=missed.mean(), energy=table.mean("energy"), set_size=answers.shape[1])
