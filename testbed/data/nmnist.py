"""N-MNIST as it is distributed: `{Train,Test}/<digit>/*.bin`, unpacked or zipped."""

import os
import zipfile
import zlib
from pathlib import Path
from typing import Literal

import numpy as np

from testbed.data.events import Events
from testbed.errors import InputError
from testbed.kernels import kernel

Part = Literal["Train", "Test"]

SIDE = 34
EVENT_BYTES = 5
MAX_FILE_BYTES = 1 << 20  # Twenty-five times the longest real recording.
OVERFLOW_ROW = 240
OVERFLOW_US = 1 << 13


class NMnist:
    """The `Train` or `Test` recordings below `root`."""

    width = height = SIDE

    def __init__(self, root: Path, part: Part) -> None:
        self._source = _find_part(root, part)
        try:
            self._archive = zipfile.ZipFile(self._source) if self._source.is_file() else None
            names = self._archive.namelist() if self._archive else _names_below(self._source)
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot read {self._source}: {error}. Download or unpack it again.") from error
        self._names = sorted(filter(_is_recording, names))
        if not self._names:
            raise InputError(f"{self._source} holds no recordings. Expected {part}/<digit>/*.bin.")
        folders, files = zip(*(name.split("/")[-2:] for name in self._names), strict=True)
        self.description = f"N-MNIST {part} recordings"
        self.labels = np.array([int(folder) for folder in folders])
        self.numbers = np.array([int(file[:-4]) if _is_number(file[:-4]) else -1 for file in files])

    def read(self, indices: np.ndarray) -> Events:
        files = [self._read_file(self._names[index]) for index in indices]
        edges = np.cumsum([0, *map(len, files)]) // EVENT_BYTES
        raw = np.frombuffer(b"".join(files), np.uint8).reshape(-1, EVENT_BYTES)
        pixels, times, bounds, outside, unsorted = _decode(raw, edges)
        if outside.any():
            raise InputError(
                f"{self._source / self._names[indices[outside.argmax()]]} has an event outside the "
                f"{SIDE} × {SIDE} sensor, so it is not an N-MNIST recording. Replace or remove it."
            )
        for recording in np.flatnonzero(unsorted):
            own = slice(bounds[recording], bounds[recording + 1])
            order = np.argsort(times[own], kind="stable")
            pixels[own], times[own] = pixels[own][order], times[own][order]
        return Events(pixels, times, bounds)

    def identify(self, indices: np.ndarray) -> np.ndarray:
        return self.read(indices).hashes()

    def _read_file(self, name: str) -> bytes:
        path = f"{self._source}/{name}"
        try:
            # Plain strings and `open`: pathlib would double the time for 60,000 small files.
            with self._archive.open(name) if self._archive else open(path, "rb") as file:  # noqa: PTH123
                content = file.read(MAX_FILE_BYTES + 1)
        except (OSError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"Cannot read {path}: {error}. Replace or remove it.") from error
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes a recording. Remove it.")
        if len(content) % EVENT_BYTES:
            raise InputError(f"{path} is cut off in the middle of an event. Replace or remove it.")
        return content


def _find_part(root: Path, part: Part) -> Path:
    """The folder or zip file of `part`: `root` itself, inside it, or one folder deeper."""
    if not root.exists():
        raise InputError(f"{root} does not exist. Give the folder that holds N-MNIST's Train and Test.")
    folder, archive = part.lower(), f"{part.lower()}.zip"
    for level in ([root.resolve()], root.glob("*"), root.glob("*/*")):
        found = sorted(path for path in level if path.name.lower() in (folder, archive))
        found = [path for path in found if path.is_dir()] or found
        if len(found) > 1:
            raise InputError(f"{root} holds both {found[0]} and {found[1]}. Give the one that you mean.")
        # A root that happens to be called "test" can still hold a Train and a Test of its own.
        if found and (found[0].is_file() or any(found[0].glob("[0-9]")) or found[0] != root.resolve()):
            return found[0]
    raise InputError(f"{root} has no {part} folder or {part}.zip, which this command reads.")


def _names_below(folder: Path) -> list[str]:
    names: list[str] = []
    for parent, _, files in os.walk(folder, followlinks=True):
        prefix = Path(parent).relative_to(folder).as_posix()
        names += (f"{prefix}/{file}" for file in files)
    return names


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 10


def _is_recording(name: str) -> bool:
    *folders, file = name.split("/")
    return bool(folders) and _is_number(folders[-1]) and file.lower().endswith(".bin") and file[0] != "."


@kernel
def _decode(raw: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    pixels, times = np.empty(len(raw), np.uint16), np.empty(len(raw), np.int32)
    bounds = np.zeros(len(edges), np.int64)
    outside, unsorted = np.zeros(len(edges) - 1, np.bool_), np.zeros(len(edges) - 1, np.bool_)
    kept = 0
    for recording in range(len(edges) - 1):
        own = raw[edges[recording] : edges[recording + 1]]
        carried = latest = widest = np.int64(0)
        backwards = np.False_
        for event in range(len(own)):
            x, y, high = np.int64(own[event, 0]), np.int64(own[event, 1]), np.int64(own[event, 2])
            if y == OVERFLOW_ROW:
                carried += OVERFLOW_US
                continue
            time = ((high & 127) << 16 | np.int64(own[event, 3]) << 8 | np.int64(own[event, 4])) + carried
            pixels[kept], times[kept] = ((high >> 7) * SIDE + y) * SIDE + x, time
            kept += 1
            widest = np.maximum(widest, np.maximum(x, y))
            backwards |= time < latest
            latest = time
        bounds[recording + 1], outside[recording], unsorted[recording] = kept, widest >= SIDE, backwards
    return pixels[:kept], times[:kept], bounds, outside, unsorted
