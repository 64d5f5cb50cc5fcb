"""What the pipeline asks of a set of labelled recordings."""

from typing import Literal, Protocol

import numpy as np

from testbed.data.events import Events

Part = Literal["Train", "Test"]

# The columns of `Dataset.identify`.
FINGERPRINT, TIMING, BLOCK, UNCUT = COLUMNS = range(4)


class Dataset(Protocol):
    """Labelled recordings that are read a batch at a time, from any thread.

    description: what the recordings are, for summaries and certificates.
    labels: int64 [recording].
    numbers: int64 [recording], each one's number in its source, or -1.
    series: [recording], a file's name with # for that number, once a file. Empty where its recording is known.
    """

    description: str
    labels: np.ndarray
    numbers: np.ndarray
    series: list[str]

    def read(self, indices: np.ndarray) -> Events:
        """The events of these recordings."""

    def identify(self, indices: np.ndarray) -> np.ndarray:
        """uint64 [index, column]: what each sample is known by.

        `FINGERPRINT` is equal only for the same sample, and `TIMING` only if its timestamps are too.
        `BLOCK` is equal for clips of one recording, and `UNCUT` is the fingerprint of the file that a clip
        was cut from. A sample that stands alone has its fingerprint for both.
        """
