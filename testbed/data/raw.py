"""Events as a sensor gave them, before a model's size and window are applied."""

from typing import Any

import numpy as np

from testbed.data.events import Events
from testbed.data.settings import MAX_SIDE
from testbed.errors import InputError

# A raw event's pixel is polarity, y and x packed side by side, so it needs no sensor size.
COORDINATE_BITS = (MAX_SIDE - 1).bit_length()
MAX_EVENTS = 50_000_000
MAX_DURATION_US = 2_000_000_000
# A recording whose first event comes later than this carries a clock's time, and is counted from that event.
LATEST_START_US = 10_000


def from_columns(events: Any, name: str) -> Events:
    """One raw recording from anything with columns `x`, `y`, `t` (µs) and `p`; `name` is for messages."""
    try:
        x, y, t, p = (np.asarray(events[column]) for column in "xytp")
    except (KeyError, IndexError, ValueError, TypeError) as error:
        raise InputError(
            f"{name} has no fields x, y, t and p. Save a structured array, or an .npz file, with those names: "
            "the order of plain columns cannot be guessed."
        ) from error
    if not all(column.shape == (x.size,) and column.dtype.kind in "biuf" for column in (x, y, t, p)):
        raise InputError(f"{name} must hold x, y, t and p as lists of numbers, all of one length.")
    if len(t) > MAX_EVENTS:
        raise InputError(f"{name} has {len(t):,} events; the limit is {MAX_EVENTS:,}. Split it.")
    for label, column in (("x", x), ("y", y), ("t", t)):
        if column.dtype.kind == "f" and not (np.isfinite(column).all() and (column == np.rint(column)).all()):
            raise InputError(
                f"{name} has fractions in {label}. Give whole pixels, and t in whole microseconds."
            )
    if not len(t):
        return Events(np.zeros(0, np.uint32), np.zeros(0, np.int32), np.zeros(2, np.int64))
    if min(x.min(), y.min()) < 0 or max(x.max(), y.max()) >= MAX_SIDE:
        raise InputError(f"{name} has an event outside the sensor: x and y must be 0 to {MAX_SIDE - 1}.")
    if not ((p == 0) | (p == 1)).all() and not (np.abs(p) == 1).all():
        raise InputError(f"{name} has polarities other than 0 and 1, or -1 and 1. Check its columns.")
    if int(t.max()) - int(t.min()) > MAX_DURATION_US:
        raise InputError(
            f"{name} lasts over {MAX_DURATION_US // 10**6:,} s. Split it, or check that t is in µs."
        )
    polarity, y, x = (column.astype(np.uint32) for column in (p > 0, y, x))
    pixels = (polarity << COORDINATE_BITS | y) << COORDINATE_BITS | x
    pixels, times = in_time_order(pixels, t.astype(np.int64))
    return Events(pixels, times.astype(np.int32), np.array([0, len(t)]))


def in_time_order(pixels: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A recording's events sorted by time, and counted from its start."""
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        pixels, times = pixels[order], times[order]
    return pixels, times if 0 <= times[0] <= LATEST_START_US else times - times[0]


def extents(raw: Events) -> np.ndarray:
    """int64 [recording, 2]: the width and height of the smallest sensor that holds each one's events."""
    sizes, filled = np.zeros((len(raw), 2), np.int64), np.diff(raw.bounds) > 0
    for axis in range(2):
        coordinates = raw.pixels >> axis * COORDINATE_BITS & (MAX_SIDE - 1)
        sizes[filled, axis] = np.maximum.reduceat(coordinates, raw.bounds[:-1][filled]) + 1
    return sizes
