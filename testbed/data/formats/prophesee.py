"""Prophesee's `.dat` files, and its `.raw` files in EVT 2.0, 2.1 and 3.0.

They are decoded here because faery refuses N-CARS and EVT 2.1, and misplaces the start of a recording that was
cut from a stream.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from testbed.data.raw import CHUNK_EVENTS, Chunk, Unreadable, pack
from testbed.data.settings import Files
from testbed.kernels import kernel

HEADER = re.compile(rb"(?:% (?!end\r?\n)[^\0-\x08\n\x0e-\x1f]*\n)*(?:% end\r?\n)?")
MAX_HEADER_BYTES = 1 << 16
VERSIONS = {"2": "2.0", "20": "2.0", "21": "2.1", "3": "3.0", "30": "3.0"}
# Each version's word, and the most events that one holds.
WORDS = {"2.0": ("<u4", 1), "2.1": ("<u8", 32), "3.0": ("<u2", 12)}
DAT_TYPES = 0, 12  # Event2d, which N-CARS has, and EventCD.
# A decoder's state. Events before the first time word have no time, and in EVT 3.0 no row before the first row.
HIGH, LOW, WRAPS, ROW, COLUMN, POLARITY, LATEST = range(7)
UNKNOWN = -1


def read_dat(path: Path, _: Files) -> Iterator[Chunk]:
    with path.open("rb") as file:
        header = _header(file)
        if (preamble := tuple(file.read(2))) not in [(kind, 8) for kind in DAT_TYPES]:
            raise Unreadable(f"holds events of type and size {preamble}, which are not supported. Remove it.")
        x_bits, y_bits = (9, 8) if _number(header, "version") == 1 else (14, 14)
        before, wraps = 0, 0
        for words in _words(file, "<u8", CHUNK_EVENTS):
            stamps, places = words.view("<u4").reshape(-1, 2).T.astype(np.int64)
            turns = wraps + np.cumsum(np.diff(stamps, prepend=before) < -(1 << 31))
            before, wraps = stamps[-1], turns[-1]
            x, y = places & (1 << x_bits) - 1, places >> x_bits & (1 << y_bits) - 1
            pixels = pack(x, y, places >> x_bits + y_bits & 15 > 0)
            yield Chunk(pixels, stamps + (turns << 32) + _number(header, "t0"), _sensor(header))


def read_raw(path: Path, files: Files) -> Iterator[Chunk]:
    with path.open("rb") as file:
        header = _header(file)
        version = _version(header, files)
        word, most = WORDS[version]
        state = np.array([UNKNOWN, 0, 0, UNKNOWN, UNKNOWN, 0, 0])
        for words in _words(file, word, CHUNK_EVENTS // most):
            if version == "2.1" and re.search(r"endianness[ =]legacy", header):
                words = words << np.uint64(32) | words >> np.uint64(32)
            events = np.empty((most * len(words), 4), np.int64)
            if version == "3.0":
                count = _decode_evt3(words.astype(np.int64), state, events)
            elif version == "2.1":
                count = _decode_evt2(*words.view("<u4").reshape(-1, 2).T[::-1].copy(), state, events)
            else:  # EVT 2.1 with one event in each vector.
                count = _decode_evt2(words.copy(), np.ones_like(words), state, events)
            x, y, p, t = events[:count].T
            yield Chunk(pack(x, y, p), t + _number(header, "t0"), _sensor(header))


def _header(file: BinaryIO) -> str:
    header = HEADER.match(file.read(MAX_HEADER_BYTES))[0]  # type: ignore[index]
    if not header:
        raise Unreadable("has no Prophesee header, and other formats with this suffix are not supported.")
    file.seek(len(header))
    return header.decode("latin-1").lower()


def _number(header: str, key: str) -> int:
    match = re.search(rf"(?:^% {key} |;{key}=)(\d+)", header, re.MULTILINE)
    return int(match[1]) if match else 0


def _sensor(header: str) -> tuple[int, int]:
    match = re.search(r"^% geometry (\d+)x(\d+)", header, re.MULTILINE)
    return (int(match[1]), int(match[2])) if match else (_number(header, "width"), _number(header, "height"))


def _version(header: str, files: Files) -> str:
    stated = re.search(r"^% format ([\w.]+)", header, re.MULTILINE) or re.search(
        r"^% (evt [\d.]+)", header, re.MULTILINE
    )
    if not stated:
        if files.evt_version:
            return files.evt_version
        raise Unreadable(
            'is missing its EVT version in the header. Set files.evt_version to "2.0", "2.1" or "3.0".'
        )
    if not (version := VERSIONS.get(re.sub(r"^evt|[ .]", "", stated[1]))):
        raise Unreadable(
            f"is in the format {stated[1].upper()}, which is not supported. Convert it to EVT 3.0."
        )
    return version


def _words(file: BinaryIO, word: str, count: int) -> Iterator[np.ndarray]:
    size = np.dtype(word).itemsize
    while content := file.read(count * size):
        if len(content) % size:
            raise Unreadable("is cut off in the middle of an event. Replace or remove it.")
        yield np.frombuffer(content, word)


@kernel
def _set_high(state: np.ndarray, high: int, bits: int) -> None:
    """The upper part of the time, which has so many `bits` and then wraps."""
    state[WRAPS] += state[HIGH] - high > 1 << bits - 1
    state[HIGH] = high


@kernel
def _add(events: np.ndarray, count: int, valid: int, x: int, y: int, p: int, t: int) -> int:
    """An event for each bit of `valid`, from column `x` on."""
    while valid:
        if valid & 1:
            events[count, 0], events[count, 1], events[count, 2], events[count, 3] = x, y, p, t
            count += 1
        valid, x = valid >> 1, x + 1
    return count


@kernel
def _decode_evt2(words: np.ndarray, vectors: np.ndarray, state: np.ndarray, events: np.ndarray) -> int:
    """Fills `events` [event, x/y/p/t], and returns their number."""
    count = 0
    for index in range(len(words)):
        word = np.int64(words[index])
        if word >> 28 == 8:
            _set_high(state, word & 0xFFFFFFF, 28)
        elif word >> 28 <= 1 and state[HIGH] != UNKNOWN:
            state[LATEST] = max(state[LATEST], (state[WRAPS] << 28 | state[HIGH]) << 6 | word >> 22 & 63)
            x, y = word >> 11 & 0x7FF, word & 0x7FF
            count = _add(events, count, np.int64(vectors[index]), x, y, word >> 28, state[LATEST])
    return count


@kernel
def _decode_evt3(words: np.ndarray, state: np.ndarray, events: np.ndarray) -> int:
    """Fills `events` [event, x/y/p/t], and returns their number."""
    count = 0
    for word in words:
        kind, value = word >> 12, word & 0xFFF
        x = valid = polarity = 0
        if kind == 0:
            state[ROW] = value & 0x7FF
        elif kind == 2:
            x, valid, polarity = value & 0x7FF, 1, value >> 11
        elif kind == 3:
            state[COLUMN], state[POLARITY] = value & 0x7FF, value >> 11
        elif kind in (4, 5) and state[COLUMN] != UNKNOWN:
            width = 12 if kind == 4 else 8
            x, valid, polarity = state[COLUMN], value & (1 << width) - 1, state[POLARITY]
            state[COLUMN] += width
        elif kind == 6:
            state[LOW] = value
        elif kind == 8 and value != state[HIGH]:
            _set_high(state, value, 12)
            state[LOW] = 0
        if valid and state[HIGH] != UNKNOWN and state[ROW] != UNKNOWN:
            state[LATEST] = max(state[LATEST], (state[WRAPS] << 12 | state[HIGH]) << 12 | state[LOW])
            count = _add(events, count, valid, x, state[ROW], polarity, state[LATEST])
    return count
