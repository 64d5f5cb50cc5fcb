"""The Spiking Heidelberg data sets, SHD and SSC: one HDF5 file for each part, with times in seconds."""

import gzip
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from testbed.batches import Track
from testbed.data.dataset import Part
from testbed.data.formats.arrays import as_text
from testbed.data.formats.columns import to_chunk
from testbed.data.layouts.folders import MissingPart
from testbed.data.raw import Chunk, Unreadable, gather, reading
from testbed.data.settings import Reading
from testbed.data.sources import Sample, Source, part_of
from testbed.data.spool import Spool
from testbed.errors import InputError

FILE = re.compile(r".*\.(h5|hdf5)(\.gz|\.zip)?", re.IGNORECASE)
PART_FILE = re.compile(r"(.*)(train|test)\.(?:h5|hdf5)(?:\.gz|\.zip)?", re.IGNORECASE)
COCHLEA = 700, 1


def find(root: Path, part: Part) -> tuple[Path, bool] | None:
    """The file to read and whether it holds `part` alone, or None if `root` is no such data set."""
    if root.is_file():
        if not holds_data_set(root):
            return None
        if not (own := PART_FILE.fullmatch(root.name)):
            return root, False
        paths = [path for path in root.parent.iterdir() if path.name.startswith(own[1] + own[2][0])]
    else:
        paths = [*root.glob("*.[hH]*5*"), *root.glob("*/*t[re][as]*.[hH]*5*")]
    parts = {path: match for path in sorted(paths) if (match := PART_FILE.fullmatch(path.name))}
    if not parts or not holds_data_set(min(parts)):
        return None
    found = {path: match[1] for path, match in parts.items() if match[2].lower() == part.lower()}
    if not found:
        raise MissingPart(
            f"{root} has no file for {part}, such as shd_{part.lower()}.h5, which this command reads."
        )
    if len(set(found.values())) > 1:
        raise InputError(f"{root} holds both {min(found)} and {max(found)}. Give the one that you mean.")
    return min(found, key=lambda path: len(path.name)), True  # Unpacked, if it is there in both forms.


def holds_data_set(path: Path) -> bool:
    """Rather than one recording. A packed file is taken to, since recordings are not read packed."""
    if not FILE.fullmatch(path.name):
        return False
    if path.suffix.lower() in (".gz", ".zip"):
        return True
    with _open(path) as file:
        return "spikes/times" in file


def read(path: Path, has_parts: bool, part: Part, settings: Reading, track: Track) -> Source:
    with _open(path) as file:
        times, units, labels = file["spikes/times"], file["spikes/units"], file["labels"][()].tolist()
        speakers = file["extra/speaker"][()].tolist() if "extra/speaker" in file else [""] * len(labels)
        if not len(times) == len(units) == len(labels) == len(speakers):
            raise Unreadable("must have times, units, a label and any speaker for every sample.")
        classes = tuple(map(as_text, file["extra/keys"][()].tolist())) if "extra/keys" in file else ()
        if classes and not all(0 <= label < len(classes) for label in labels):
            raise Unreadable(f"has a label outside its {len(classes)} extra/keys. Replace it.")
        numbers = [n for n in range(len(labels)) if has_parts or part_of(str(n)) == part]
        if not numbers:
            raise MissingPart(f"{path} has too few samples for {part}. Bring more.")
        samples = [
            Sample(
                f"{path}, sample {n}",
                classes[labels[n]] if classes else as_text(labels[n]),
                "",
                as_text(speakers[n]),
            )
            for n in numbers
        ]
        sensor = COCHLEA if path.name.lower().startswith(("shd", "ssc")) else (0, 0)

        def decode(number: int, sample: Sample) -> Chunk:
            with reading(sample.name):
                t, x = np.asarray(times[number]), np.asarray(units[number])
                if t.shape != x.shape:
                    raise Unreadable("has more times than units, or fewer. Replace the file.")
                return gather([to_chunk({"t": t, "x": x}, "s")._replace(sensor=sensor)])

        spool = Spool(map(decode, track(numbers, len(numbers), "Decoding the data"), samples))
    return Source(
        f"SHD-format {part} recordings", part, samples, spool, settings, classes=classes, has_parts=has_parts
    )


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import h5py

    with reading(str(path)), ExitStack() as stack:
        source: Any = path
        if (suffix := path.suffix.lower()) in (".gz", ".zip"):
            if suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(path))
                packed: Any = archive.open(max(archive.infolist(), key=lambda member: member.file_size))
            else:
                packed = gzip.open(path)  # noqa: SIM115
            source = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stack.enter_context(packed), source)
        yield stack.enter_context(h5py.File(source, "r"))
