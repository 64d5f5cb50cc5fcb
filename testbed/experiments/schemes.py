"""The paper's schemes (section VI-B), and ours beside them. Each turns one calibration's data into thresholds."""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from testbed.calibration.bounds import allowed_errors, hoeffding
from testbed.calibration.replay import certify, cheapest
from testbed.calibration.sequence import Tested, choose_in_sequence
from testbed.candidates import PAPER_GRID
from testbed.experiments.population import Population, Repeat
from testbed.outcomes import ALWAYS_ON, SECURE, Means, Measured, Thresholds

ALWAYS_ON_GRID = PAPER_GRID._replace(wake=np.array([ALWAYS_ON.wake]))
# Plain LTT starts from the highest thresholds, and lowers λs first, then λw, then λd.
LTT_SEQUENCE = [
    Thresholds(*map(float, (sense, wake, decide)))
    for decide, wake, sense in itertools.product((9, 5, 1), (0.3, 0.1), (4, 3, 2, 1, 0))
]


class Goal(NamedTuple):
    """α, δ and γ of (25)."""

    alpha: float
    delta: float
    gamma: float


class Choice(NamedTuple):
    """What a calibration returned, and its candidates' measurements where it tested them in sequence."""

    thresholds: Thresholds
    frames: int
    tested: tuple[Measured, ...] = ()


def in_sequence(repeat: Repeat, candidates: list[Thresholds], goal: Goal) -> Choice:
    """Algorithm 1 as `--method paper` runs it: every sample afresh for each candidate, until one fails."""
    tested: list[Measured] = []

    def send() -> Iterator[Tested]:
        for number, candidate in enumerate(candidates):
            tested.append(repeat.send(candidate, number).measure(repeat.labels, candidate.decide))
            yield Tested(tested[-1].errors, tested[-1].objective(goal.gamma))

    best = choose_in_sequence(send(), allowed_errors(hoeffding, repeat.samples, goal.alpha, goal.delta))
    return Choice(SECURE if best is None else candidates[best], repeat.samples * len(tested), tuple(tested))


def by_replay(repeat: Repeat, settings: list[Thresholds], goal: Goal) -> Choice:
    """As `--method replay` runs it: one pass, and a binomial test for each setting's λd."""
    trials = [repeat.send(setting, 0).trial(repeat.labels, goal.gamma) for setting in settings]
    levels = certify(trials, goal.alpha, goal.delta)
    best = cheapest(trials, levels, fallback=goal.gamma * repeat.population.classes)
    return Choice(SECURE if best is None else settings[best]._replace(decide=levels[best]), repeat.samples)


def split_conformal(repeat: Repeat, settings: list[Thresholds], goal: Goal) -> Choice:
    """λd is the ⌈(n + 1)(1 - α)⌉-th smallest score of the true class, under the one setting given.

    That bounds the loss on average over calibrations, not with probability 1 - δ.
    """
    (setting,) = settings
    rank = math.ceil((repeat.samples + 1) * (1 - Fraction(str(goal.alpha))))
    # Not through `Outcomes.trial`: its tie margin is above a confident answer's whole score.
    scores = np.sort(repeat.send(setting, 0).scores[np.arange(repeat.samples), repeat.labels])
    level = float(scores[rank - 1]) if rank <= repeat.samples else math.inf
    return Choice(setting._replace(decide=level), repeat.samples)


def top_two(population: Population) -> Means:
    """The conventional system: always on, it answers the two classes with the most spikes, ties to the lowest."""
    outcomes = population.outcomes(ALWAYS_ON)
    answers = np.argsort(outcomes.scores, axis=1, kind="stable")[:, :2]
    missed = (answers != population.labels[:, None]).all(axis=1)
    return Means(float(missed.mean()), float(outcomes.energy.mean()), answers.shape[1])
