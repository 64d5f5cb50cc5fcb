"""iniVation's AEDAT 3.1, which DVS128 Gesture has, and AEDAT 4."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from testbed.data.raw import CHUNK_EVENTS, Chunk, Unreadable, pack
from testbed.data.settings import Files

# Type, source, an event's size, its timestamp's offset, the timestamps' overflows, capacity, events, valid events.
PACKET = struct.Struct("<HHIIIIII")
POLARITY_PACKET = 1
SENSORS = {b"DVS128": (128, 128), b"DAVIS240": (240, 180), b"DAVIS346": (346, 260), b"DAVIS640": (640, 480)}
LONGEST_LINE = 1 << 16
CUT_OFF = "is cut off in the middle of a packet. Replace or remove it."


def read_version_3(path: Path, files: Files) -> Iterator[Chunk]:
    with path.open("rb") as file:
        first = file.readline(LONGEST_LINE).strip()
        if first.startswith(b"#!AER-DAT4"):
            yield from read_version_4(path, files)
            return
        if first != b"#!AER-DAT3.1":
            version = first[9:12].decode("latin-1") if first.startswith(b"#!AER-DAT") else "1.0"
            raise Unreadable(f"is in AEDAT {version}, which is not supported. Convert it to AEDAT 3.1 or 4.")
        sensor = _read_header(file)
        for stamps, words in _polarity_events(file, path.stat().st_size):
            yield Chunk(pack(words >> 17, words >> 2 & 0x7FFF, words >> 1 & 1), stamps, sensor)


def read_version_4(path: Path, _: Files) -> Iterator[Chunk]:
    try:
        import faery
    except ImportError as error:
        raise Unreadable("needs faery. Add the `events` extra, or `pip install faery`.") from error
    stream = faery.events_stream_from_file(path, file_type="aedat")
    for packet in stream:
        yield Chunk(
            pack(packet["x"], packet["y"], packet["on"]), packet["t"].astype(np.int64), stream.dimensions()
        )


def _read_header(file: BinaryIO) -> tuple[int, int]:
    """Returns the sensor's size, if the header names a known one."""
    sensor = 0, 0
    while (line := file.readline(LONGEST_LINE).strip()) != b"#!END-HEADER":
        if not line.startswith(b"#"):
            raise Unreadable("has a header without an end. Replace or remove it.")
        if line.startswith(b"#Format:") and line.split(b":")[1].strip() != b"RAW":
            raise Unreadable("is compressed AEDAT 3.1, which is not supported. Save it in the RAW format.")
        if line.startswith(b"#Source"):
            sensor = next((size for name, size in SENSORS.items() if name in line), sensor)
    return sensor


def _polarity_events(file: BinaryIO, file_size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The times and addresses of the valid events. Packets are small, so many are joined."""
    content = bytearray()
    overflows: list[int] = []
    counts: list[int] = []

    def joined() -> tuple[np.ndarray, np.ndarray]:
        words, stamps = np.frombuffer(content, "<u4").reshape(-1, 2).T
        valid = words & 1 == 1
        return (stamps + (np.repeat(np.array(overflows, np.int64), counts) << 31))[valid], words[valid]

    while head := file.read(PACKET.size):
        if len(head) < PACKET.size:
            raise Unreadable(CUT_OFF)
        kind, _, size, _, overflow, capacity, count, _ = PACKET.unpack(head)
        if (end := file.tell() + size * capacity) > file_size:
            raise Unreadable(CUT_OFF)
        if kind == POLARITY_PACKET:
            if size != 8 or count > capacity:
                raise Unreadable("has a damaged packet. Replace or remove it.")
            content += file.read(size * count)
            overflows.append(overflow)
            counts.append(count)
        file.seek(end)
        if len(content) >= 8 * CHUNK_EVENTS:
            yield joined()
            content, overflows, counts = bytearray(), [], []
    yield joined()
