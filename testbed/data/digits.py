"""The embedded data: 5,000 MNIST digits, turned into events by a model of N-MNIST's three saccades."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from testbed.data.dataset import COLUMNS, Part
from testbed.data.events import Events
from testbed.kernels import inner_kernel

SIDE = 34
# The digit's centre as (row, column) offsets from the sensor's, fitted to N-MNIST.
CORNERS = np.array([(-1.7, -2.8), (3.7, -0.9), (-1.6, 2.6), (-1.7, -2.8)])
SACCADE_US = 100_000
SLICES_PER_SACCADE = 10
# For a pixel that goes from blank to fully inked. It gives N-MNIST's 4,100 a recording.
EVENTS_PER_INK = 4.95
TEST_EVERY = 5
DRAWS = 1 << 16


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
    path, bounds = _path(), np.zeros(len(images) + 1, np.int64)
    # No pixel changes by more than all of its ink in a slice. Untouched pages cost no memory.
    room = int(2 * len(path) * ink.sum()) + 100 * len(images)
    pixels, times = np.empty(room, np.uint32), np.empty(room, np.int32)
    canvas, views = np.zeros((2 * SIDE, 2 * SIDE), np.float32), np.empty((2, SIDE * SIDE), np.float32)
    _emulate(ink, numbers, path, *_draws(), canvas, views, pixels, times, bounds)
    return Events(pixels[: bounds[-1]], times[: bounds[-1]], bounds)


def _path() -> np.ndarray:
    """[slice + 1, row/column]: the digit's offset, which moves slowest at the corners."""
    saccade, phase = np.divmod(np.arange(3 * SLICES_PER_SACCADE + 1) / SLICES_PER_SACCADE, 1)
    eased = saccade + (1 - np.cos(np.pi * phase)) / 2
    return np.stack([np.interp(eased, range(4), axis) for axis in CORNERS.T], axis=1)


@functools.cache
def _draws() -> tuple[np.ndarray, np.ndarray]:
    """Fixed exponential and uniform draws. Each digit reads on from a place of its own."""
    frozen_stream = np.random.RandomState(0)
    return frozen_stream.exponential(size=DRAWS).astype(np.float32), frozen_stream.rand(DRAWS)


@inner_kernel
def _emulate(
    images: np.ndarray,
    numbers: np.ndarray,
    path: np.ndarray,
    waits: np.ndarray,
    uniform: np.ndarray,
    canvas: np.ndarray,
    views: np.ndarray,
    pixels: np.ndarray,
    times: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Poisson events at a rate proportional to each pixel's change of ink; polarity 1 where ink leaves."""
    side, area, slice_us = images.shape[1], SIDE * SIDE, SACCADE_US // SLICES_PER_SACCADE
    margin, size = SIDE - side // 2, 0
    for recording, image in enumerate(images):
        for row in range(side):  # A slice assignment would take seconds to compile.
            for column in range(side):
                canvas[margin + row, margin + column] = image[row, column]
        draw = numbers[recording] * 40_503 % DRAWS
        wait = waits[draw]
        for index, (down, right) in enumerate(path):
            now, before = views[index % 2], views[1 - index % 2]
            _view(canvas, SIDE // 2 - down, SIDE // 2 - right, now)
            first = size
            for pixel in range(area if index else 0):
                change = now[pixel] - before[pixel]
                wait -= abs(change)
                while wait < 0:
                    draw = (draw + 1) & (DRAWS - 1)
                    # Shuffled as they are added, so that time within the slice is unrelated to place.
                    other = first + int(uniform[draw] * (size - first + 1))
                    pixels[size] = pixels[other]
                    pixels[other] = pixel + area * (change < 0)
                    size, wait = size + 1, wait + waits[draw]
            own, spacing = times[first:size], slice_us / max(size - first, 1)
            for event in range(len(own)):
                own[event] = (index - 1) * slice_us + (event + 0.5) * spacing
        bounds[recording + 1] = size


@inner_kernel
def _view(canvas: np.ndarray, top: float, left: float, seen: np.ndarray) -> None:
    """The sensor's view of `canvas` from a corner between pixels, interpolated bilinearly."""
    down, right = np.float32(top % 1), np.float32(left % 1)
    for row in range(SIDE):
        upper, lower = canvas[int(top) + row, int(left) :], canvas[int(top) + row + 1, int(left) :]
        own = seen[row * SIDE :]
        for x in range(SIDE):
            above = upper[x] + right * (upper[x + 1] - upper[x])
            below = lower[x] + right * (lower[x + 1] - lower[x])
            own[x] = above + down * (below - above)
