"""Event files of every known format, each read a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path

from testbed.data.formats import aedat, arrays, nmnist, prophesee, sound, text
from testbed.data.raw import Chunk, Unreadable, gather, reading
from testbed.data.settings import Audio, Files

READERS = {
    ".bin": nmnist.read,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".h5": arrays.read_hdf5,
    ".hdf5": arrays.read_hdf5,
    ".raw": prophesee.read_raw,
    ".dat": prophesee.read_dat,
    ".aedat": aedat.read_version_3,
    ".aedat4": aedat.read_version_4,
    **dict.fromkeys(text.SUFFIXES, text.read),
}
SUFFIXES = (*READERS, *sound.SUFFIXES)
UNSUPPORTED = {
    ".mat": "MATLAB",
    ".bag": "ROS bag",
    ".mcap": "ROS bag",
    ".es": "Event Stream",
    ".aedat2": "AEDAT 2",
    ".aedatz": "compressed jAER",
    ".pkl": "pickle",
    ".pt": "torch",
    ".parquet": "Parquet",
    ".xlsx": "Excel",
    ".mp3": "MP3",
}


def read_chunks(path: Path, files: Files, audio: Audio | None, name: str | None = None) -> Iterator[Chunk]:
    """A file's events, however many it has. `audio` makes events of sound, and `name` is for messages."""
    suffix = path.suffix.lower()
    with reading(name or str(path)):
        if suffix in sound.SUFFIXES:
            yield from sound.read(path, audio)
        elif suffix in READERS:
            yield from READERS[suffix](path, files)
        else:
            raise Unreadable(not_supported(suffix))


def read_recording(path: Path, files: Files, audio: Audio | None, name: str | None = None) -> Chunk:
    """A file as one sample: see `gather`."""
    with reading(name or str(path)):
        return gather(read_chunks(path, files, audio, name))


def not_supported(suffix: str) -> str:
    """Worded to follow a file's name."""
    kind = f"the {UNSUPPORTED[suffix]} format" if suffix in UNSUPPORTED else "a format"
    known = ", ".join(SUFFIXES)
    return f"is in {kind} ({suffix or 'no suffix'}), which is not supported. Convert it to one of {known}."
