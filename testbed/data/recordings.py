"""A source's recordings as a model sees them: cut into clips, windowed, downsampled and labelled."""

import hashlib
import re
import unicodedata
from pathlib import Path

import numpy as np

from testbed.data.events import Events
from testbed.data.raw import COORDINATE_BITS, extents
from testbed.data.settings import MAX_SIDE, Task
from testbed.data.sources import Source
from testbed.data.spool import Spool
from testbed.errors import InputError
from testbed.kernels import kernel

SURVEY = 200  # Recordings looked at to see whether they fill the model's sensor,
LEAST_FILL = 0.6  # which takes this share of its width or height.
FEW_EVENTS = 4
MAX_CLIPS = 5_000_000
LAST_NUMBER = re.compile(r"(\d+)\D*$", re.ASCII)


class Recordings:
    """A `Dataset`. Fingerprints are taken at the sensor's full size, so they survive other windows and downsampling."""

    def __init__(self, source: Source, shape: Task) -> None:
        self._source, self._shape, self.description = source, shape, source.description
        self._blocks = np.array([_hash(name) if name else 0 for name in source.recordings], np.uint64)
        self._entries = np.arange(len(source.names))
        self._uncut = np.zeros_like(self._blocks)
        self._require_fill()
        if shape.clips.cut_us and source.spool:
            self._cut(source.spool, shape.clips.cut_us)
        self.labels = _class_numbers(source, shape)[self._entries]
        numbers, series = zip(*map(_numbered, source.names), strict=True)
        self.numbers = np.array(numbers)[self._entries]
        self.series = [""] * len(self._entries)
        if shape.clips.recording_pattern is None:
            first_clips = np.searchsorted(self._entries, np.arange(len(series))).tolist()
            for entry, first_clip in enumerate(first_clips):
                self.series[first_clip] = "" if source.recordings[entry] else series[entry]

    def read(self, indices: np.ndarray) -> Events:
        shape, raw = self._shape, self._raw(indices)
        pixels = self._pixels(raw, self._entries[indices], shape.downsample)
        if not shape.start_us:
            return Events(pixels, raw.times, raw.bounds)
        late = raw.times >= shape.start_us
        bounds = np.append(0, np.cumsum(late))[raw.bounds]
        return Events(pixels[late], raw.times[late] - np.int32(shape.start_us), bounds)

    def identify(self, indices: np.ndarray) -> np.ndarray:
        entries = self._entries[indices]
        hashes = self._hashes(self._raw(indices), entries, indices - np.searchsorted(self._entries, entries))
        uncut = np.where(self._uncut[entries], self._uncut[entries], hashes[:, 0])
        return np.column_stack([hashes, np.where(self._blocks[entries], self._blocks[entries], uncut), uncut])

    def _raw(self, indices: np.ndarray) -> Events:
        if not (self._shape.clips.cut_us and self._source.spool):
            return self._source.read(indices)
        firsts, stops, origins = self._clips[indices].T
        raw = self._source.spool.read_spans(firsts, stops)
        return Events(raw.pixels, raw.times - np.repeat(origins.astype(np.int32), stops - firsts), raw.bounds)

    def _cut(self, spool: Spool, clip_us: int) -> None:
        """Every whole clip, empty or not; a recording shorter than a clip is one."""
        clips, count = [], 0
        for entry in self._entries:
            raw = spool.read(entry[None])
            self._uncut[entry] = self._hashes(raw, entry[None], np.array([0]))[0, 0]
            # A last clip that is nearly whole counts, since a recording seldom ends on an event.
            whole = max(int(raw.times.max(initial=0) / clip_us + 0.1), 1)
            if (count := count + whole) > MAX_CLIPS:
                raise InputError(
                    f"cut_us = {clip_us:,} makes over the limit of {MAX_CLIPS:,} clips. Raise it."
                )
            origins = np.arange(whole + 1) * clip_us
            edges = spool.bounds[entry] + np.searchsorted(raw.times, origins)
            clips.append(np.column_stack([edges[:-1], edges[1:], origins[:-1]]))
        self._entries, self._clips = np.repeat(self._entries, list(map(len, clips))), np.concatenate(clips)

    def _hashes(self, raw: Events, entries: np.ndarray, clips: np.ndarray) -> np.ndarray:
        """A sample with next to no events is known by its name. Many such look alike, yet each is an outcome,
        and to drop them as duplicates would leave the hardest samples out of the certificate."""
        hashes, source = Events(self._pixels(raw, entries, 1), raw.times, raw.bounds).hashes(), self._source
        for row in np.flatnonzero(np.diff(raw.bounds) < FEW_EVENTS):
            entry = entries[row]
            place = source.labels[entry], source.recordings[entry], Path(source.names[entry]).stem, clips[row]
            hashes[row, 0] = _hash("/".join(map(str, (source.part, *place))))
        return hashes

    def _pixels(self, raw: Events, entries: np.ndarray, downsample: int) -> np.ndarray:
        width, height = self._shape.width, self._shape.height
        pixels = np.empty_like(raw.pixels)  # Not in the kernel: NumPy asks for large pages, which fault less.
        if _place(raw.pixels, width, height, downsample, pixels):
            entry = entries[(extents(raw) > (width, height)).any(axis=1).argmax()]
            raise InputError(
                f"{self._source.names[entry]} has an event outside the model's {width} × {height} sensor. "
                "Remove the file, or train a model whose architecture.width and height hold it."
            )
        return pixels

    def _require_fill(self) -> None:
        shape, width, height = self._shape, 0, 0
        for entry in np.linspace(0, len(self._entries) - 1, min(SURVEY, len(self._entries)), dtype=int):
            width, height = np.maximum((width, height), extents(self._source.read(entry[None]))[0])
            if width >= LEAST_FILL * shape.width or height >= LEAST_FILL * shape.height:
                return
        if len(self._entries) >= SURVEY / 10:
            raise InputError(
                f"The model's sensor has {shape.width} × {shape.height} pixels, but the {self.description} span only "
                f"{width} × {height}. Use a model trained for this sensor."
            )


