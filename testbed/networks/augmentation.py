"""Random distortions of training recordings, so that a model holds up on other sensors' habits."""

import numpy as np

from testbed.data.events import Events
from testbed.kernels import kernel

SHIFT = 0.04  # Of the sensor's size.
BEND = 0.017  # Of the sensor's size: the RMS of a smooth random displacement (Simard and others, 2003).
BEND_KNOTS = 6
SKEW = 0.10  # Largest change of each entry of the identity matrix.
LEAST_KEPT = 0.75
RESAMPLED, REACH = 0.5, 0.025  # The share of recordings, and of their events, that `_resampled` draws from.
TIME_SHIFT = 0.04  # Of the signal's duration, as are the periods.
WARP_PERIODS = 0.1, 0.4


def distort(events: Events, width: int, height: int, duration_us: int, rng: np.random.Generator) -> Events:
    """Move, skew and bend each recording, resample and drop some of its events, and let its clock run unevenly."""
    count = len(events)
    places = _moved_places(count, width, height, rng)

    # The clock's speed swings between 0 and 2 at most, so that events stay in order.
    pace = 2 * np.pi / (rng.uniform(*WARP_PERIODS, (count, 1)) * duration_us)
    knots = np.linspace(0, duration_us, 257)
    swing = rng.random((count, 1)) / pace * np.sin(pace * knots + rng.uniform(0, 2 * np.pi, (count, 1)))
    clocks = knots + swing + rng.uniform(-TIME_SHIFT, TIME_SHIFT, (count, 1)) * duration_us

    shares = np.repeat(rng.uniform(LEAST_KEPT, 1, count).astype(np.float32), np.diff(events.bounds))
    kept = rng.random(len(shares), np.float32) < shares
    arrays = _resampled(events, rng), events.times, events.bounds
    return Events(*_apply(*arrays, kept, places, clocks.astype(np.int32), (len(knots) - 1) / duration_us))


def _resampled(events: Events, rng: np.random.Generator) -> np.ndarray:
    """The events' pixels, of which some recordings' are each drawn anew from those nearest in time.

    That makes them as grainy as an emulated camera's. Otherwise a model learns that what is grainy is an outlier.
    """
    pixels = events.pixels.copy()
    for recording in np.flatnonzero(rng.random(len(events)) < RESAMPLED):
        first, end = events.bounds[recording : recording + 2]
        reach = int(REACH * (end - first))
        near = np.arange(first, end) + rng.integers(-reach, reach + 1, end - first, np.int32)
        pixels[first:end] = events.pixels[near.clip(first, end - 1)]
    return pixels


def _moved_places(count: int, width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """int32 [recording, pixel]: where each pixel goes, or -1 if it leaves the sensor."""
    if min(width, height) == 1:  # One row of channels is no picture, and its neighbours need not be alike.
        return np.tile(np.arange(width * height, dtype=np.int32), (count, 1))
    # In shares of each side, so that a narrow sensor's events are not skewed off it.
    along_y, along_x = (_shapes_along(side) for side in (height, width))
    amounts = np.zeros((2, count, 2 + BEND_KNOTS, 2 + BEND_KNOTS), np.float32)
    amounts[..., 0, 0] = rng.uniform(-SHIFT, SHIFT, (2, count))
    amounts[..., 0, 1], amounts[..., 1, 0] = rng.uniform(-SKEW, SKEW, (2, 2, count))
    amounts[..., 2:, 2:] = rng.normal(0, BEND, (2, count, BEND_KNOTS, BEND_KNOTS))
    down, right = along_y @ amounts @ along_x.T
    y = np.rint(down * height).astype(np.int32) + np.arange(height, dtype=np.int32)[:, None]
    x = np.rint(right * width).astype(np.int32) + np.arange(width, dtype=np.int32)
    return np.where((x >= 0) & (x < width) & (y >= 0) & (y < height), y * width + x, -1).reshape(count, -1)


def _shapes_along(side: int) -> np.ndarray:
    """float32 [pixel, shape]: a constant, a slope, and bumps whose squares sum to 1."""
    place = (np.arange(side) + 0.5) / side - 0.5
    bumps = np.exp(-(((place[:, None] - np.linspace(-0.5, 0.5, BEND_KNOTS)) * BEND_KNOTS) ** 2) / 2)
    bumps /= np.linalg.norm(bumps, axis=1, keepdims=True)
    return np.column_stack([np.ones(side), place, bumps]).astype(np.float32)


@kernel
def _apply(
    pixels: np.ndarray,
    times: np.ndarray,
    edges: np.ndarray,
    kept: np.ndarray,
    places: np.ndarray,
    clocks: np.ndarray,
    knots_per_us: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    new_pixels, new_times, bounds = np.empty_like(pixels), np.empty_like(times), np.zeros_like(edges)
    area, size = places.shape[1], 0
    for recording in range(len(places)):
        for event in range(edges[recording], edges[recording + 1]):
            plane = area if pixels[event] >= area else 0
            place = places[recording, pixels[event] - plane]
            time = clocks[recording, min(int(times[event] * knots_per_us + 0.5), clocks.shape[1] - 1)]
            new_pixels[size], new_times[size] = plane + place, time
            size += kept[event] & (place >= 0) & (time >= 0) & (times[event] * knots_per_us < clocks.shape[1])
        bounds[recording + 1] = size
    return new_pixels[:size], new_times[:size], bounds
