"""A deployed link under watch: an endless stream of labelled frames, and what is remembered of it."""

import itertools
from collections import deque
from collections.abc import Generator

import numpy as np

from testbed.batches import Stream, batch_size, generator
from testbed.calibration.blocks import block_means
from testbed.calibration.drift import DriftAlarm, online_conformal
from testbed.data.dataset import BLOCK, Dataset
from testbed.data.selection import Pool
from testbed.kernels import threaded_map
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.schedule import schedule
from testbed.table import Means, Table
from testbed.thresholds import Thresholds

RECENT_FRAMES = 2_000
WATCHED = "loss", "energy", "set_size"


def stream_frames(
    pipeline: Pipeline,
    path: RadioPath,
    data: Dataset,
    pool: Pool,
    thresholds: Thresholds,
    seed: int,
    first: int,
    end: int | None,
) -> Generator[Table, None, None]:
    """A table for each batch, from frame `first` up to `end`, or for ever.

    Samples are drawn from `pool` with replacement. That makes the frames independent, as the alarm
    assumes, and their risk the pool's own. Recordings are drawn evenly, however many clips they have,
    since that is the risk which was certified.
    """
    size = batch_size(pipeline.link.model, pipeline.link.settings, data)
    _, recordings, clips = np.unique(pool.hashes[:, BLOCK], return_inverse=True, return_counts=True)
    chances = None if clips.max() == 1 else 1 / (len(clips) * clips[recordings])

    def send(frame: int) -> Table:
        rng = generator(seed, Stream.MONITOR, frame)
        batch = rng.choice(pool.indices, size if end is None else min(size, end - frame), p=chances)
        rows = schedule(data.labels[batch], fewest_bursts=1 if path.radio.physical else None)
        return pipeline.live(data, batch, rows, thresholds, path, rng)

    yield from threaded_map(send, itertools.count(first, size) if end is None else range(first, end, size))


class Watch:
    """Running averages, the drift alarm and, with `adapt`, a moving λd, in constant memory.

    The alarm always judges the certified λd: an adapted one would hide the drift that it follows.
    first_alarm: how many frames had been seen at the first alarm.
    """

    def __init__(self, decide: float, alpha: float, delta: float, adapt: bool) -> None:
        self._certified, self._alpha, self._adapt = decide, alpha, adapt
        self._totals = np.zeros(len(WATCHED))
        self._recent: deque[list[float]] = deque(maxlen=RECENT_FRAMES)
        self.alarm, self.decide = DriftAlarm(alpha, delta), decide
        self.frames = self.lost = self.alarms = self.certified_errors = 0
        self.first_alarm: int | None = None

    def observe(self, table: Table) -> None:
        """Take the next frames. Each is answered with a λd that only earlier frames have moved."""
        errors = table.at(self._certified)["loss"]
        _, blocks, sizes = np.unique(table["block"], return_inverse=True, return_counts=True)
        raised = np.cumsum(sizes)[self.alarm.observe(block_means(errors, blocks, table["weight"]))]
        if len(raised) and self.first_alarm is None:
            self.first_alarm = self.frames + int(raised[0])

        levels = np.full(len(table) + 1, self.decide)
        if self._adapt:
            levels = online_conformal(table["needed"], self.decide, self._alpha)
        answered = table.at(levels[:-1])
        frames = np.column_stack([answered[name] for name in WATCHED])
        self._totals += frames.sum(axis=0)
        self._recent.extend(frames.tolist())

        self.decide = float(levels[-1])
        self.frames += len(table)
        self.lost += int(table["lost"].sum())
        self.alarms += len(raised)
        self.certified_errors += int(errors.sum())

    @property
    def overall(self) -> Means:
        return Means(**dict(zip(WATCHED, self._totals / self.frames, strict=True)))

    @property
    def recent(self) -> Means:
        """Over the last `RECENT_FRAMES` frames."""
        return Means(**dict(zip(WATCHED, np.mean(self._recent, axis=0), strict=True)))
