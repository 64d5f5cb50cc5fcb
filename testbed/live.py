"""Planned frames through a link whose thresholds are set."""

import numpy as np

from testbed.batches import Stream, Track, batch_size, generator, map_batches, untracked
from testbed.data.dataset import Dataset
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.schedule import schedule
from testbed.table import Table
from testbed.thresholds import Thresholds


def send_live(
    pipeline: Pipeline,
    path: RadioPath,
    data: Dataset,
    indices: np.ndarray,
    thresholds: Thresholds,
    seed: int,
    track: Track = untracked,
    rows: Table | None = None,
) -> Table:
    """Send a schedule's `rows`, or each of `indices` once. Fading and noise are not those that calibration drew."""
    planned = schedule(data.labels[indices]) if rows is None else rows

    def send(number: int, batch: np.ndarray) -> Table:
        rng = generator(seed, Stream.EVALUATION, number)
        return pipeline.live(data, indices, planned.rows(batch), thresholds, path, rng)

    size = batch_size(pipeline.link.model, pipeline.link.settings, data)
    return Table.join(map_batches(send, np.arange(len(planned)), size, track, "On air")).at(
        thresholds["decide"]
    )
