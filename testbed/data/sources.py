"""Labelled raw recordings, wherever they are from."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from testbed.data.dataset import Part
from testbed.data.settings import Reading
from testbed.data.spool import Piece

TEST_EVERY = 5


class Store(Protocol):
    """Raw events, read in pieces of a bounded size. `sensor` is the size that the files state, or zeros."""

    sensor: tuple[int, int]

    def pieces(self, indices: np.ndarray, until_us: int | None = None) -> Iterator[Piece]:
        """These samples' events. Those from `until_us` on may be left out."""


class Sample(NamedTuple):
    """A file, or whatever else holds one labelled sample.

    name: where it is, for messages. The last number in it is the sample's number.
    recording: the name of the recording that it was cut from, or "" if it stands alone.
    subject: who it is of, or "".
    undeclared: its file's name, if nobody has said whether it stands alone.
    """

    name: str
    label: str
    recording: str = ""
    subject: str = ""
    undeclared: str = ""


@dataclass(frozen=True, eq=False)
class Source:
    """One part of a data set, or a program's samples, which are of no `part`.

    reading: the settings that it was read with, including those that its layout implies.
    classes: the classes in the data set's own order, if it has one.
    uncut: for samples that a program cut, by their index, where in `wholes` each one's recording is.
    has_parts: as in `Dataset`.
    """

    description: str
    part: str
    samples: list[Sample]
    store: Store
    reading: Reading
    is_sound: bool = False
    classes: tuple[str, ...] = ()
    uncut: dict[int, int] = field(default_factory=dict)
    wholes: Store | None = None
    has_parts: bool = False


def part_of(name: str) -> Part:
    """Where a recording of this name goes, in a data set that has no Train and Test."""
    return "Test" if zlib.crc32(name.encode(errors="replace")) % TEST_EVERY == 0 else "Train"
