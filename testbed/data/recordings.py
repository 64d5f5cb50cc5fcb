"""A source's recordings as a model sees them: cut into clips, windowed, downsampled and labelled."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from testbed.data.events import Events
from testbed.data.raw import extents, input_indices
from testbed.data.settings import Task
from testbed.data.sources import Sample, Source, Store
from testbed.data.spool import Spool
from testbed.errors import InputError
from testbed.kernels import inner_kernel

SURVEY = 200  # Recordings looked at to see whether they fill the model's sensor,
LEAST_FILL = 0.6  # which takes this share of its width or height.
FEW_EVENTS = 4
MANY_EVENTS = 1 << 15  # A sample with more is cut down to those that a frame shows.
LAST_NUMBER = re.compile(r"(\d+)\D*$", re.ASCII)


class Recordings:
    """A `Dataset`. Fingerprints are taken at the sensor's full size, so they survive other windows and downsampling."""

    def __init__(self, source: Source, shape: Task) -> None:
        self._source, self._shape, self.description = source, shape, source.description
        self._full_size = shape.model_copy(update={"downsample": 1, "polarities": 2})
        samples, self.has_parts = source.samples, source.has_parts
        self._blocks = np.array([_hash(own.recording) if own.recording else 0 for own in samples], np.uint64)
        self._store, self._entries = source.store, np.arange(len(samples))
        self._require_fill()
        self._uncut = np.zeros_like(self._blocks)
        if (cut_us := source.reading.clips.cut_us) and isinstance(self._store, Spool):
            self._uncut = self._hashes(self._store, self._entries, self._entries, 0 * self._entries)[:, 0]
            self._store, self._entries = self._store.cut(cut_us)
        if source.wholes:
            wholes = {place: self._uncut_hash(source.wholes, place) for place in set(source.uncut.values())}
            for entry, place in source.uncut.items():
                self._uncut[entry] = wholes[place]
        self.labels = _class_numbers(samples, shape)[self._entries]
        self.numbers = np.array([_number(own.name) for own in samples])[self._entries]
        self.subjects = np.array([own.subject for own in samples])[self._entries]
        first_clips = np.searchsorted(self._entries, np.arange(len(samples))).tolist()
        self.undeclared = {
            clip: own.undeclared for clip, own in zip(first_clips, samples, strict=True) if own.undeclared
        }

    def read(self, indices: np.ndarray) -> Events:
        shape, steps = self._shape, self._source.reading.steps
        until_us = None if steps is None else shape.start_us + steps * shape.step_us
        pixels, times, sizes = np.zeros(0, np.uint16), np.zeros(0, np.int32), np.zeros(len(indices) + 1, int)
        for rows, raw in self._store.pieces(indices, until_us):
            events = self._seen(raw, self._entries[indices[rows]])
            if np.diff(raw.bounds).max() <= MANY_EVENTS:
                if len(rows) == len(indices) and not sizes.any():
                    return events  # The usual batch is one piece, and needs no copy.
            elif steps:
                events = _shown(events, shape, steps)
            first, stop = sizes.sum(), sizes.sum() + len(events.times)
            if stop > len(times):
                # Room for twice what the batch is heading for. Untouched pages cost no memory.
                room = min(2 * stop * len(indices) // (rows[-1] + 1), 64 * stop)
                pixels, times = (_moved(own[:first], room) for own in (pixels, times))
            pixels[first:stop], times[first:stop] = events.pixels, events.times
            np.add.at(sizes, rows + 1, np.diff(events.bounds))
        return Events(pixels[: sizes.sum()], times[: sizes.sum()], np.cumsum(sizes))

    def pieces(self, index: int) -> Iterator[Events]:
        for _, raw in self._store.pieces(np.array([index])):
            yield self._seen(raw, self._entries[[index]])

    def identify(self, indices: np.ndarray) -> np.ndarray:
        entries = self._entries[indices]
        hashes = self._hashes(
            self._store, indices, entries, indices - np.searchsorted(self._entries, entries)
        )
        uncut = np.where(self._uncut[entries], self._uncut[entries], hashes[:, 0])
        return np.column_stack([hashes, np.where(self._blocks[entries], self._blocks[entries], uncut), uncut])

    def _seen(self, raw: Events, entries: np.ndarray) -> Events:
        """As the model's inputs, from its `start_us` on."""
        pixels, start_us = self._pixels(raw, entries, self._shape), self._shape.start_us
        if not start_us:
            return Events(pixels, raw.times, raw.bounds)
        late = raw.times >= start_us
        bounds = np.append(0, np.cumsum(late))[raw.bounds]
        return Events(pixels[late], raw.times[late] - np.int32(start_us), bounds)

    def _hashes(
        self, store: Store, indices: np.ndarray, entries: np.ndarray, clips: np.ndarray
    ) -> np.ndarray:
        """A sample with next to no events is known by its name. Many such look alike, yet each is an outcome,
        and to drop them as duplicates would leave the hardest samples out of the certificate."""
        hashes, sizes = np.zeros((len(indices), 2), np.uint64), np.zeros(len(indices), np.int64)
        for rows, raw in store.pieces(indices):  # A hash is a sum over events, so the pieces' add up.
            pixels = self._pixels(raw, entries[rows], self._full_size)
            np.add.at(hashes, rows, Events(pixels, raw.times, raw.bounds).hashes())
            np.add.at(sizes, rows, np.diff(raw.bounds))
        for row in np.flatnonzero(sizes < FEW_EVENTS):
            own = self._source.samples[entries[row]]
            place = self._source.part, own.label, own.recording, _stem(own.name), clips[row]
            hashes[row, 0] = _hash("/".join(map(str, place)))
        return hashes

    def _uncut_hash(self, wholes: Store, index: int) -> np.uint64:
        """The fingerprint of a recording that a program cut. It may be of a larger sensor than its clips."""
        hashes = []
        for _, raw in wholes.pieces(np.array([index])):
            pixels = input_indices(raw.pixels, self._full_size)
            hashes.append(
                Events(raw.pixels if pixels is None else pixels, raw.times, raw.bounds).hashes()[0, 0]
            )
        return np.sum(hashes, dtype=np.uint64)

    def _pixels(self, raw: Events, entries: np.ndarray, shape: Task) -> np.ndarray:
        if (pixels := input_indices(raw.pixels, shape)) is None:
            entry = entries[(extents(raw) > (shape.width, shape.height)).any(axis=1).argmax()]
            raise InputError(
                f"{self._source.samples[entry].name} has an event outside the model's {shape.width} × {shape.height} "
                "sensor. Remove the file, or train a model whose architecture.width and height hold it."
            )
        return pixels

    def _require_fill(self) -> None:
        shape, (width, height) = self._shape, self._store.sensor
        for entry in np.linspace(0, len(self._entries) - 1, min(SURVEY, len(self._entries)), dtype=int):
            for _, raw in self._store.pieces(entry[None]):
                width, height = np.maximum((width, height), extents(raw)[0])
                # One row fills the height of any sensor that has one.
                if width >= LEAST_FILL * shape.width or height >= max(LEAST_FILL * shape.height, 2):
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


def _stem(path: str) -> str:
    """A file's name without its suffix. A sample in a file of many keeps all of its name, as `a.h5, sample 3`."""
    name = path.rpartition("/")[2]
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix.isalnum() else name


def _number(path: str) -> int:
    """The last number in a sample's name, or -1."""
    match = LAST_NUMBER.search(_stem(path))
    return int(match[1][-18:]) if match else -1


def _class_numbers(samples: list[Sample], shape: Task) -> np.ndarray:
    known = shape.class_list
    numbers = {}
    for label, name in sorted({own.label: own.name for own in reversed(samples)}.items()):
        if class_name(label) not in known:
            raise InputError(
                f"{name} is of class {label!r}, and the model knows only "
                f"{', '.join(known[:12])}{' and more' * (len(known) > 12)}. Use a model trained for this data."
            )
        numbers[label] = known.index(class_name(label))
    return np.array([numbers[own.label] for own in samples])


def _hash(name: str) -> int:
    # Stored models and runs hold these values.
    digest = hashlib.sha256(unicodedata.normalize("NFC", name).encode(errors="replace")).digest()
    return int.from_bytes(digest[:8], "big")


def _moved(values: np.ndarray, room: int) -> np.ndarray:
    """A longer array that begins with `values`."""
    moved = np.empty(room, values.dtype)
    moved[: len(values)] = values
    return moved


def _shown(events: Events, shape: Task, steps: int) -> Events:
    """Of each sample with many events, only an input's first in each of so many steps. Its frames stay the same."""
    pixels, times = np.empty(len(events.times), np.uint16), np.empty_like(events.times)
    bounds, seen_until = np.zeros_like(events.bounds), np.zeros(shape.inputs, np.int64)
    _thin(events.pixels, events.times, events.bounds, shape.step_us, steps, seen_until, pixels, times, bounds)
    return Events(pixels[: bounds[-1]], times[: bounds[-1]], bounds)


@inner_kernel
def _thin(
    pixels: np.ndarray,
    times: np.ndarray,
    edges: np.ndarray,
    step_us: int,
    steps: int,
    seen_until: np.ndarray,
    kept_pixels: np.ndarray,
    kept_times: np.ndarray,
    bounds: np.ndarray,
) -> None:
    size = 0
    for sample in range(len(edges) - 1):
        few, step_end = edges[sample + 1] - edges[sample] <= MANY_EVENTS, 0
        seen_until[: 0 if few else len(seen_until)] = 0
        for event in range(edges[sample], edges[sample + 1]):
            pixel, time = pixels[np.uint64(event)], times[np.uint64(event)]
            if time >= step_end:
                step_end = (time // step_us + 1) * step_us
            kept_pixels[np.uint64(size)], kept_times[np.uint64(size)] = pixel, time
            size += few | (time < steps * step_us) & (seen_until[pixel] != step_end)
            seen_until[pixel] = step_end
        bounds[sample + 1] = size
