"""A stream of samples through a link whose thresholds are set."""

import numpy as np

from testbed.batches import Stream, Track, batch_size, generator, map_batches, untracked
from testbed.data.dataset import Dataset
from testbed.outcomes import Outcomes, Thresholds
from testbed.pipeline import Pipeline
from testbed.protocols import Radio


def send_live(
    pipeline: Pipeline,
    radio: Radio,
    data: Dataset,
    indices: np.ndarray,
    thresholds: Thresholds,
    seed: int,
    track: Track = untracked,
) -> Outcomes:
    """Send each of `indices` once. Its fading and noise are not those that calibration drew from `seed`."""

    def send(number: int, batch: np.ndarray) -> Outcomes:
        return pipeline.live(data.read(batch), thresholds, radio, generator(seed, Stream.EVALUATION, number))

    return Outcomes.join(
        map_batches(send, indices, batch_size(pipeline.model.shape, pipeline.link), track, "On air")
    )
