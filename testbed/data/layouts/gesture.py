"""DVS128 Gesture as IBM distributes it: trials in AEDAT 3.1, a table of gestures for each, and two lists of trials.

Each gesture is a sample, and a trial is the recording that its gestures are clips of.
"""

import csv
from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np

from testbed.batches import Track
from testbed.data.dataset import Part
from testbed.data.formats import read_recording
from testbed.data.formats.text import ENCODING
from testbed.data.layouts.folders import MissingPart
from testbed.data.layouts.trees import Tree
from testbed.data.raw import Chunk, Unreadable, reading
from testbed.data.settings import Reading
from testbed.data.sources import Sample, Source
from testbed.data.spool import Spool
from testbed.errors import InputError

LISTS = {"Train": "trials_to_train.txt", "Test": "trials_to_test.txt"}
COLUMNS = "class", "startTime_usec", "endTime_usec"
SENSOR = 128, 128
MAX_TEXT_BYTES = 1 << 20
GESTURES = (
    "hand_clapping", "right_hand_wave", "left_hand_wave", "right_arm_clockwise", "right_arm_counter_clockwise",
    "left_arm_clockwise", "left_arm_counter_clockwise", "arm_roll", "air_drums", "air_guitar", "other_gestures",
)  # fmt: skip


def find(tree: Tree, part: Part) -> list[str]:
    """The files of this part's trials, or none if the tree is no such data set."""
    lists = [name for name in tree.names if name.endswith(tuple(LISTS.values()))]
    if not lists or not any(name.endswith(".aedat") for name in tree.names):
        return []
    own = [name for name in lists if name.endswith(LISTS[part])]
    if len(own) > 1:
        raise InputError(f"{tree.root} holds both {own[0]} and {own[1]}. Give the folder that you mean.")
    names = dict.fromkeys(line.strip() for name in own for line in _lines(tree, name) if line.strip())
    if not names:
        raise MissingPart(f"{tree.root} has no {LISTS[part]} with trials in it, which this command reads.")
    trials = [str(PurePosixPath(own[0]).parent / name) for name in names]
    if missing := {*trials, *map(_table_of, trials)} - {*tree.names}:
        raise InputError(
            f"{tree.path(min(missing))} is missing. Restore it, or take its trial out of {own[0]}."
        )
    return trials


def read(tree: Tree, trials: list[str], part: Part, settings: Reading, track: Track) -> Source:
    gestures = {trial: _gestures(tree, _table_of(trial)) for trial in trials}
    samples = []
    for trial, own in gestures.items():
        recording = PurePosixPath(trial).stem
        subject = recording.partition("_")[0]
        samples += [
            Sample(f"{tree.path(trial)}, gesture {number}", label, recording, subject)
            for number, (label, _, _) in enumerate(own, 1)
        ]

    def decode() -> Iterator[Chunk]:
        for trial in track(trials, len(trials), "Decoding the data"):
            with tree.on_disk(trial) as path:
                whole = read_recording(path, settings.files, None, tree.path(trial))
            for _, start, end in gestures[trial]:
                own = slice(*np.searchsorted(whole.times, np.array([start, end]) - whole.origin))
                if own.start == own.stop:
                    raise InputError(
                        f"{tree.path(trial)} has no event from {start:,} to {end:,} µs, where its table has a "
                        "gesture. Replace it, or remove that line."
                    )
                yield Chunk(whole.pixels[own], whole.times[own] - np.int32(start - whole.origin), SENSOR)

    return Source(
        f"DVS128 Gesture {part} recordings",
        part,
        samples,
        Spool(decode()),
        settings,
        classes=GESTURES,
        has_parts=True,
    )


def _table_of(trial: str) -> str:
    return f"{trial.removesuffix('.aedat')}_labels.csv"


def _lines(tree: Tree, name: str) -> list[str]:
    with reading(tree.path(name)):
        return tree.read(name, MAX_TEXT_BYTES).decode(ENCODING).splitlines()


def _gestures(tree: Tree, table: str) -> list[tuple[str, int, int]]:
    """Each one's class, start and end."""
    gestures, rows = [], csv.DictReader(_lines(tree, table), skipinitialspace=True)
    with reading(tree.path(table)):
        for row in rows:
            cells = [(row.get(column) or "").strip() for column in COLUMNS]
            label, start, end = map(int, cells) if all(map(str.isdecimal, cells)) else (0, 0, 0)
            if not 1 <= label <= len(GESTURES) or end <= start:
                raise Unreadable(
                    f"has no gesture in line {rows.line_num}. Give its class from 1 to {len(GESTURES)}, its start "
                    f"and its end, under the header {','.join(COLUMNS)}."
                )
            gestures.append((GESTURES[label - 1], start, end))
    return gestures
