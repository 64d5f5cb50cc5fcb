"""N-MNIST's `.bin` format: five bytes an event."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from testbed.data.events import Events
from testbed.data.raw import (
    COORDINATE_BITS,
    LATEST_START_US,
    Chunk,
    Unreadable,
    reading,
    sort_by_time,
    start_of,
)
from testbed.data.settings import Files
from testbed.errors import InputError
from testbed.kernels import kernel

EVENT_BYTES = 5
MAX_FILE_BYTES = 1 << 23  # Two hundred times the longest N-MNIST recording.
OVERFLOW_ROW = 240
OVERFLOW_US = 1 << 13
CUT_OFF = "is cut off in the middle of an event. Replace or remove it."


def read(path: Path, _: Files) -> Iterator[Chunk]:
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise Unreadable(
            f"is over the limit of {MAX_FILE_BYTES:,} bytes for such a file. Split or remove it."
        )
    if size % EVENT_BYTES:
        raise Unreadable(CUT_OFF)
    content = np.frombuffer(path.read_bytes(), np.uint8)
    pixels, times, *_rest = _decode(content, np.array([0, size // EVENT_BYTES]))
    yield Chunk(pixels, times.astype(np.int64))


def decode_files(contents: Sequence[bytes], names: Sequence[str]) -> Events:
    """The raw recordings in many files' contents at once, which is faster. `names` are for messages."""
    for name, content in zip(names, contents, strict=True):
        if len(content) % EVENT_BYTES:
            raise InputError(f"{name} {CUT_OFF}")
    edges = np.cumsum([0, *map(len, contents)]) // EVENT_BYTES
    pixels, times, bounds, untidy = _decode(np.frombuffer(b"".join(contents), np.uint8), edges)
    for recording in np.flatnonzero(untidy):
        own = slice(bounds[recording], bounds[recording + 1])
        with reading(names[recording]):
            sort_by_time(pixels[own], times[own])
        times[own] -= start_of(int(times[own][0]))
    return Events(pixels, times, bounds)


@kernel
def _decode(content: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    """The last result says which recordings are unsorted or start late."""
    u32 = np.uint32
    pixels, times = np.empty(edges[-1], u32), np.empty(edges[-1], np.int32)
    bounds, untidy = np.zeros(len(edges), np.int64), np.zeros(len(edges) - 1, np.bool_)
    for recording in range(len(edges) - 1):
        own = content[EVENT_BYTES * edges[recording] : EVENT_BYTES * edges[recording + 1]]
        count, markers = len(own) // EVENT_BYTES, 0
        places, when = pixels[bounds[recording] :], times[bounds[recording] :]
        for event in range(count):
            x, y, high = u32(own[5 * event]), u32(own[5 * event + 1]), u32(own[5 * event + 2])
            places[event] = ((high >> u32(7) << u32(COORDINATE_BITS)) | y) << u32(COORDINATE_BITS) | x
            when[event] = (
                (high & u32(127)) << u32(16) | u32(own[5 * event + 3]) << u32(8) | u32(own[5 * event + 4])
            )
            markers += y == OVERFLOW_ROW
        if markers:
            kept = 0
            for event in range(count):
                if own[5 * event + 1] != OVERFLOW_ROW:
                    places[kept] = places[event]
                    when[kept] = min(when[event] + OVERFLOW_US * (event - kept), 2**31 - 1)
                    kept += 1
            count = kept
        backwards = 0
        for event in range(count - 1):
            backwards += when[event + 1] < when[event]
        bounds[recording + 1] = bounds[recording] + count
        untidy[recording] = backwards > 0 or (count > 0 and when[0] > LATEST_START_US)
    return pixels[: bounds[-1]], times[: bounds[-1]], bounds, untidy
