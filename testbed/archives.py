"""NumPy's `.npz` archives, from whoever made them."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

# What NumPy and zipfile raise on a damaged or encrypted one.
DAMAGE = OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error


def open_archive(content: bytes | BinaryIO, limit: int) -> Mapping[str, np.ndarray]:
    """The arrays by name, if they come to at most `limit` bytes. Each is read when asked for, and a pickle refused."""
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    archive = np.lib.npyio.NpzFile(file)  # type: ignore[arg-type]
    if sum(entry.file_size for entry in archive.zip.infolist()) > limit:
        raise ValueError(f"it unpacks to over the limit of {limit >> 20:,} MiB")
    return archive
