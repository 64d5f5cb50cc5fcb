"""Safe Bayesian optimisation of one setting (Zhang, Park and Simeone, arXiv:2306.17815).

Gaussian processes model the constraint and the cost, and a value is tried only if its constraint looks safe by
β standard deviations. β follows the unsafe trials so far, which bounds their number however wrong the model is.
Every function reads the whole history, so resuming is giving it the stored one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri

Seek = Literal["lowest", "highest", "objective"]
# `surrogate(tried, observed, places)` gives a mean and a standard deviation, each [place]. Places run from 0 to 1.
Surrogate = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

LENGTH_SCALE = 0.2  # Of the range. It sets the stride into values that have not been tried.
NOISE = 0.2  # Of a trial's log strain, which rests on some 25 errors.
CLIP = 4  # A strain this many times above or below 1 says no more about where the edge is.
UNTRIED = 0.5  # The log strain that is expected far from any trial: unsafe.
OPTIMISM = 2  # Standard deviations by which a cost may be below its mean, when looking for the next trial.
CHOICE_CAUTION = 1  # β for the value that is certified.


class Observation(NamedTuple):
    """One trial, at the value number `place`. It is unsafe if its `strain` is above 1, and then needs no `cost`."""

    place: int
    strain: float
    cost: float | None = None

    @property
    def safe(self) -> bool:
        return self.strain <= 1


def gaussian_process(
    tried: np.ndarray, observed: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A `Surrogate` with a prior of mean 0 and variance 1. Its kernel is fixed: a few trials could not fit one."""
    from sklearn.gaussian_process import GaussianProcessRegressor  # Slow to import.
    from sklearn.gaussian_process.kernels import Matern

    process = GaussianProcessRegressor(Matern(LENGTH_SCALE, nu=1.5), alpha=NOISE**2, optimizer=None)
    return process.fit(tried[:, None], observed).predict(places[:, None], return_std=True)


def caution(unsafe: int, done: int, trials: int, allowed: int) -> float:
    """β after `done` of the `trials`, of which so many were `unsafe`. It is ∞ once `allowed` were.

    The online conformal update is Δ ← Δ + η (error − a) from Δ = 0, so Δ = η (unsafe − a · done). With
    a = allowed / (4 trials) and 1/η = allowed − a · trials, Δ < 1 needs unsafe < allowed − a (trials − done).
    """
    if not allowed:
        return math.inf
    rate = Fraction(allowed, 4 * trials)  # Exact, since the bound is tight.
    excess = (unsafe - rate * done) / (allowed - rate * trials)
    return math.inf if excess >= 1 else float(ndtri((1 + max(float(excess), 0)) / 2))


def _outcomes(trials: int, allowed: int) -> int:
    """How many places of an edge so many trials can tell apart, if at most `allowed` are unsafe."""
    return sum(math.comb(trials, unsafe) for unsafe in range(allowed + 1))


@dataclass(frozen=True)
class Search:
    """Among rising `values`, from the one at `start`. At most `allowed` of the `trials` at other values are unsafe."""

    values: Sequence[float]
    start: int
    seek: Seek
    trials: int
    allowed: int
    surrogate: Surrogate = gaussian_process

    def next_place(self, history: Sequence[Observation]) -> int | None:
        """The value to try now, or None if the search is over."""
        if len(history) >= self.trials or self.start_failed(history):
            return None
        beta = caution(sum(not own.safe for own in history), len(history), self.trials, self.allowed)
        if not history or beta == math.inf:
            return self.start
        among = self._looks_safe(history, beta) & self._within_stride(history)
        return self._cheapest(among, self._costs(history, OPTIMISM))

    def start_failed(self, history: Sequence[Observation]) -> bool:
        """Whether the start was unsafe. There is then nothing to fall back on."""
        return any(own.place == self.start and not own.safe for own in history)

    def choice(self, history: Sequence[Observation]) -> int | None:
        """The best value that looks safe and lies no further out than a safe trial, or None if the start failed."""
        if not history or self.start_failed(history):
            return None
        places, safe = np.arange(len(self.values)), [own.place for own in history if own.safe]
        among = self._looks_safe(history, CHOICE_CAUTION) & (min(safe) <= places) & (places <= max(safe))
        return self._cheapest(among, self._costs(history, -CHOICE_CAUTION))

    def _cheapest(self, among: np.ndarray, costs: np.ndarray) -> int:
        places = np.union1d(np.flatnonzero(among), [self.start])
        return int(places[np.argmin(costs[places])])

    def _looks_safe(self, history: Sequence[Observation], beta: float) -> np.ndarray:
        """bool [value]."""
        strains = np.log(np.clip([own.strain for own in history], 1 / CLIP, CLIP))
        mean, spread = self._predict(history, strains - UNTRIED)
        return UNTRIED + mean + beta * spread <= 0

    def _within_stride(self, history: Sequence[Observation]) -> np.ndarray:
        """bool [value]: near enough to the furthest safe trial that those left could still find the edge.

        The values in doubt are split as the two outcomes' later trials can tell them apart.
        """
        if self.seek == "objective":
            return np.ones(len(self.values), bool)
        ranks = np.arange(len(self.values)) * (1 if self.seek == "highest" else -1)
        safe = max(ranks[own.place] for own in history if own.safe)
        unsafe = [ranks[own.place] for own in history if not own.safe]
        doubted = min((rank for rank in unsafe if rank > safe), default=ranks.max() + 1) - safe
        trials, allowed = self.trials - len(history), self.allowed - len(unsafe)
        share = _outcomes(trials - 1, allowed - 1) / _outcomes(trials, allowed)
        return ranks <= safe + max(round(doubted * share), 1)

    def _costs(self, history: Sequence[Observation], optimism: float) -> np.ndarray:
        """[value], in any unit. Only the objective has to be learned."""
        if self.seek != "objective":
            return np.array(self.values) * (1 if self.seek == "lowest" else -1)
        safe = [own for own in history if own.safe]
        costs = np.array([own.cost for own in safe])
        mean, spread = self._predict(safe, (costs - costs.mean()) / (costs.std() or 1))
        return mean - optimism * spread

    def _predict(self, history: Sequence[Observation], observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = (np.array(self.values) - self.values[0]) / np.ptp(self.values)
        return self.surrogate(places[[own.place for own in history]], observed, places)
