"""Two data sets as one."""

from collections.abc import Iterator

import numpy as np

from testbed.data.dataset import COLUMNS, Dataset
from testbed.data.events import Events


class Joined:
    """A `Dataset` of the recordings of `first`, which describes it, and then those of `second`."""

    def __init__(self, first: Dataset, second: Dataset) -> None:
        self._sets, self._starts = (first, second), (0, len(first.labels))
        self.description, self.undeclared = first.description, first.undeclared
        self.has_parts = first.has_parts
        self.labels = np.append(first.labels, second.labels)
        self.numbers = np.append(first.numbers, second.numbers)
        self.subjects = np.append(first.subjects, second.subjects)

    def read(self, indices: np.ndarray) -> Events:
        recordings: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for data, places, own in self._shares(indices):
            events = data.read(own)
            recordings |= {place: events.recording(number) for number, place in enumerate(places)}
        return (
            Events.of([recordings[n] for n in range(len(indices))])
            if recordings
            else self._sets[0].read(indices)
        )

    def pieces(self, index: int) -> Iterator[Events]:
        ((data, _, own),) = self._shares(np.array([index]))
        return data.pieces(own[0])

    def identify(self, indices: np.ndarray) -> np.ndarray:
        hashes = np.empty((len(indices), len(COLUMNS)), np.uint64)
        for data, places, own in self._shares(indices):
            hashes[places] = data.identify(own)
        return hashes

    def _shares(self, indices: np.ndarray) -> Iterator[tuple[Dataset, np.ndarray, np.ndarray]]:
        """Each data set that has some of `indices`, their places among those, and its own indices of them."""
        for data, start in zip(self._sets, self._starts, strict=True):
            if len(places := np.flatnonzero((start <= indices) & (indices < start + len(data.labels)))):
                yield data, places, indices[places] - start
