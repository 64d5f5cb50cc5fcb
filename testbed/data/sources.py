"""Labelled raw recordings, from a folder or from a program, read a batch at a time."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from testbed.batches import Track
from testbed.data import formats, nmnist
from testbed.data.dataset import Part
from testbed.data.events import Events
from testbed.data.folders import Entry, list_part, part_of
from testbed.data.raw import from_columns
from testbed.data.spool import Spool
from testbed.data.trees import Tree
from testbed.errors import InputError

SECOND_LOOKS = 20


@dataclass(frozen=True, eq=False)
class Source:
    """Each list has an entry per file or pair. A program's samples are of no `part`.

    recordings: the name of the recording that each was cut from, or "" if it stands alone.
    read: the raw events of these entries.
    spool: where they are kept, unless they are `.bin` files, which are quick enough to read each time.
    """

    description: str
    part: str
    names: list[str]
    labels: list[str]
    recordings: list[str]
    read: Callable[[np.ndarray], Events]
    spool: Spool | None = None


def folder_source(root: Path, part: Part, pattern: str | None, spooled: bool, track: Track) -> Source:
    """One part of the data set at `root`. `pattern` finds a recording's name in the names of its clips."""
    tree, listed, has_parts = list_part(root, part)
    pairs = [(entry, _recording(entry, pattern, tree)) for entry in listed]
    if not has_parts:
        pairs = [(e, name) for e, name in pairs if part_of(name or PurePosixPath(e.name).stem) == part]
    if not pairs:
        raise InputError(f"{root} has too few recordings to set any aside as {part}. Bring more.")
    entries, recordings = map(list, zip(*pairs, strict=True))
    names, labels = [tree.path(entry.name) for entry in entries], [entry.label for entry in entries]
    all_bin = all(entry.name.lower().endswith(".bin") for entry in entries)
    like_nmnist = all_bin and set(labels) <= set("0123456789")
    description = f"{'N-MNIST-format ' * like_nmnist}{part} recordings"

    def read_bin(indices: np.ndarray) -> Events:
        contents = [tree.read(entries[index].name, nmnist.MAX_FILE_BYTES) for index in indices]
        return nmnist.decode_files(contents, [names[index] for index in indices])

    if all_bin and not spooled:
        return Source(description, part, names, labels, recordings, read_bin)
    decoded = (
        formats.decode_file(tree.read(e.name, formats.MAX_FILE_BYTES), tree.path(e.name)) for e in entries
    )
    spool = Spool(track(decoded, len(entries), "Decoding the data"))
    return Source(description, part, names, labels, recordings, spool.read, spool)


def given_source(samples: Any) -> Source:
    """`(events, label)` pairs as Tonic yields them, or `(events, label, recording)` for clips."""
    if not hasattr(samples, "__iter__") and not hasattr(samples, "__getitem__"):
        raise InputError(f"data must be a path or a data set of (events, label) pairs, not {samples!r}.")
    labels, recordings = [], []

    def decode() -> Iterable[Events]:
        # Tonic's and torch's data sets have a length, and need not raise IndexError past it.
        indexed = hasattr(samples, "__len__") and not hasattr(samples, "__iter__")
        each = map(samples.__getitem__, range(len(samples))) if indexed else samples
        for number, sample in enumerate(each):
            if not isinstance(sample, tuple | list) or len(sample) not in (2, 3):
                raise InputError(
                    f"Sample {number} of the data is not (events, label) or (events, label, recording)."
                )
            if any(np.size(value) != 1 for value in sample[1:]):
                raise InputError(
                    f"Sample {number} of the data has several labels. Give its class as one value."
                )
            label, *recording = (str(np.asarray(value).item()) for value in sample[1:])
            labels.append(label)
            recordings.append("".join(recording))
            yield from_columns(sample[0], f"Sample {number} of the data")

    spool = Spool(decode())
    if not labels:
        raise InputError("The data yields no samples. An iterator can be read only once.")
    if hasattr(samples, "__getitem__"):
        for number in range(min(len(labels), SECOND_LOOKS)):
            again = from_columns(samples[number][0], f"Sample {number} of the data")
            if again.hashes()[0, 0] != spool.read(np.array([number])).hashes()[0, 0]:
                raise InputError(
                    f"Sample {number} of the data has other events each time it is read, so training samples "
                    "could not be told from new ones. Give the data set without its random transform."
                )
    names = [f"sample {number}" for number in range(len(labels))]
    return Source("recordings given by a program", "", names, labels, recordings, spool.read, spool)


def _recording(entry: Entry, pattern: str | None, tree: Tree) -> str:
    if not pattern:
        return entry.recording
    match = re.search(pattern, PurePosixPath(entry.name).name)
    if not match or not (name := match[last := match.lastindex or 0]):
        raise InputError(
            f"recording_pattern '{pattern}' finds no name in {tree.path(entry.name)}. Correct either one."
        )
    if any(0 <= match.start(group) < match.start(last) for group in range(1, last)):
        raise InputError(
            f"recording_pattern '{pattern}' has several groups, so the recording's name is unclear. Put one "
            "pair of brackets around that name, and write any other as (?:…)."
        )
    return name
