"""The embedded data: 5,000 MNIST digits, turned into events by a model of N-MNIST's three saccades."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from testbed.data.camera import eased_path, watch
from testbed.data.dataset import COLUMNS, Part
from testbed.data.events import Events

SIDE = 34
# The digit's centre as (row, column) offsets from the sensor's, fitted to N-MNIST.
CORNERS = np.array([(-1.7, -2.8), (3.7, -0.9), (-1.6, 2.6), (-1.7, -2.8)])
SACCADE_US = 100_000
SLICES_PER_SACCADE = 10
# For a pixel that goes from blank to fully inked. It gives N-MNIST's 4,100 a recording.
EVENTS_PER_INK = 4.95
TEST_EVERY = 5


class Digits:
    """Every fifth digit is `Test`, and the others are `Train`. A digit always gives the same events."""

    has_parts = False  # All are from MNIST's training set.

    def __init__(self, part: Part) -> None:
        self.description = "emulated event recordings of MNIST digits"
        with np.load(Path(__file__).with_name("digits.npz")) as file:
            own = (np.arange(len(file["labels"])) % TEST_EVERY == 0) == (part == "Test")
            self.labels = file["labels"][own].astype(np.int64)
            self.numbers = file["numbers"][own].astype(np.int64)
            self.subjects = np.full(len(self.labels), "")
            self.undeclared: dict[int, str] = {}
            self._images, self._fingerprints = file["images"][own], file["fingerprints"][own]

    def read(self, indices: np.ndarray) -> Events:
        return record(self._images[indices], self.numbers[indices])

    def pieces(self, index: int) -> Iterator[Events]:
        yield self.read(np.array([index]))

    def identify(self, indices: np.ndarray) -> np.ndarray:
        """A digit has the fingerprint of its N-MNIST recording: to train on one is to have seen the other."""
        return self._fingerprints[indices, None].repeat(len(COLUMNS), axis=1)


def record(images: np.ndarray, numbers: np.ndarray) -> Events:
    """Of square `images` [recording, row, column], from 0 to 255. Each one's number chooses its random draws."""
    ink = images.astype(np.float32) * np.float32(EVENTS_PER_INK / 255)
    paths = np.tile(eased_path(CORNERS, SLICES_PER_SACCADE), (len(ink), 1, 1))
    return watch(ink, paths, (SIDE, SIDE), SACCADE_US // SLICES_PER_SACCADE, numbers)
