"""NumPy's `.npz` archives, from whoever made them."""

import io
import zipfile
import zlib

import numpy as np

# What NumPy and zipfile raise on a damaged or encrypted one.
DAMAGE = OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error


def unpack(content: bytes, limit: int) -> dict[str, np.ndarray]:
    """Every array by name, if they come to at most `limit` bytes. Pickles are refused."""
    with np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:  # type: ignore[arg-type]
        if sum(entry.file_size for entry in archive.zip.infolist()) > limit:
            raise ValueError(f"it unpacks to over the limit of {limit >> 20:,} MiB")
        return dict(archive)
