"""Outlier exposure: each training batch also holds recordings of no class, on which the decoder must stay silent."""

import math
from collections.abc import Sequence

import numpy as np

from testbed.data.dataset import OUTLIER, Dataset
from testbed.data.events import Events
from testbed.data.shapes import moving_shapes
from testbed.errors import InputError
from testbed.networks.settings import GENERATED, Architecture, TrainingSettings

SMALLEST_PICTURE = 12  # Pixels a side.
TILES = 4  # Along each side of a jumble.


class Exposure:
    """Adds the outliers that `settings` ask for. `own` are the user's: each data set, and the indices to use."""

    def __init__(
        self,
        shape: Architecture,
        settings: TrainingSettings,
        signal_steps: int,
        own: Sequence[tuple[Dataset, np.ndarray]] = (),
    ) -> None:
        if "shapes" in settings.outliers and (
            shape.audio or min(shape.rows, shape.columns) < SMALLEST_PICTURE
        ):
            raise InputError(
                f"Moving shapes are for cameras with {SMALLEST_PICTURE} or more inputs a side. "
                "Give `jumbles` or a folder as the outliers."
            )
        self._shape, self._duration_us = shape, signal_steps * shape.step_us
        # Shapes are of many kinds, and the user's own matter most, so both take more turns than jumbles.
        names = [name for name in settings.outliers if name in GENERATED]
        self._sources: list[str | tuple[Dataset, np.ndarray]] = [
            *names,
            *["shapes"] * 6 * ("shapes" in names),
            *list(own) * 4,
        ]
        self._share = settings.outlier_share if self._sources else 0

    def labels(self, labels: np.ndarray) -> np.ndarray:
        """Of a batch with these `labels`, once its outliers are added."""
        return np.append(labels, np.full(math.ceil(self._share * len(labels)), OUTLIER))

    def added(self, events: Events, rng: np.random.Generator) -> Events:
        """`events`, and then the outliers."""
        if not self._share:
            return events
        turns = rng.integers(len(self._sources), size=math.ceil(self._share * len(events)))
        drawn = zip(*np.unique(turns, return_counts=True), strict=True)
        return Events.join([events, *(self._draw(turn, count, events, rng) for turn, count in drawn)])

    def _draw(self, turn: int, count: int, events: Events, rng: np.random.Generator) -> Events:
        source, shape = self._sources[turn], self._shape
        if not isinstance(source, str):
            return source[0].read(rng.choice(source[1], count))
        if source == "jumbles":
            return jumbles(events, count, shape, rng)
        typical = np.count_nonzero(events.times < self._duration_us) / len(events)
        return moving_shapes(count, shape.input_shape, self._duration_us, typical, rng)


def jumbles(events: Events, count: int, shape: Architecture, rng: np.random.Generator) -> Events:
    """Some of `events`, cut into tiles that change places. A sound's tiles are groups of bands.

    They keep the sensor's own habits, so a model cannot tell outliers by the lack of those.
    """
    jumbled, inputs = [], np.arange(shape.inputs).reshape(shape.input_shape)
    for recording in rng.integers(len(events), size=count):
        places = inputs
        for axis in (2,) if shape.audio else (1, 2):
            places = _shuffled(places, axis, rng)
        pixels, times = events.recording(recording)
        jumbled.append((places.ravel()[pixels], times))
    return Events.of(jumbled)


def _shuffled(places: np.ndarray, axis: int, rng: np.random.Generator) -> np.ndarray:
    """In no order that keeps a tile before the same neighbour, which could leave the picture whole."""
    tiles = np.array_split(places, TILES, axis)
    while 1 in np.diff(order := rng.permutation(TILES)):
        pass
    return np.concatenate([tiles[number] for number in order], axis)
