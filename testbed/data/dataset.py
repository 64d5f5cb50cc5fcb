"""What the pipeline asks of a set of labelled recordings."""

from collections.abc import Iterator
from typing import Literal, Protocol

import numpy as np

from testbed.data.events import Events

Part = Literal["Train", "Test"]

OUTLIER = -2  # The label of a recording that is of none of the classes.

# The columns of `Dataset.identify`.
FINGERPRINT, TIMING, BLOCK, UNCUT = COLUMNS = range(4)


class Dataset(Protocol):
    """Labelled recordings that are read a batch at a time, from any thread.

    description: what the recordings are, for summaries and certificates.
    labels: int64 [recording].
    numbers: int64 [recording], each one's number in its source, or -1.
    subjects: str [recording], who each is of, or "" where that is unknown.
    undeclared: by index, the names of the files of which nobody has said whether they are clips.
    has_parts: whether the data set itself says what is Train and what is Test.
    """

    description: str
    labels: np.ndarray
    numbers: np.ndarray
    subjects: np.ndarray
    undeclared: dict[int, str]
    has_parts: bool

    def read(self, indices: np.ndarray) -> Events:
        """The events of these recordings. A long one may lack those that no frame would show."""

    def pieces(self, index: int) -> Iterator[Events]:
        """All the events of one recording, a bounded number at a time."""

    def identify(self, indices: np.ndarray) -> np.ndarray:
        """uint64 [index, column]: what each sample is known by.

        `FINGERPRINT` is equal only for the same sample, and `TIMING` only if its timestamps are too.
        `BLOCK` is equal for clips of one recording, and `UNCUT` is the fingerprint of the file that a clip
        was cut from. A sample that stands alone has its fingerprint for both.
        """
