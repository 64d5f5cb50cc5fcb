"""Both methods for any link, given a function for its twin and a function that goes on air."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from testbed.calibration.bounds import allowed_errors, binomial, require_samples
from testbed.calibration.pareto import NEAR_ALPHA, pareto_front, shortlist
from testbed.calibration.replay import Trial, certify, cheapest
from testbed.calibration.sequence import Tested, choose_in_sequence
from testbed.errors import InputError

Setting = TypeVar("Setting")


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

    def costs(near: float) -> np.ndarray:
        loss = min(level * near, alpha)
        return np.array([trial.cost_within(int(loss * len(trial.needed))) for trial in simulated])

    rankings = map(costs, itertools.islice(itertools.cycle(NEAR_ALPHA), keep))
    chosen = [settings[index] for index in shortlist(rankings)]

    trials = on_air(chosen, samples)
    if [np.shape(trial.needed) for trial in trials] != [(samples,)] * keep:
        raise InputError(f"on_air must return {keep} trials of {samples} samples. Give a lost sample as NaN.")
    thresholds = certify(trials, alpha, delta)
    if (best := cheapest(trials, thresholds)) is None:
        return None
    loss = 1 - np.mean(np.less_equal(trials[best].needed, thresholds[best]))
    return Certified(chosen[best], thresholds[best], float(loss), trials[best].cost(thresholds[best]))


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
    tested: list[Tested] = []

    def send() -> Iterator[Tested]:
        for setting in front:
            errors, cost = on_air(setting, samples)
            if np.shape(errors) != (samples,) or not np.isin(errors, (0, 1)).all():
                raise InputError(f"on_air must return {samples} booleans. Give a lost sample as an error.")
            tested.append(Tested(np.count_nonzero(errors), float(cost)))
            yield tested[-1]

    best = choose_in_sequence(send(), allowed_errors(binomial, samples, alpha, delta))
    if best is None:
        return None
    return Certified(front[best], None, tested[best].errors / samples, tested[best].cost)
