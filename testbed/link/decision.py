"""From the decoder's spikes to a prediction set: (19), (20) and the early stop."""

import numpy as np

from testbed.kernels import kernel


def log_loss(counts: np.ndarray) -> np.ndarray:
    """Scores s = -ln softmax(counts), float64 [..., class]. Without a spike, every score is ln C."""
    return _log_loss(counts.reshape(-1, counts.shape[-1])).reshape(counts.shape)


def prediction_sets(scores: np.ndarray, decide: float | np.ndarray) -> np.ndarray:
    """Equation (20): bool [..., class]. A lost frame's scores are NaN, so its set is empty at any λd."""
    return scores <= decide


@kernel
def count_spikes(spikes: np.ndarray, lengths: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equation (19), ended for each ascending λe once the leading class is that many spikes ahead.

    spikes: bool [frame, step, class], of which `lengths` [frame] steps lie before the frame's end.
    Returns the counts, int16 [λe, frame, class], and the steps that they took, int64 [λe, frame].
    """
    frames, _, classes = spikes.shape
    counts, used = np.empty((len(stops), frames, classes), np.int16), np.empty((len(stops), frames), np.int64)
    running = np.empty(classes, np.int16)
    for frame in range(frames):
        running[:] = 0
        step = lead = 0
        for row, stop in enumerate(stops):
            while lead < stop and step < lengths[frame]:
                first = second = 0
                for label in range(classes):
                    running[label] += spikes[frame, step, label]
                    second = max(second, min(first, running[label]))
                    first = max(first, running[label])
                step, lead = step + 1, first - second
            for label in range(classes):
                counts[row, frame, label] = running[label]
            used[row, frame] = step
    return counts, used


@kernel
def _log_loss(counts: np.ndarray) -> np.ndarray:
    scores = np.empty(counts.shape)
    weights = np.exp(-np.arange(64.0))
    for row in range(len(counts)):
        top, total = counts[row].max(), 0.0
        for count in counts[row]:
            total += weights[min(top - count, 63)]
        spread = np.log(total)
        for label in range(counts.shape[1]):
            scores[row, label] = (top - counts[row, label]) + spread
    return scores
