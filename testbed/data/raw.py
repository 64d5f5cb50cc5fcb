"""Events as a sensor gave them, before a model's size and window are applied."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from testbed.data.events import Events
from testbed.data.settings import MAX_SIDE, Task
from testbed.errors import InputError
from testbed.kernels import kernel

# A raw event's pixel is polarity, y and x packed side by side, so it needs no sensor size.
COORDINATE_BITS = (MAX_SIDE - 1).bit_length()
CHUNK_EVENTS = 1 << 20  # About as many are read at a time.
MAX_EVENTS = 50_000_000
MAX_DURATION_US = 2_000_000_000
# A recording whose first event comes later than this carries a clock's time, and is counted from that event.
LATEST_START_US = 10_000
EVENTS_PER_STRAY = 20  # More early events than one in so many are no stray timestamps.


class Unreadable(Exception):
    """What is wrong with a file, and the fix, worded to follow the file's name."""


class Chunk(NamedTuple):
    """Consecutive events of a file, in its order and on its clock.

    pixels: uint32 [event], packed.
    times: int64 [event], microseconds.
    sensor, label: the width and height, and the class, if the file states them.
    origin: the time on that clock from which `times` are counted.
    """

    pixels: np.ndarray
    times: np.ndarray
    sensor: tuple[int, int] = (0, 0)
    label: str = ""
    origin: int = 0


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns any failure to read into an `InputError` that names the file."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except Unreadable as error:
        raise InputError(f"{name} {error}") from error
    except BaseException as error:
        # On a damaged file, libraries raise whatever they trip over, and faery panics.
        raise InputError(f"Cannot read {name}: {str(error).strip(' .')}. Replace or remove it.") from error


def pack(x: np.ndarray, y: np.ndarray | int, p: np.ndarray | int) -> np.ndarray:
    """uint32 [event]. A sensor without polarity has p = 1, as in Tonic, so that fingerprints agree with its."""
    x, y, p = np.broadcast_arrays(x, y, p)
    if len(x) and (min(x.min(), y.min()) < 0 or max(x.max(), y.max()) >= MAX_SIDE):
        raise Unreadable(f"has an event outside the sensor: x and y must be 0 to {MAX_SIDE - 1}.")
    if not ((p == 0) | (p == 1)).all() and not (np.abs(p) == 1).all():
        raise Unreadable("has polarities other than 0 and 1, or -1 and 1. Check its columns.")
    polarity, y, x = (column.astype(np.uint32) for column in (p > 0, y, x))
    return (polarity << COORDINATE_BITS | y) << COORDINATE_BITS | x


def gather(chunks: Iterable[Chunk]) -> Chunk:
    """One whole recording in time order. Its times are int32, and counted from its start."""
    pixels, times = bytearray(), bytearray()  # These grow without being copied.
    sensor, label, span = (0, 0), "", np.zeros(0, np.int64)
    first = 0
    for chunk in chunks:
        sensor, label = chunk.sensor, chunk.label
        if not len(chunk.times):
            continue
        first = first if times else int(chunk.times[0])
        span = np.sort([*span, chunk.times.min(), chunk.times.max()])[[0, -1]]
        if int(span[1]) - int(span[0]) > MAX_DURATION_US:
            raise Unreadable(
                f"lasts over {MAX_DURATION_US // 10**6:,} s. Split it, or set files.time_unit if t is not in µs."
            )
        if len(times) // 4 + len(chunk.times) > MAX_EVENTS:
            raise Unreadable(f"has over the limit of {MAX_EVENTS:,} events. Split it.")
        pixels += chunk.pixels.data
        times += (chunk.times - first).astype(np.int32).data
    whole = Chunk(np.frombuffer(pixels, np.uint32), np.frombuffer(times, np.int32), sensor, label)
    if not times:
        return whole
    sort_by_time(whole.pixels, whole.times)
    origin = start_of(int(span[0]))
    whole.times[:] += np.int32(first - origin)
    return whole._replace(origin=origin)


def start_of(earliest: int) -> int:
    """When a recording began, on the clock on which its first event is at `earliest`."""
    return 0 if 0 <= earliest <= LATEST_START_US else earliest


def sort_by_time(pixels: np.ndarray, times: np.ndarray) -> None:
    """In place. A stray timestamp is refused if it would become the start, and push the rest out of the frame."""
    if not (times[1:] < times[:-1]).any():
        return
    first, order = int(times[0]), np.argsort(times, kind="stable")
    for values in (pixels, times):
        values[:] = values[order]
    early = times[: len(times) // EVENTS_PER_STRAY + 1]
    for last_stray in np.flatnonzero(np.diff(early) > np.maximum(times[-1] - early[1:], LATEST_START_US)):
        if first > times[last_stray]:
            raise Unreadable(
                f"has a stray timestamp: event {order[0] + 1:,} is out of order, and "
                f"{times[last_stray + 1] - times[0]:,} µs before the rest. Remove that event, or sort the file "
                "if it is real."
            )


def extents(raw: Events) -> np.ndarray:
    """int64 [recording, 2]: the width and height of the smallest sensor that holds each one's events."""
    sizes, filled = np.zeros((len(raw), 2), np.int64), np.diff(raw.bounds) > 0
    for axis in range(2):
        coordinates = raw.pixels >> axis * COORDINATE_BITS & (MAX_SIDE - 1)
        sizes[filled, axis] = np.maximum.reduceat(coordinates, raw.bounds[:-1][filled]) + 1
    return sizes


def input_indices(raw: np.ndarray, task: Task) -> np.ndarray | None:
    """uint32 [event]: packed pixels as indices into `task.input_shape`, or None if any is outside the sensor."""
    pixels = np.empty_like(raw)  # Not in the kernel: NumPy asks for large pages, which fault less.
    return None if _place(raw, task.width, task.height, task.polarities, task.downsample, pixels) else pixels


@kernel
def _place(
    raw: np.ndarray, width: int, height: int, polarities: int, downsample: int, pixels: np.ndarray
) -> int:
    """Fills `pixels`, and returns how many events lie outside the sensor."""
    i32, f32 = np.int32, np.float32
    columns, rows, outside = i32(-(-width // downsample)), i32(-(-height // downsample)), i32(0)
    plane = i32(rows * (polarities - 1))
    # For 12-bit coordinates this divides exactly, and unlike division it vectorises.
    reciprocal = f32(1 / downsample)
    for event in range(len(raw)):
        x, y = i32(raw[event] & MAX_SIDE - 1), i32(raw[event] >> COORDINATE_BITS & MAX_SIDE - 1)
        outside = i32(outside + ((x >= i32(width)) | (y >= i32(height))))
        column, row = i32((f32(x) + f32(0.5)) * reciprocal), i32((f32(y) + f32(0.5)) * reciprocal)
        pixels[event] = (i32(raw[event] >> 2 * COORDINATE_BITS) * plane + row) * columns + column
    return int(outside)
