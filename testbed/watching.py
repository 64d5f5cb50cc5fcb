"""A deployed link under watch: an endless stream of labelled frames, and what is remembered of it."""

import itertools
from collections import deque
from collections.abc import Generator

import numpy as np

from testbed.batches import Stream, batch_size, generator
from testbed.calibration.blocks import block_numbers
from testbed.calibration.drift import ALARM_LEVEL, online_conformal, shiryaev_roberts
from testbed.data.dataset import BLOCK, Dataset
from testbed.data.selection import Pool
from testbed.kernels import threaded_map
from testbed.link.decision import prediction_sets
from testbed.outcomes import Means, Outcomes, Thresholds
from testbed.pipeline import Pipeline
from testbed.protocols import Radio

RECENT_FRAMES = 2_000


def stream_frames(
    pipeline: Pipeline,
    radio: Radio,
    data: Dataset,
    pool: Pool,
    thresholds: Thresholds,
    seed: int,
    first: int,
    end: int | None,
) -> Generator[tuple[Outcomes, np.ndarray], None, None]:
    """Batches of outcomes and their labels, from frame `first` up to `end`, or for ever.

    Samples are drawn from `pool` with replacement. That makes the frames independent, as the alarm
    assumes, and their risk the pool's own. Recordings are drawn evenly, however many clips they have,
    since that is the risk which was certified.
    """
    size = batch_size(pipeline.model.shape, pipeline.link)
    blocks = block_numbers(pool.hashes[:, BLOCK])
    chances = None if blocks is None else 1 / (pool.blocks * np.bincount(blocks)[blocks])

    def send(frame: int) -> tuple[Outcomes, np.ndarray]:
        rng = generator(seed, Stream.MONITOR, frame)
        batch = rng.choice(pool.indices, size if end is None else min(size, end - frame), p=chances)
        return pipeline.live(data.read(batch), thresholds, radio, rng), data.labels[batch]

    yield from threaded_map(send, itertools.count(first, size) if end is None else range(first, end, size))


class Watch:
    """Running averages, the drift alarm and, with `adapt`, a moving λd, in constant memory.

    The alarm always judges the certified λd: an adapted one would hide the drift that it follows.
    first_alarm: how many frames had been seen at the first alarm.
    """

    def __init__(self, decide: float, alpha: float, adapt: bool) -> None:
        self._certified, self._alpha, self._adapt = decide, alpha, adapt
        self._sums: np.ndarray | None = None
        self._totals = np.zeros(len(Means._fields), np.int64)
        self._recent: deque[list[int]] = deque(maxlen=RECENT_FRAMES)
        self.decide, self.evidence = decide, 0.0
        self.frames = self.lost = self.alarms = self.certified_errors = 0
        self.first_alarm: int | None = None

    def observe(self, outcomes: Outcomes, labels: np.ndarray) -> None:
        """Take the next frames. Each is answered with a λd that only earlier frames have moved."""
        needed = outcomes.scores[np.arange(len(labels)), labels]
        errors = ~prediction_sets(needed, self._certified)
        evidence, self._sums = shiryaev_roberts(errors, self._alpha, self._sums)
        alarms = np.flatnonzero(evidence >= ALARM_LEVEL)
        if len(alarms) and self.first_alarm is None:
            self.first_alarm = self.frames + int(alarms[0]) + 1

        levels = np.full(len(labels) + 1, self.decide)
        if self._adapt:
            levels = online_conformal(needed, self.decide, self._alpha)
        sets = prediction_sets(outcomes.scores, levels[:-1, None])
        frames = np.column_stack([~sets[np.arange(len(labels)), labels], outcomes.energy, sets.sum(axis=1)])
        self._totals += frames.sum(axis=0)
        self._recent.extend(frames.tolist())

        self.decide, self.evidence = float(levels[-1]), float(evidence[-1])
        self.frames += len(labels)
        self.lost += int(outcomes.lost.sum())
        self.alarms += len(alarms)
        self.certified_errors += int(errors.sum())

    @property
    def overall(self) -> Means:
        return Means(*(self._totals / self.frames).tolist())

    @property
    def recent(self) -> Means:
        """Over the last `RECENT_FRAMES` frames."""
        return Means(*np.mean(self._recent, axis=0).tolist())
