"""Events in arrays: a program's own, NumPy's files and HDF5.

They may be one structured array, a list for each column, or one plain array whose columns are a setting.
"""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from testbed.data.formats.columns import find_layout, role_of, to_chunk
from testbed.data.raw import CHUNK_EVENTS, Chunk, Unreadable
from testbed.data.settings import Files

LABELS = "label", "labels", "target", "class"
WHOLE_BYTES = 1 << 24  # Larger arrays are read a chunk at a time.
MAX_UNPACKED_BYTES = 1 << 31
PROPHESEE_FILTER = 0x8ECF


def read_npy(path: Path, files: Files) -> Iterator[Chunk]:
    yield from read_arrays(
        {"events": _OnDisk(path) if path.stat().st_size > WHOLE_BYTES else np.load(path)}, files
    )


def read_npz(path: Path, files: Files) -> Iterator[Chunk]:
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise Unreadable(f"unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20:,} MiB. Split it.")
        arrays: dict[str, Any] = {}
        for number, member in enumerate(archive.infolist()):
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as packed:
                if member.file_size <= WHOLE_BYTES:
                    arrays[name] = np.lib.format.read_array(packed)
                    continue
                with (unpacked := Path(folder, f"{number}.npy")).open("wb") as file:
                    shutil.copyfileobj(packed, file)
                arrays[name] = _OnDisk(unpacked)
        yield from read_arrays(arrays, files)


def read_hdf5(path: Path, files: Files) -> Iterator[Chunk]:
    import h5py

    with h5py.File(path, "r") as file:
        if "spikes/times" in file:
            raise Unreadable("holds a whole data set, as SHD's files do. Give that file as the data.")
        arrays = {name: np.asarray(value) for name, value in file.attrs.items() if name.lower() in LABELS}
        file.visititems(
            lambda name, item: arrays.update({name: item} if isinstance(item, h5py.Dataset) else {})
        )
        if "CD/events" in file and file["CD/events"].id.get_create_plist().get_filter_by_id(PROPHESEE_FILTER):
            raise Unreadable(
                "has Prophesee's ECF compression, which is not supported. Convert it to .raw or .dat."
            )
        yield from read_arrays(arrays, files)


def read_arrays(arrays: Mapping[str, Any], files: Files) -> Iterator[Chunk]:
    """`arrays` are by name, or by path in groups. Each has a `shape` and a `dtype`, and can be sliced."""
    labels = [name for name in arrays if name.lower() in LABELS and np.prod(arrays[name].shape) == 1]
    label = as_text(np.asarray(arrays[labels[0]][()]).item()) if labels else ""
    table = _find_table({name: array for name, array in arrays.items() if name not in labels}, files)
    layout = find_layout(table.names, files)
    for first in range(0, max(table.length, 1), CHUNK_EVENTS):
        columns = table.columns(slice(first, first + CHUNK_EVENTS), layout.places)
        yield to_chunk(columns, layout.time_unit)._replace(label=label)


def as_text(value: Any) -> str:
    """A label or a name, however an array holds it."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value.decode() if isinstance(value, bytes) else str(value)


class _OnDisk:
    """An `.npy` file that is mapped anew for each slice, so that the pages already read do not stay in memory."""

    def __init__(self, path: Path) -> None:
        mapped = np.load(path, mmap_mode="r")
        self._path, self.shape, self.dtype = path, mapped.shape, mapped.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.array(np.load(self._path, mmap_mode="r")[key])


class _Lists:
    """An array for each column."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        needed = {name: role for name in arrays if (role := role_of(name)[0]) and arrays[name].shape}
        lengths = {
            _length(arrays[name]) for name, role in needed.items() if name == role or role not in needed
        }
        if len(lengths) != 1 or None in lengths:
            raise Unreadable("must hold x, y, t and p as lists of numbers, all of one length.")
        self.length = lengths.pop() or 0
        self.names = [name for name, array in arrays.items() if _length(array) == self.length]
        self._arrays = [arrays[name] for name in self.names]

    def columns(self, events: slice, places: dict[str, int]) -> dict[str, np.ndarray]:
        return {role: _slice(self._arrays[place], events) for role, place in places.items()}


class _Records:
    """A structured array."""

    def __init__(self, array: Any) -> None:
        if (length := _length(array)) is None:
            raise Unreadable("holds several recordings in one array. Save each in a file of its own.")
        self._array, self.names, self.length = array, list(array.dtype.names), length

    def columns(self, events: slice, places: dict[str, int]) -> dict[str, np.ndarray]:
        records = _slice(self._array, events)
        return {role: records[self.names[place]] for role, place in places.items()}


class _Matrix:
    """A plain array with an event in each row, or in each column."""

    def __init__(self, array: Any, files: Files) -> None:
        if len(array.shape) != 2:
            raise Unreadable(
                f"holds an array of shape {array.shape}, and frames are not supported. Give a list of events."
            )
        width = (
            len(files.columns) if files.columns and len(files.columns) in array.shape else min(array.shape)
        )
        self._array, self._across = array, array.shape[1] != width
        self.names, self.length = [""] * width, array.shape[self._across]

    def columns(self, events: slice, places: dict[str, int]) -> dict[str, np.ndarray]:
        rows = self._array[:, events] if self._across else self._array[events].T
        return {role: rows[place] for role, place in places.items()}


def _find_table(arrays: Mapping[str, Any], files: Files) -> _Lists | _Records | _Matrix:
    """The one group with a list of times, or else the one array that is called `events` or stands alone."""
    groups: dict[str, dict[str, Any]] = {}
    for path, array in arrays.items():
        group, _, name = path.rpartition("/")
        groups.setdefault(group, {})[name] = array
    timed = [
        path for path, group in groups.items() if len(group) > 1 and "t" in (role_of(n)[0] for n in group)
    ]
    named = [path for path in arrays if path.rpartition("/")[2].lower() == "events"]
    found = timed + named or list(arrays)
    # Prophesee keeps a camera's events beside its trigger's, and others keep them beside frames and poses.
    found = [path for path in found if path.lower() in ("events", "cd/events")] or found
    if len(found) != 1:
        raise Unreadable(
            f"holds {', '.join(list(arrays)[:12]) or 'no array'}, so where its events are is unclear. Save "
            "them as t, x, y and p, or as one array that is called events."
        )
    if found[0] in timed:
        return _Lists(groups[found[0]])
    array = arrays[found[0]]
    return _Records(array) if array.dtype.names else _Matrix(array, files)


def _length(array: Any) -> int | None:
    """Of a list, which may be a single row or column, as MATLAB's are."""
    is_list = len(array.shape) == 1 or (len(array.shape) == 2 and min(array.shape) <= 1)
    return int(np.prod(array.shape)) if is_list else None


def _slice(array: Any, events: slice) -> np.ndarray:
    return (array[:, events] if len(array.shape) == 2 and array.shape[0] == 1 else array[events]).ravel()
