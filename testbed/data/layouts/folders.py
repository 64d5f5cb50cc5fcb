"""Where a data set's files are: `{Train,Test}/<class>/<file>`, unpacked or in an archive."""

import logging
import re
from collections.abc import Callable, Collection
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from testbed.data.dataset import Part
from testbed.data.formats import SUFFIXES, UNSUPPORTED, not_supported, text
from testbed.data.formats.columns import names_events
from testbed.data.layouts.trees import ARCHIVE_SUFFIXES, Tree
from testbed.errors import InputError

# As a word of its own, as in `n-cars_train` and `ibmGestureTrain`.
PART_WORD = re.compile(r"(?:(?<![a-zA-Z])[tT]|(?<=[a-z])T)(?i:(rain)|est)(?i:ing)?(?![a-z])")
MOST_PARTS = 3
LITTER = "/", "thumbs.db", "desktop.ini"  # A zip archive lists its folders too.
LITTER_FOLDERS = "__MACOSX", ".ipynb_checkpoints", ".git", ".Trashes"

log = logging.getLogger("testbed")


class MissingPart(InputError):
    """A data set has nothing for Train, or nothing for Test."""


class Listing(NamedTuple):
    """The recordings of one part. Unless the data set `has_parts`, they are those of both.

    paths: each file's folders and name, below the tree's root.
    shared, classes: how many folders wrap every file, and how many lie above the classes' folders.
    """

    paths: list[list[str]]
    shared: int
    classes: int
    has_parts: bool


def find_part(root: Path, part: Part) -> tuple[Path, bool]:
    """The folder or archive to list, and whether it is known to hold `part` alone."""
    if not root.exists():
        raise InputError(f"{root} does not exist. Give the folder that holds the data set.")
    root = root.resolve()
    inside = _parts_in(root)
    # Given one part, look beside it for the other, unless it is a root that is merely called so.
    if own := part_at(root):
        levels = [{root: own}, _parts_in(root.parent)]
    else:
        below = (folder for folder in root.glob("*/") if folder.name not in LITTER_FOLDERS)
        levels = [inside, {path: own for folder in below for path, own in _parts_in(folder).items()}]
    for parts in levels:
        found = sorted(path for path in parts if parts[path] == part)
        found = [path for path in found if path.is_dir()] or found
        if len(found) > 1:
            raise InputError(f"{root} holds both {found[0]} and {found[1]}. Give the one that you mean.")
        if found:
            return found[0], True
        if parts and list(parts) != [root]:
            raise MissingPart(f"{root} has no {part} folder or {part}.zip, which this command reads.")
    contents = list(root.glob("*"))
    archives = list(filter(_is_archive, contents))
    return archives[0] if len(archives) == 1 and not any(map(Path.is_dir, contents)) else root, False


def part_at(path: Path) -> Part | None:
    """The part that a folder or archive is, if it is called just `Train` or `Test` and holds no other."""
    if not PART_WORD.fullmatch(_bare_name(path)):
        return None
    part = _parts_in(path.parent).get(path)
    return part if set(_parts_in(path).values()) <= {part} else None


def list_part(tree: Tree, part: Part, has_parts: bool) -> Listing:
    """`has_parts` says that the tree holds `part` alone."""
    paths = [name.split("/") for name in recordings_in(tree)]
    depth = _shared_folders(paths)  # Becomes the level of the classes.
    if has_parts:  # A single class is no wrapping, but the part's own name once more is.
        own = _bare_name(tree.root)
        again = (level for level in range(depth) if _parts_at(paths, level) or paths[0][level] == own)
        depth = max(again, default=-1) + 1
    else:
        # The parts lie where the paths first differ, or in the folder just above.
        for level in (depth, depth - 1) if depth else (depth,):
            if parts := _parts_at(paths, level):
                paths = [path for path in paths if path[level + 1 :] and parts.get(path[level]) == part]
                has_parts, depth = True, level + 1
                break
    if not paths:
        raise MissingPart(
            f"{tree.root} has no {part} folder with recordings in it, which this command reads."
        )
    return Listing(paths, _shared_folders(paths), depth, has_parts)


