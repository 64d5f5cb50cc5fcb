"""Decoded recordings in temporary files, so that slow formats are decoded once and memory stays flat."""

import copy
import tempfile
import weakref
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numba import types

from testbed.data.events import Events
from testbed.data.raw import CHUNK_EVENTS, Chunk
from testbed.errors import InputError
from testbed.kernels import inner_kernel

MAX_CLIPS = 5_000_000
# Some raw events of a batch, and whose they are: int64 [recording], positions in the batch. A long recording comes
# in several pieces, in order.
Piece = tuple[np.ndarray, Events]

_pread = types.ExternalFunction("pread", types.intp(types.intc, types.intp, types.intp, types.int64))


@inner_kernel
def _read_runs(file: int, firsts: np.ndarray, bounds: np.ndarray, address: int) -> bool:
    """In Python, threads would hand each other the GIL at every sample."""
    for run in range(len(firsts)):
        size = 4 * (bounds[run + 1] - bounds[run])
        if _pread(file, address + 4 * bounds[run], size, 4 * firsts[run]) != size:
            return False
    return True


class _Column:
    """Numbers of four bytes in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, values: np.ndarray) -> None:
        try:
            self._file.write(values.data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot keep the decoded events in {tempfile.gettempdir()}: {error.strerror}. "
                "They take 8 bytes each. Make room, or set TMPDIR."
            ) from error

    def read(self, firsts: Sequence[int], bounds: np.ndarray, dtype: type) -> np.ndarray:
        """Runs of numbers from `firsts` on, each filling the space between two of `bounds`."""
        values: np.ndarray = np.empty(bounds[-1], dtype)
        if not _read_runs(self._file.fileno(), np.array(firsts), bounds, values.ctypes.data):
            raise OSError(f"Cannot read the decoded events back from {tempfile.gettempdir()}.")
        return values

    def __getitem__(self, index: int) -> int:
        return int(self.read([index], np.arange(2), np.int32)[0])


class Spool:
    """labels: what each file gave as its class, or "". sensor: the largest size that any stated."""

    def __init__(self, recordings: Iterable[Chunk]) -> None:
        self._pixels, self._times = _Column(), _Column()
        self.labels: list[str] = []
        self.sensor = 0, 0
        sizes = [0]
        for whole in recordings:
            self._pixels.append(whole.pixels)
            self._times.append(whole.times)
            sizes.append(len(whole.times))
            self.labels.append(whole.label)
            self.sensor = max(self.sensor[0], whole.sensor[0]), max(self.sensor[1], whole.sensor[1])
            del whole  # Or two long recordings would be in memory at once.
        bounds = np.cumsum(sizes)
        # [sample, 3]: its first event, the one after its last, and the time that it is counted from.
        self._spans = np.column_stack([bounds[:-1], bounds[1:], np.zeros_like(bounds[1:])])

    def pieces(self, indices: np.ndarray, until_us: int | None = None) -> Iterator[Piece]:
        """These samples' events. Those from `until_us` on may be left out."""
        spans, size = [], 0
        for row, (first, stop, origin) in enumerate(self._spans[indices].tolist()):
            if until_us is not None and stop - first > CHUNK_EVENTS // 32:
                stop = bisect_left(self._times, origin + until_us, first, stop)
            while True:  # Even an empty sample has a span.
                length = stop - first if stop - first < CHUNK_EVENTS else CHUNK_EVENTS
                spans.append((row, first, length, origin))
                first, size = first + length, size + length
                if size >= CHUNK_EVENTS:
                    yield self._read(spans)
                    spans, size = [], 0
                if first == stop:
                    break
        if spans:
            yield self._read(spans)

    def cut(self, clip_us: int) -> tuple["Spool", np.ndarray]:
        """A spool of every whole clip, empty or not, and the sample that each is from. A short sample is one clip."""
        ends = np.array(
            [self._times[stop - 1] if stop > first else 0 for first, stop, _ in self._spans.tolist()]
        )
        # A last clip that is nearly whole counts, since a recording seldom ends on an event.
        counts = np.maximum((ends / clip_us + 0.1).astype(np.int64), 1)
        if counts.sum() > MAX_CLIPS:
            raise InputError(f"cut_us = {clip_us:,} makes over the limit of {MAX_CLIPS:,} clips. Raise it.")
        spans = []
        for sample, count in enumerate(counts):
            origins = np.arange(count + 1) * clip_us
            before = (np.searchsorted(raw.times, origins) for _, raw in self.pieces(np.array([sample])))
            edges = sum(before, self._spans[sample, 0])
            spans.append(np.column_stack([edges[:-1], edges[1:], origins[:-1]]))
        clips = copy.copy(self)
        clips._spans = np.concatenate(spans)
        return clips, np.repeat(np.arange(len(counts)), counts)

    def _read(self, spans: list[tuple[int, int, int, int]]) -> Piece:
        rows, firsts, sizes, origins = zip(*spans, strict=True)
        bounds = np.cumsum([0, *sizes])
        times = self._times.read(firsts, bounds, np.int32)
        if any(origins):
            times -= np.repeat(np.array(origins, np.int32), sizes)
        return np.array(rows), Events(self._pixels.read(firsts, bounds, np.uint32), times, bounds)
