"""Decoded recordings in temporary files, so that slow formats are decoded once and memory stays flat."""

import os
import tempfile
import weakref
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from testbed.data.events import Events
from testbed.errors import InputError


class Spool:
    """bounds: int64 [recording + 1], where each one's events begin."""

    def __init__(self, recordings: Iterable[Events]) -> None:
        self._files = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        for file in self._files:
            weakref.finalize(self, file.close)
        sizes = [0]
        for raw in recordings:
            try:
                for file, values in zip(self._files, (raw.pixels, raw.times), strict=True):
                    file.write(values.tobytes())
                    file.flush()
            except OSError as error:
                raise InputError(
                    f"Cannot keep the decoded events in {tempfile.gettempdir()}: {error.strerror}. "
                    "They take 8 bytes each. Make room, or set TMPDIR."
                ) from error
            sizes.append(len(raw.times))
        self.bounds = np.cumsum(sizes)

    def read(self, indices: np.ndarray) -> Events:
        return self.read_spans(self.bounds[indices], self.bounds[indices + 1])

    def read_spans(self, firsts: np.ndarray, stops: np.ndarray) -> Events:
        """A recording from each span of the file's events."""
        bounds = np.append(0, np.cumsum(stops - firsts))
        raw = Events(np.empty(bounds[-1], np.uint32), np.empty(bounds[-1], np.int32), bounds)
        for file, values in zip(self._files, (raw.pixels, raw.times), strict=True):
            for first, (begin, end) in zip(firsts.tolist(), pairwise(bounds.tolist()), strict=True):
                os.preadv(file.fileno(), [values[begin:end].data], first * values.itemsize)
        return raw