def parts_among(names: Collection[str], holds_folders: Callable[[str], bool]) -> dict[str, Part]:
    """Which of these neighbouring folders are parts. A class may be called `train` too, but it holds only files.

    A longer name, or a folder of files, is a part only beside its counterpart: `cars_train` beside `cars_test`.
    """
    words = {name: word for name in names if (word := PART_WORD.search(name))}
    parts: dict[str, Part] = {name: "Train" if word[1] else "Test" for name, word in words.items()}
    rests = {name: (name[: word.start()] + name[word.end() :]).lower() for name, word in words.items()}
    paired = {
        name
        for name in parts
        if any(rests[other] == rests[name] and parts[other] != parts[name] for other in parts)
    }
    found = [
        name
        for name in parts
        if (name in paired and len(names) <= MOST_PARTS)
        or ((name in paired or not rests[name]) and holds_folders(name))
    ]
    return {name: parts[name] for name in [name for name in found if not rests[name]] or found}


def recordings_in(tree: Tree) -> list[str]:
    """Tables beside files of other formats are often notes or labels, so they count only if they name events."""
    known = [name for name in tree.names if name.lower().endswith(SUFFIXES)]
    tables = [name for name in known if name.lower().endswith(text.SUFFIXES)]
    if len(tables) < len(known):
        notes = {name for name in tables if not _names_events(tree, name)}
    else:
        notes = {name for name in tables if name.lower().endswith(".txt") and not _table_top(tree, name)}
    names = [name for name in known if name not in notes]
    others = [name for name in tree.names if name in notes or not name.lower().endswith((*SUFFIXES, *LITTER))]
    if names and others:
        log.info(f"Passing over {len(others):,} files of other kinds, such as {tree.path(others[-1])}.")
    if names:
        return names
    if any(name.lower().endswith(ARCHIVE_SUFFIXES) for name in others):
        raise InputError(
            f"{tree.root} holds archives, and no recordings. Unpack them, or give the one to read."
        )
    if others:
        example = next((name for name in others if _suffix(name) in UNSUPPORTED), others[len(others) // 2])
        if _suffix(example) not in SUFFIXES:
            raise InputError(f"{tree.path(example)} {not_supported(_suffix(example))}")
    raise MissingPart(f"{tree.root} holds no recordings. Expected files that end in {', '.join(SUFFIXES)}.")


def _table_top(tree: Tree, name: str) -> text.Top | None:
    try:
        with tree.on_disk(name) as path:
            return text.find_top(path)
    except text.NOT_TEXT:
        return None


def _names_events(tree: Tree, name: str) -> bool:
    top = _table_top(tree, name)
    return top is not None and names_events(top.names)


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _shared_folders(paths: list[list[str]]) -> int:
    levels = zip(*(path[:-1] for path in paths), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _parts_at(paths: list[list[str]], level: int) -> dict[str, Part]:
    nested = {path[level] for path in paths if path[level + 2 :]}
    return parts_among({path[level] for path in paths if path[level + 1 :]}, nested.__contains__)


def _parts_in(folder: Path) -> dict[Path, Part]:
    paths = [
        path
        for path in folder.glob("*")
        if "." not in path.name[:1] and (_is_archive(path) or _is_folder(path))
    ]

    def holds_folders(name: str) -> bool:
        own = (path for path in paths if _bare_name(path) == name)
        return any(path.is_file() or any(map(Path.is_dir, path.glob("*"))) for path in own)

    parts = parts_among(set(map(_bare_name, paths)), holds_folders)
    return {path: parts[_bare_name(path)] for path in paths if _bare_name(path) in parts}


def _is_folder(path: Path) -> bool:
    # Asking the disk about each of a class's many files would be slow.
    return not path.name.lower().endswith(SUFFIXES) and path.is_dir()


def _is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_file()


def _bare_name(path: Path) -> str:
    suffix = next((suffix for suffix in ARCHIVE_SUFFIXES if path.name.lower().endswith(suffix)), "")
    return path.name[: len(path.name) - len(suffix)]
