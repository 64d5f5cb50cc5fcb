"""Random distortions of training recordings, so that a model holds up on other sensors' habits."""

import numpy as np

from testbed.data.events import Events
from testbed.kernels import kernel

SHIFT = 0.04  # Of the sensor's size.
SKEW = 0.10  # Largest change of each entry of the identity matrix.
LEAST_KEPT = 0.75
TIME_SHIFT = 0.04  # Of the signal's duration, as are the periods.
WARP_PERIODS = 0.1, 0.4


def distort(events: Events, width: int, height: int, duration_us: int, rng: np.random.Generator) -> Events:
    """Move and skew each recording, drop some of its events, and let its clock run unevenly."""
    count = len(events)
    places = _moved_places(count, width, height, rng)

    # The clock's speed swings between 0 and 2 at most, so that events stay in order.
    pace = 2 * np.pi / (rng.uniform(*WARP_PERIODS, (count, 1)) * duration_us)
    knots = np.linspace(0, duration_us, 257)
    swing = rng.random((count, 1)) / pace * np.sin(pace * knots + rng.uniform(0, 2 * np.pi, (count, 1)))
    clocks = knots + swing + rng.uniform(-TIME_SHIFT, TIME_SHIFT, (count, 1)) * duration_us

    shares = np.repeat(rng.uniform(LEAST_KEPT, 1, count).astype(np.float32), np.diff(events.bounds))
    kept = rng.random(len(shares), np.float32) < shares
    arrays = events.pixels, events.times, events.bounds
    return Events(*_apply(*arrays, kept, places, clocks.astype(np.int32), (len(knots) - 1) / duration_us))


def _moved_places(count: int, width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """int32 [recording, pixel]: where each pixel goes, or -1 if it leaves the sensor."""
    if min(width, height) == 1:  # One row of channels is no picture, and its neighbours need not be alike.
        return np.tile(np.arange(width * height, dtype=np.int32), (count, 1))
    size = np.array([width, height])
    grid = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).reshape(-1, 2) - (size - 1) / 2
    # In shares of each side, so that a narrow sensor's events are not skewed off it.
    linear = (np.eye(2) + rng.uniform(-SKEW, SKEW, (count, 2, 2))) * (size / size[:, None])
    moved = np.rint(grid @ linear + rng.uniform(-SHIFT, SHIFT, (count, 1, 2)) * size + (size - 1) / 2)
    x, y = moved[..., 0], moved[..., 1]
    return np.where((x >= 0) & (x < width) & (y >= 0) & (y < height), y * width + x, -1).astype(np.int32)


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
