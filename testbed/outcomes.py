"""Thresholds, what samples gave under them, and the averages (32) to (34)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from testbed.calibration.blocks import block_means
from testbed.calibration.replay import Trial
from testbed.link.decision import prediction_sets
from testbed.link.gating import WAKE_UPS

# Scores tie often, ln C above all. A certified λd sits this far above its tie, so that another
# machine's logarithm, one bit different, cannot drop all of the tied samples out of their sets.
TIE_MARGIN = 1e-9


class Thresholds(NamedTuple):
    """λs in nats, λw against a unit path, λd as a log-loss, and λe in spikes."""

    sense: float
    wake: float
    decide: float = math.inf
    stop: float = math.inf


SECURE = Thresholds(math.inf, math.inf)  # Never wake, and answer every class.
ALWAYS_ON = Thresholds(-math.inf, -math.inf)  # Both detectors bypassed.


@dataclass(frozen=True)
class Measured:
    """Averages over samples: miscoverage, receiver-on steps, classes in a set, top-1, and wake-up shares.

    Where samples come in blocks, each block is one of the `samples`, and its mean loss is its share of the `errors`.
    """

    samples: int
    errors: float
    energy: float
    set_size: float
    accuracy: float
    wake_ups: dict[str, float]

    @property
    def loss(self) -> float:
        return self.errors / self.samples

    def objective(self, gamma: float) -> float:
        """Equation (24)."""
        return self.energy + gamma * self.set_size


class Means(NamedTuple):
    """Miscoverage, receiver-on steps and classes in a set: (21) to (23)."""

    loss: float
    energy: float
    set_size: float

    @classmethod
    def of(cls, measured: Measured) -> "Means":
        return cls(measured.loss, measured.energy, measured.set_size)


class Outcomes(NamedTuple):
    """What one setting of λs, λw and λe gave.

    scores: float64 [sample, class], NaN for a frame that the radio lost.
    energy: int64 [sample], steps that the main receiver was on (22).
    wake_ups: int8 [sample], indices into `WAKE_UPS`.
    """

    scores: np.ndarray
    energy: np.ndarray
    wake_ups: np.ndarray

    @classmethod
    def join(cls, batches: Iterable["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    @property
    def lost(self) -> np.ndarray:
        """bool [sample]."""
        return np.isnan(self.scores[:, 0])

    def measure(self, labels: np.ndarray, decide: float, blocks: np.ndarray | None = None) -> Measured:
        """The averages at λd = `decide`. Top-1 gives a tie to the lowest class, and a lost frame to none."""
        sets = prediction_sets(self.scores, decide)
        right = (self.scores.argmin(axis=1) == labels) & ~self.lost
        missed = block_means(~sets[np.arange(len(labels)), labels], blocks)
        shares = np.bincount(self.wake_ups, minlength=len(WAKE_UPS)) / len(labels)
        return Measured(
            samples=len(missed),
            errors=missed.sum().item(),
            energy=float(block_means(self.energy, blocks).mean()),
            set_size=_mean_size(sets, blocks),
            accuracy=float(block_means(right, blocks).mean()),
            wake_ups=dict(zip(WAKE_UPS, shares.tolist(), strict=True)),
        )

    def trial(self, labels: np.ndarray, gamma: float, blocks: np.ndarray | None = None) -> Trial:
        """These outcomes as the statistics see them: the λd that each sample needs, and what a λd costs."""
        needed = self.scores[np.arange(len(labels)), labels] + TIE_MARGIN
        energy = float(block_means(self.energy, blocks).mean())

        def objective(decide: float) -> float:
            return energy + gamma * _mean_size(prediction_sets(self.scores, decide), blocks)

        return Trial(needed, objective, blocks)


def _mean_size(sets: np.ndarray, blocks: np.ndarray | None) -> float:
    # Several times faster than `sum` along a short axis.
    return float(block_means(np.einsum("sc->s", sets, dtype=np.int64), blocks).mean())
