"""An emulated event camera, which watches still pictures move."""

import functools

import numpy as np

from testbed.data.events import Events
from testbed.kernels import inner_kernel

DRAWS = 1 << 16


def watch(
    pictures: np.ndarray, paths: np.ndarray, sensor: tuple[int, int], slice_us: int, numbers: np.ndarray
) -> Events:
    """Poisson events at a rate proportional to each pixel's change of ink; polarity 1 where ink leaves.

    pictures: [recording, row, column], in the events that a pixel gives as it goes from blank to that ink.
    paths: [recording, slice + 1, row/column], the picture's offset from the centre, within half of the `sensor`.
    numbers: [recording], each of which chooses that one's random draws.
    """
    pictures, paths = np.ascontiguousarray(pictures, np.float32), np.ascontiguousarray(paths, float)
    # No pixel changes by more than all of its ink in a slice. Untouched pages cost no memory.
    room = int(2 * paths.shape[1] * pictures.sum(dtype=float)) + 100 * len(pictures)
    pixels = np.empty(room, np.uint32)
    times = np.empty(room, np.int32)
    bounds = np.zeros(len(pictures) + 1, int)
    rows, columns = sensor
    ink, canvas = np.empty((2, rows * columns), np.float32), np.zeros((2 * rows, 2 * columns), np.float32)
    _emulate(pictures, canvas, paths, numbers, slice_us, *_draws(), ink, pixels, times, bounds)
    return Events(pixels[: bounds[-1]], times[: bounds[-1]], bounds)


def eased_path(corners: np.ndarray, slices: int) -> np.ndarray:
    """[slice + 1, row/column] through `corners` [corner, row/column], slowing at each, in `slices` a side."""
    side, phase = np.divmod(np.arange((len(corners) - 1) * slices + 1) / slices, 1)
    eased = side + (1 - np.cos(np.pi * phase)) / 2
    return np.stack([np.interp(eased, range(len(corners)), axis) for axis in corners.T], axis=1)


@functools.cache
def _draws() -> tuple[np.ndarray, np.ndarray]:
    """Fixed exponential and uniform draws. Each recording reads on from a place of its own."""
    frozen_stream = np.random.RandomState(0)
    return frozen_stream.exponential(size=DRAWS).astype(np.float32), frozen_stream.rand(DRAWS)


@inner_kernel
def _emulate(
    pictures: np.ndarray,
    canvas: np.ndarray,
    paths: np.ndarray,
    numbers: np.ndarray,
    slice_us: int,
    waits: np.ndarray,
    uniform: np.ndarray,
    ink: np.ndarray,
    pixels: np.ndarray,
    times: np.ndarray,
    bounds: np.ndarray,
) -> None:
    rows, columns, area, size = canvas.shape[0] // 2, canvas.shape[1] // 2, ink.shape[1], 0
    count, height, width = pictures.shape
    for recording in range(count):
        for y in range(height):  # A slice assignment would take seconds to compile.
            for x in range(width):
                canvas[rows - height // 2 + y, columns - width // 2 + x] = pictures[recording, y, x]
        draw = numbers[recording] * 40_503 % DRAWS
        wait = waits[draw]
        for index in range(paths.shape[1]):
            now, before = ink[index % 2], ink[1 - index % 2]
            top, left = rows // 2 - paths[recording, index, 0], columns // 2 - paths[recording, index, 1]
            _view(canvas, top, left, now)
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
    """The sensor's view of `canvas`, which is twice its size, from a corner between pixels."""
    down, right, columns = np.float32(top % 1), np.float32(left % 1), canvas.shape[1] // 2
    for row in range(len(canvas) // 2):
        upper, lower = canvas[int(top) + row, int(left) :], canvas[int(top) + row + 1, int(left) :]
        own = seen[row * columns :]
        for x in range(columns):
            above = upper[x] + right * (upper[x + 1] - upper[x])
            below = lower[x] + right * (lower[x + 1] - lower[x])
            own[x] = above + down * (below - above)
