"""A data set with a file for each sample. Its class, recording and part come from its folders, or from its name."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np

from testbed.batches import Track
from testbed.data.dataset import Part
from testbed.data.formats import nmnist, read_recording, sound
from testbed.data.layouts.folders import Listing, MissingPart
from testbed.data.layouts.trees import Tree
from testbed.data.names import find_in_name
from testbed.data.raw import CHUNK_EVENTS, Chunk
from testbed.data.settings import Clips, Files, Reading, Task
from testbed.data.sources import Sample, Source, Store, part_of
from testbed.data.spool import Piece, Spool
from testbed.errors import InputError

HOLD_LABELS = ".npz", ".h5", ".hdf5"
# The Free Spoken Digit Dataset: DIGIT_SPEAKER_NUMBER.wav, of which numbers 0 to 4 are the test set.
FSDD_NAME = re.compile(r"\d_([^\W\d_]+)_\d+\.wav")
FSDD_SPEAKERS = {"george", "jackson", "lucas", "nicolas", "theo", "yweweler"}
FSDD_FILES = Files(label_pattern=r"^(\d)_[^\W\d_]+_\d+\.", test_pattern=r"_0*[0-4]\.")
FSDD_CLIPS = Clips(recording_pattern=r"^(\d_[^\W\d_]+_\d+)\.", subject_pattern=r"^\d_([^\W\d_]+)_")


def read(
    tree: Tree,
    listing: Listing,
    part: Part,
    reading: Reading,
    model: Task | None,
    track: Track,
    labelled: bool,
) -> Source:
    reading, audio = _settle(reading, model, listing), model.audio if model else reading.audio
    named = {"/".join(path): _describe(path, listing, reading, tree) for path in listing.paths}
    if not listing.has_parts:
        named = _split(named, part, reading.files.test_pattern, tree)
    files, samples = list(named), list(named.values())
    if labelled:
        _require_classes([sample for sample in samples if not sample.name.lower().endswith(HOLD_LABELS)])

    def decode(file: str) -> Chunk:
        with tree.on_disk(file) as path:
            return read_recording(path, reading.files, audio, tree.path(file))

    all_bin = all(file.lower().endswith(".bin") for file in files)
    store: Store
    if all_bin and not reading.clips.cut_us:
        store = _BinFiles(tree, files)
    else:
        store = Spool(map(decode, track(files, len(files), "Decoding the data")))
        samples = [
            own._replace(label=own.label or held) for own, held in zip(samples, store.labels, strict=True)
        ]
    if labelled:
        _require_classes(samples)
    like_nmnist = all_bin and {sample.label for sample in samples} <= set("0123456789")
    description = f"{'N-MNIST-format ' * like_nmnist}{part} recordings"
    is_sound = any(file.lower().endswith(sound.SUFFIXES) for file in files)
    has_parts = listing.has_parts or bool(reading.files.test_pattern)
    return Source(description, part, samples, store, reading, is_sound, has_parts=has_parts)


class _BinFiles:
    """A `Store` of `.bin` files, which are quick enough to decode each time."""

    sensor = 0, 0

    def __init__(self, tree: Tree, files: list[str]) -> None:
        self._tree, self._files = tree, files

    def pieces(self, indices: np.ndarray, until_us: int | None = None) -> Iterator[Piece]:
        contents, names, size = [], [], 0
        for row, index in enumerate(indices.tolist(), 1):
            contents.append(self._tree.read(self._files[index], nmnist.MAX_FILE_BYTES))
            names.append(self._tree.path(self._files[index]))
            size += len(contents[-1])
            # A batch of N-MNIST is one piece.
            if size >= 2 * CHUNK_EVENTS * nmnist.EVENT_BYTES or row == len(indices):
                yield np.arange(row - len(names), row), nmnist.decode_files(contents, names)
                contents, names, size = [], [], 0


def _settle(given: Reading, model: Task | None, listing: Listing) -> Reading:
    """The settings that are given, over the model's, over those of a data set that is known by its names."""
    names = [path[-1] for path in listing.paths]
    if (
        model
        and model.files.label_pattern
        and not any(re.search(model.files.label_pattern, n) for n in names)
    ):
        # These files are named in another way than the training set's, so none of its patterns applies.
        files = model.files.model_copy(update={"label_pattern": None, "test_pattern": None})
        model = model.model_copy(update={"files": files, "clips": Clips(cut_us=model.clips.cut_us)})
    reading = given.over(model)
    flat = all(len(path) == listing.classes + 1 for path in listing.paths)
    if not flat or not all(map(FSDD_NAME.fullmatch, names)):
        return reading
    # Whether other people's files are each a recording of their own is for the user to say.
    known = {name.split("_")[1] for name in names} <= FSDD_SPEAKERS
    return reading.over(
        Reading(FSDD_CLIPS if known else Clips(subject_pattern=FSDD_CLIPS.subject_pattern), FSDD_FILES)
    )


def _describe(path: list[str], listing: Listing, reading: Reading, tree: Tree) -> Sample:
    name, shown = path[-1], tree.path("/".join(path))
    clips, label_pattern = reading.clips, reading.files.label_pattern
    if label_pattern:
        label = find_in_name(label_pattern, name, "label_pattern", shown)
        folders = [folder for folder in path[listing.shared : -1] if folder != label]
    else:
        label, *folders = path[listing.classes : -1] or [""]
    recording = folders[0] if folders else ""
    if clips.recording_pattern:
        recording = find_in_name(clips.recording_pattern, name, "recording_pattern", shown)
    subject = ""
    if clips.subject_pattern:  # It may be in the name of the recording's folder.
        place = name if re.search(clips.subject_pattern, name) else "/".join(folders)
        subject = find_in_name(clips.subject_pattern, place, "subject_pattern", shown)
    return Sample(
        shown, label, recording, subject, "" if recording or clips.recording_pattern == "" else name
    )


def _split(named: dict[str, Sample], part: Part, test_pattern: str | None, tree: Tree) -> dict[str, Sample]:
    """The files of `part`, of a data set that has no folders for its parts."""

    def part_at(file: PurePosixPath, sample: Sample) -> Part:
        if test_pattern:
            return "Test" if re.search(test_pattern, file.name) else "Train"
        return part_of(sample.recording or file.stem)

    own = {file: sample for file, sample in named.items() if part_at(PurePosixPath(file), sample) == part}
    if own:
        return own
    if test_pattern:
        raise MissingPart(
            f"{tree.root} has no {part} files. The Test files are those that files.test_pattern '{test_pattern}' finds."
        )
    raise MissingPart(f"{tree.root} has too few recordings to set any aside as {part}. Bring more.")


def _require_classes(samples: list[Sample]) -> None:
    if stray := next((sample for sample in samples if not sample.label), None):
        raise InputError(
            f"{stray.name} is in no class's folder. Expected Train/<class>/<file>, or two or more folders of "
            "classes. Move it, or set files.label_pattern to find the class in each file's name."
        )
