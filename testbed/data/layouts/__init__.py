"""Data sets on disk, in every known layout."""

from pathlib import Path

from testbed.batches import Track
from testbed.data.dataset import Part
from testbed.data.layouts import files, gesture, shd
from testbed.data.layouts.folders import find_part, list_part
from testbed.data.layouts.trees import ARCHIVE_SUFFIXES, Tree
from testbed.data.settings import Reading, Task
from testbed.data.sources import Source
from testbed.errors import InputError


def is_data_set(path: Path) -> bool:
    """Rather than the file of one recording."""
    return path.is_dir() or path.name.lower().endswith(ARCHIVE_SUFFIXES) or shd.holds_data_set(path)


def open_source(
    root: Path, part: Part, reading: Reading, model: Task | None, track: Track, labelled: bool = True
) -> Source:
    """One part of the data set at `root`.

    model: what it is read for, if that exists yet.
    labelled: whether every sample must have a class.
    """
    if found := shd.find(root, part):
        return shd.read(*found, part, reading.over(model), track)
    if root.is_file() and not is_data_set(root):
        raise InputError(f"{root} is one file, and no data set. Give a folder, or a zip or tar file of one.")
    place, has_parts = find_part(root, part)
    tree = Tree(place)
    if trials := gesture.find(tree, part):
        return gesture.read(tree, trials, part, reading.over(model), track)
    return files.read(tree, list_part(tree, part, has_parts), part, reading, model, track, labelled)
