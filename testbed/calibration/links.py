"""Both methods for any link, given a function for its twin and a function that goes on air."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from testbed.calibration.bounds import allowed_errors, binomial, require_samples
from testbed.calibration.pareto import NEAR_ALPHA, pareto_front, shortlist
from testbed.calibration.procedures import Goal, InSequence, Procedure, Replay, Send
from testbed.calibration.promises import Promise, order_statistic
from testbed.errors import InputError
from testbed.schedule import schedule
from testbed.table import Means, Table
from testbed.thresholds import DECIDE, Thresholds

Setting = TypeVar("Setting")


class Trial(NamedTuple):
    """What samples showed under one setting.

    needed: float [sample], the lowest threshold at which each sample is no error; NaN or ∞ if there is none.
    cost: the mean cost of this setting at a threshold.
    blocks: [sample], equal for samples that depend on each other. The risk is then a mean over blocks.
    """

    needed: np.ndarray
    cost: Callable[[float], float]
    blocks: np.ndarray | None = None


@dataclass(frozen=True)
class Certified(Generic[Setting]):
    """A setting whose risk is at most α, with probability 1 - δ. `loss` and `cost` were measured on air."""

    setting: Setting
    threshold: float | None
    loss: float
    cost: float


def calibrate_by_replay(
    settings: Sequence[Setting],
    twin: Callable[[Setting], Trial],
    on_air: Callable[[list[Setting], int], Sequence[Trial]],
    *,
    samples: int,
    alpha: float,
    delta: float,
    keep: int = 8,
) -> Certified[Setting] | None:
    """Choose a setting, and a threshold for it, from one round on air. None if nothing can be certified.

    `twin(setting)` simulates a `Trial`. `on_air(shortlist, samples)` is called once, with the twin's
    `keep` best settings, and returns a `Trial` of `samples` independent samples for each. The
    settings may share their samples.
    """
    keep = min(keep, len(settings))
    if keep < 1:
        raise InputError("Give at least one setting, and keep at least one.")
    require_samples(binomial, samples, alpha, delta, keep)
    level = allowed_errors(binomial, samples, alpha, delta / keep) / samples
    simulated = [twin(setting) for setting in settings]

    def cost(trial: Trial, near: float) -> float:
        threshold = order_statistic(trial.needed, int(min(level * near, alpha) * len(trial.needed)))
        return trial.cost(threshold) if threshold < math.inf else math.inf

    nearness = itertools.islice(itertools.cycle(NEAR_ALPHA), keep)
    rankings = (np.array([cost(trial, near) for trial in simulated]) for near in nearness)
    chosen = [settings[index] for index in shortlist(rankings)]

    def send(_: int, __: Sequence[Thresholds]) -> list[Table]:
        trials = on_air(chosen, samples)
        if [np.shape(trial.needed) for trial in trials] != [(samples,)] * keep:
            raise InputError(
                f"on_air must return {keep} trials of {samples} samples. Give a lost sample as NaN."
            )
        return list(map(_table, trials))

    return _certified(Replay(_goal(alpha, delta), margin=0), chosen, math.inf, send)


def calibrate_in_sequence(
    settings: Sequence[Setting],
    twin: Callable[[Setting], tuple[float, float]],
    on_air: Callable[[Setting, int], tuple[np.ndarray, float]],
    *,
    samples: int,
    alpha: float,
    delta: float,
) -> Certified[Setting] | None:
    """Choose a setting where nothing can be replayed. None if nothing can be certified.

    `twin(setting)` estimates its loss and cost. `on_air(setting, samples)` sends that many independent
    samples, and returns bool [sample], true for an error, and the mean cost. It is called along the
    twin's Pareto front until a setting fails the exact binomial test.
    """
    require_samples(binomial, samples, alpha, delta)
    loss, cost = np.array([twin(setting) for setting in settings], float).reshape(-1, 2).T
    front = [settings[index] for index in pareto_front(loss, cost)]

    def send(number: int, _: Sequence[Thresholds]) -> list[Table]:
        errors, cost = on_air(front[number], samples)
        if np.shape(errors) != (samples,) or not np.isin(errors, (0, 1)).all():
            raise InputError(f"on_air must return {samples} booleans. Give a lost sample as an error.")
        return [_table(Trial(np.asarray(errors, float), lambda _: float(cost)))]

    return _certified(InSequence(_goal(alpha, delta)), front, 0, send)


def _goal(alpha: float, delta: float) -> Goal:
    return Goal((Promise("loss", "", alpha),), delta, gamma=0)


def _certified(
    procedure: Procedure, settings: Sequence[Setting], decide: float, send: Send
) -> Certified[Setting] | None:
    verdicts, best = procedure.run([Thresholds({DECIDE: decide})] * len(settings), send)
    if best is None:
        return None
    threshold = verdicts[best].thresholds[DECIDE] if isinstance(procedure, Replay) else None
    return Certified(settings[best], threshold, verdicts[best].measured.loss, verdicts[best].measured.energy)


def _table(trial: Trial) -> Table:
    class Priced(Table):
        def means(self, idle_frames: float = 0.0) -> Means:
            cost = trial.cost(float(self.decide)) if self.decide < math.inf else 0
            return Means(loss=self.mean("loss"), energy=cost, set_size=0)

    rows = schedule(np.zeros(len(trial.needed), np.int64), trial.blocks)
    return Priced(rows.columns | {"needed": np.asarray(trial.needed, float)[rows["sample"]]})
