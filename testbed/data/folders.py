"""Where a data set's files are: `{Train,Test}/<class>/<file>`, unpacked or zipped.

A folder inside a class holds clips of one recording. Without Train and Test, a fifth of the recordings are Test.
"""

import logging
import zlib
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from testbed.data.dataset import Part
from testbed.data.formats import SUFFIXES
from testbed.data.trees import Tree
from testbed.errors import InputError

PARTS = {"train": "Train", "training": "Train", "test": "Test", "testing": "Test"}
TEST_EVERY = 5
LITTER = "/", "thumbs.db", "desktop.ini"  # A zip archive lists its folders too.
LITTER_FOLDERS = "__MACOSX", ".ipynb_checkpoints", ".git", ".Trashes"

log = logging.getLogger("testbed")


class Entry(NamedTuple):
    """A file: its path below the source, its class, and the folder that it shares with other clips, or ""."""

    name: str
    label: str
    recording: str


class Listing(NamedTuple):
    """The recordings of one part. Unless the data set `has_parts`, they are those of both."""

    tree: Tree
    entries: list[Entry]
    has_parts: bool


def list_part(root: Path, part: Part) -> Listing:
    source, has_parts = _find(root, part)
    tree = Tree(source)
    paths = [name.split("/") for name in tree.names if name.lower().endswith(SUFFIXES)]
    others = [name for name in tree.names if not name.lower().endswith((*SUFFIXES, *LITTER))]
    if paths and others:
        log.info(f"Passing over {len(others):,} files of other kinds, such as {tree.path(others[-1])}.")
    depth = _shared_folders(paths)  # Becomes the level of the classes.
    if has_parts:  # A single class is no wrapping, but the part's own name once more is.
        depth = max((level + 1 for level in range(depth) if _has_parts_at(paths, level)), default=0)
    elif (level := _level_of_parts(paths, depth)) is not None:
        paths = [path for path in paths if path[level + 2 :] and PARTS.get(path[level].lower()) == part]
        has_parts, depth = True, level + 1

    classes = {path[depth] for path in paths if path[depth + 1 :]}
    if not paths or (not has_parts and len(classes) < 2):
        holds_zips = tree.archive and any(name.lower().endswith(".zip") for name in tree.names)
        raise InputError(
            f"{root} has no {part} folder with recordings in it, and no two folders of classes. Expected "
            f"{part}/<class>/<file>, with files that end in {', '.join(SUFFIXES)}."
            + (" Unpack it, since it holds zip files." if holds_zips else "")
        )
    if strays := [path for path in paths if not path[depth + 1 :]]:
        raise InputError(f"{tree.path('/'.join(strays[0]))} is in no class's folder. Move it, or remove it.")
    entries = [
        Entry("/".join(path), path[depth], path[depth + 1] if path[depth + 2 :] else "") for path in paths
    ]
    return Listing(tree, entries, has_parts)


def part_of(name: str) -> Part:
    """Where a recording of this name goes, in a data set that has no Train and Test."""
    return "Test" if zlib.crc32(name.encode(errors="replace")) % TEST_EVERY == 0 else "Train"


def _shared_folders(paths: list[list[str]]) -> int:
    """How many folders wrap every file."""
    levels = zip(*(path[:-1] for path in paths), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _level_of_parts(paths: list[list[str]], depth: int) -> int | None:
    """The parts lie where the paths first differ, or in the folder just above."""
    return next((level for level in (depth, depth - 1) if level >= 0 and _has_parts_at(paths, level)), None)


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
    deeper = [
        path for path in (*root.glob("*/*.zip"), *root.glob("*/*/")) if path.parent.name not in LITTER_FOLDERS
    ]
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
    part = PARTS.get(path.name.lower().removesuffix(".zip"))
    return part if part and (path.is_file() or any(map(Path.is_dir, path.glob("*")))) else None
