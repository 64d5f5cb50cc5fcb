"""From the decoder's spikes to scores: (19), and the early stop."""

import math

import numpy as np

from testbed.kernels import inner_kernel, kernel
from testbed.parts import Score, StopRule
from testbed.thresholds import Threshold


class Lead(StopRule):
    """Stop once the leading class is λe spikes ahead. Its state is the counts so far."""

    def thresholds(self) -> list[Threshold]:
        grid = (1, 2, 3, 4, 5, 6, 8, 11, 15, math.inf) if self.link.stop_early else (math.inf,)
        meaning = "the receiver switches off once a class leads by this many spikes"
        return [Threshold("stop", grid, meaning, "λe", coarse=(math.inf,))]

    def measure(self, spikes: np.ndarray, state: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        counts = np.zeros(spikes.shape[::2], np.float32) if state is None else state.copy()
        return _leads(np.ascontiguousarray(spikes), counts), counts


class LogLoss(Score):
    """s = -ln softmax(counts). Without a spike, every score is ln C."""

    def scores(self, counts: np.ndarray, steps: np.ndarray, **_: float) -> np.ndarray:
        return log_loss(counts)

    def decide(self) -> Threshold:
        return super().decide()._replace(meaning="a class is in the answer up to this log-loss")


@kernel
def log_loss(counts: np.ndarray) -> np.ndarray:
    """float64 [frame, class], from float32 `counts` of that shape."""
    scores = np.empty(counts.shape)
    for row in range(len(counts)):
        top, total = -math.inf, 0.0
        for count in counts[row]:
            top = count if count > top else top
        for count in counts[row]:
            total += math.exp(count - top)
        spread = math.log(total)
        for label in range(counts.shape[1]):
            scores[row, label] = (top - counts[row, label]) + spread
    return scores


def sum_steps(spikes: np.ndarray, frames: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Equation (19): float32 [reading, class], from `spikes` [frame, step, class].

    A reading adds up the first `steps` of one of the `frames`. Both are [reading], sorted by frame and then by steps.
    """
    counts = np.zeros((len(frames), spikes.shape[2]), np.float32)
    _sum_steps(np.ascontiguousarray(spikes), frames, steps, counts)
    return counts


@inner_kernel
def _sum_steps(spikes: np.ndarray, frames: np.ndarray, steps: np.ndarray, counts: np.ndarray) -> None:
    for reading in range(len(frames)):
        frame, first = frames[reading], 0
        if reading and frame == frames[reading - 1]:
            first = steps[reading - 1]
            for label in range(counts.shape[1]):
                counts[reading, label] = counts[reading - 1, label]
        for step in range(first, steps[reading]):
            for label in range(counts.shape[1]):
                counts[reading, label] += spikes[frame, step, label]


@kernel
def _leads(spikes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    leads = np.empty(spikes.shape[:2], np.float32)
    for frame, step in np.ndindex(leads.shape):
        first = second = np.float32(-np.inf)
        for label in range(spikes.shape[2]):
            counts[frame, label] += spikes[frame, step, label]
            second = max(second, min(first, counts[frame, label]))
            first = max(first, counts[frame, label])
        leads[frame, step] = first - second
    return leads
