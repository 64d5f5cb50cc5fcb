"""One file of any known format, as a raw recording."""

import io
import re
import tempfile
from pathlib import Path

import numpy as np

from testbed.archives import open_archive
from testbed.data.events import Events
from testbed.data.nmnist import decode_files
from testbed.data.raw import MAX_EVENTS, from_columns
from testbed.errors import InputError

SUFFIXES = (".bin", ".npy", ".npz", ".raw", ".dat", ".aedat4")
MAX_FILE_BYTES = 1 << 30
PROPHESEE_HEADER = re.compile(rb"(?:% [\t\r -~]*\n)*")


def decode_file(content: bytes, name: str) -> Events:
    """The recording in a file's `content`, by the suffix of its `name`."""
    suffix = Path(name).suffix.lower()
    if suffix == ".bin":
        return decode_files([content], [name])
    try:
        columns = _numpy(content) if suffix in (".npy", ".npz") else _camera(content, suffix)
    except ImportError as error:
        raise InputError(f"{name} needs faery. Add the `events` extra, or `pip install faery`.") from error
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # On a damaged file, NumPy raises whatever it trips over, and faery panics.
        raise InputError(f"Cannot read {name}: {error}. Replace or remove it.") from error
    return from_columns(columns, name)


def _numpy(content: bytes) -> object:
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return np.load(io.BytesIO(content))
    arrays = dict(open_archive(content, MAX_FILE_BYTES))
    return arrays.popitem()[1] if len(arrays) == 1 else arrays


def _camera(content: bytes, suffix: str) -> np.ndarray:
    import faery

    if suffix != ".aedat4":
        _require_whole_words(content, suffix)
    packets, count = [np.zeros(0, faery.EVENTS_DTYPE)], 0
    # faery reads paths only, and the file may have come out of a zip archive.
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"recording{suffix}")).write_bytes(content)
        for packet in faery.events_stream_from_file(path):
            packets.append(packet)
            if (count := count + len(packet)) > MAX_EVENTS:
                raise ValueError(f"it has over the limit of {MAX_EVENTS:,} events")
    return np.concatenate(packets)


def _require_whole_words(content: bytes, suffix: str) -> None:
    """Prophesee's formats have no end mark, and their reader passes over a cut in silence."""
    header = PROPHESEE_HEADER.match(content)[0].lower()  # type: ignore[index]
    if not header:
        raise ValueError("it has no Prophesee header")
    preamble, word = (2, 8) if suffix == ".dat" else (0, 4 if re.search(rb"evt ?2", header) else 2)
    if (len(content) - len(header) - preamble) % word:
        raise ValueError("it is cut off in the middle of an event")