def class_name(label: str) -> str:
    """One spelling of a class: `03` is `3`, and an accent is the same however a file system stores it."""
    if any("\ud800" <= letter <= "\udfff" for letter in label):
        raise InputError(f"The name of the class {label!a} is not UTF-8. Rename its folder.")
    return str(int(label)) if label.isdecimal() else unicodedata.normalize("NFC", label)


def _numbered(path: str) -> tuple[int, str]:
    """The last number in a file's name, or -1, and the name with # in its place."""
    name = path.rpartition("/")[2]
    if not (match := LAST_NUMBER.search(name.rpartition(".")[0] or name)):
        return -1, ""
    return int(match[1][-18:]), f"{name[: match.start(1)]}#{name[match.end(1) :]}"


def _class_numbers(source: Source, shape: Task) -> np.ndarray:
    known = shape.class_list
    numbers = {}
    for label in sorted(set(source.labels)):
        if class_name(label) not in known:
            raise InputError(
                f"{source.names[source.labels.index(label)]} is of class {label!r}, and the model knows only "
                f"{', '.join(known[:12])}{' and more' * (len(known) > 12)}. Use a model trained for this data."
            )
        numbers[label] = known.index(class_name(label))
    return np.array([numbers[label] for label in source.labels])


def _hash(name: str) -> int:
    # Stored models and runs hold these values.
    digest = hashlib.sha256(unicodedata.normalize("NFC", name).encode(errors="replace")).digest()
    return int.from_bytes(digest[:8], "big")


@kernel
def _place(raw: np.ndarray, width: int, height: int, downsample: int, pixels: np.ndarray) -> int:
    """Fill `pixels` with each raw event's index in the downsampled sensor. Returns how many lie outside it."""
    i32, f32 = np.int32, np.float32
    columns, rows, outside = i32(-(-width // downsample)), i32(-(-height // downsample)), i32(0)
    # For 12-bit coordinates this divides exactly, and unlike division it vectorises.
    reciprocal = f32(1 / downsample)
    for event in range(len(raw)):
        x, y = i32(raw[event] & MAX_SIDE - 1), i32(raw[event] >> COORDINATE_BITS & MAX_SIDE - 1)
        outside = i32(outside + ((x >= i32(width)) | (y >= i32(height))))
        column, row = i32((f32(x) + f32(0.5)) * reciprocal), i32((f32(y) + f32(0.5)) * reciprocal)
        pixels[event] = (i32(raw[event] >> 2 * COORDINATE_BITS) * rows + row) * columns + column
    return int(outside)
