"""Random distortions of training sounds. A camera's would skew the levels and leave steps empty."""

import numpy as np

from testbed.data.events import Events
from testbed.data.settings import Task

TEMPO = 0.2  # Largest change, as a share.
PITCH = 0.03  # Largest stretch of the axis of bands, as a share.
TILT = 0.7  # Largest change of level at each of a few bands, in levels.
KNOTS = 4


def distort_sound(events: Events, task: Task, steps: int, rng: np.random.Generator) -> Events:
    """Change the tempo, pitch and tone of each recording's first `steps`, as a voice or a microphone would."""
    count, bands = len(events), np.arange(task.columns)
    recordings, times = np.repeat(np.arange(count), np.diff(events.bounds)), events.times // task.step_us
    # A band spikes once for each level that it exceeds, so the count is its loudness. The last step stays silent.
    loudness = np.zeros((count, steps + 1, task.columns), np.int8)
    heard = (times >= 0) & (times < steps)
    np.add.at(loudness, (recordings[heard], times[heard], events.pixels[heard] % task.columns), 1)

    def spread(limit: float, *shape: int) -> np.ndarray:
        return rng.uniform(-limit, limit, (count, *shape))

    at_step = np.minimum((np.arange(steps) + 0.5) * (1 + spread(TEMPO, 1)), steps).astype(int)
    at_band = np.rint(bands * (1 + spread(PITCH, 1))).clip(0, task.columns - 1).astype(int)
    moved = loudness[np.arange(count)[:, None, None], at_step[:, :, None], at_band[:, None]]
    knots = np.linspace(0, task.columns - 1, KNOTS)
    tone = np.array([np.interp(bands, knots, own) for own in spread(TILT, KNOTS)])
    # Where between two levels the sound lay is unknown, so it is drawn. Silence stays silent.
    louder = (moved + tone[:, None] + rng.random(moved.shape)) * (moved > 0)
    recording, step, level, band = np.nonzero(louder[:, :, None] >= np.arange(1, task.rows + 1)[:, None])
    pixels, times = (level * task.columns + band).astype(events.pixels.dtype), step * task.step_us
    return Events(pixels, times.astype(events.times.dtype), np.searchsorted(recording, np.arange(count + 1)))
