"""Where a data set's files are: `{Train,Test}/<class>/<file>`, unpacked or zipped.

A folder inside a class holds clips of one recording. Without Train and Test, a fifth of the recordings are Test.
"""

import os
import zipfile
import zlib
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from testbed.data.dataset import Part
from testbed.data.formats import SUFFIXES
from testbed.errors import InputError

PARTS = {"train": "Train", "training": "Train", "test": "Test", "testing": "Test"}
MAX_FILES = 2_000_000
MAX_DEPTH = 5
TEST_EVERY = 5


class Entry(NamedTuple):
    """A file: its path below the source, its class, and the folder that it shares with other clips, or ""."""

    name: str
    label: str
    recording: str


class Folder:
    """The files of one part of the data set at `root`."""

    def __init__(self, root: Path, part: Part) -> None:
        self.source, self.has_parts = _find(root, part)
        try:
            self._archive = zipfile.ZipFile(self.source) if self.source.is_file() else None
            names = self._archive.namelist() if self._archive else _names_below(self.source)
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(
                f"Cannot read {self.source}: {error}. Give a folder or a whole zip file."
            ) from error
        paths = [path for path in (name.split("/") for name in sorted(names)) if _is_recording(path)]
        depth = _shared_folders(paths)
        if self.has_parts:  # A single class is no wrapping, but the part's own name once more is.
            depth = max((level + 1 for level in range(depth) if _has_parts_at(paths, level)), default=0)
        else:
            # The parts lie where the paths first differ, or in the folder just above.
            for level in (depth, depth - 1):
                if level >= 0 and _has_parts_at(paths, level):
                    paths = [
                        path for path in paths if PARTS.get(path[level].lower()) == part and path[level + 2 :]
                    ]
                    self.has_parts, depth = True, level + 1
                    break
        if not paths or not (self.has_parts or len({path[depth] for path in paths if path[depth + 1 :]}) > 1):
            zipped = " Unpack it, since it holds zip files." * any(
                name.lower().endswith(".zip") for name in names
            )
            raise InputError(
                f"{root} has no {part} folder with recordings in it, and no two folders of classes. Expected "
                f"{part}/<class>/<file>, with files that end in {', '.join(SUFFIXES)}.{zipped * bool(self._archive)}"
            )
        if strays := [path for path in paths if not path[depth + 1 :]]:
            raise InputError(
                f"{self.source}/{'/'.join(strays[0])} is in no class's folder. Move it, or remove it."
            )
        self.entries = [
            Entry("/".join(path), path[depth], path[depth + 1] * (len(path) > depth + 2)) for path in paths
        ]

    def path(self, entry: Entry) -> str:
        return f"{self.source}/{entry.name}"

    def read(self, entry: Entry, limit: int) -> bytes:
        """A file's content, if it has at most `limit` bytes."""
        path = self.path(entry)
        try:
            if self._archive:
                size = self._archive.getinfo(entry.name).file_size
                content = self._archive.read(entry.name) if size <= limit else b""
            else:
                # Bare descriptors: file objects would double the time for 60,000 small files.
                file = os.open(path, os.O_RDONLY)
                try:
                    size = os.fstat(file).st_size
                    content = os.read(file, size) if size <= limit else b""
                finally:
                    os.close(file)
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"Cannot read {path}: {error}. Replace or remove it.") from error
        if size > limit:
            raise InputError(
                f"{path} is over the limit of {limit:,} bytes for such a file. Split or remove it."
            )
        return content


def part_of(name: str) -> Part:
    """Where a recording of this name goes, in a data set that has no Train and Test."""
    return "Test" if zlib.crc32(name.encode(errors="replace")) % TEST_EVERY == 0 else "Train"


def _shared_folders(paths: list[list[str]]) -> int:
    """How many folders wrap every file."""
    levels = zip(*(path[:-1] for path in paths), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _has_parts_at(paths: list[list[str]], level: int) -> bool:
    """Whether there are parts at this level of the paths. A class that is called `train` holds only files."""
    return any(len(path) > level + 2 and path[level].lower() in PARTS for path in paths)


def _find(root: Path, part: Part) -> tuple[Path, bool]:
    """The folder or zip file to list, and whether it is known to hold `part` alone."""
    if not root.exists():
        raise InputError(f"{root} does not exist. Give the folder that holds the data set.")
    root = root.resolve()
    inside = list(root.glob("*"))
    # Given one part, look beside it for the other, unless it is a root that is merely called so.
    is_part = _part_at(root) and {*map(_part_at, inside)} <= {None, _part_at(root)}
    deeper = [*root.glob("*/*.zip"), *root.glob("*/*/")]
    for level in ([root], list(root.parent.glob("*"))) if is_part else (inside, deeper):
        parts = {path: _part_at(path) for path in sorted(level)}
        found = [path for path in parts if parts[path] == part]
        found = [path for path in found if path.is_dir()] or found
        if len(found) > 1:
            raise InputError(f"{root} holds both {found[0]} and {found[1]}. Give the one that you mean.")
        if found:
            return found[0], True
        if any(parts.values()) and level != [root]:
            raise InputError(f"{root} has no {part} folder or {part}.zip, which this command reads.")
    archives = [path for path in inside if path.suffix.lower() == ".zip"]
    return archives[0] if len(archives) == 1 and not any(map(Path.is_dir, inside)) else root, False


def _part_at(path: Path) -> str | None:
    """The part that a folder of folders or a zip file is named after."""
    part = None if _is_litter(path.parent.name) else PARTS.get(path.name.lower().removesuffix(".zip"))
    return part if part and (path.is_file() or any(map(Path.is_dir, path.glob("*")))) else None


def _names_below(folder: Path) -> list[str]:
    names: list[str] = []
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        below = Path(parent).relative_to(folder).parts
        folders[:] = [name for name in folders if not _is_litter(name) and len(below) < MAX_DEPTH]
        prefix = "".join(f"{name}/" for name in below)
        names += (prefix + file for file in files)
        if len(names) > MAX_FILES:
            raise InputError(
                f"{folder} holds over the limit of {MAX_FILES:,} files. Give the data set's own folder."
            )
    return names


def _raise(error: OSError) -> None:
    raise error


def _is_litter(name: str) -> bool:
    return name == "__MACOSX" or name.startswith("._") or name in (".ipynb_checkpoints", ".git", ".Trashes")


def _is_recording(path: list[str]) -> bool:
    return path[-1].lower().endswith(SUFFIXES) and not any(
        name[:1] == "." or name == "__MACOSX" for name in path
    )
