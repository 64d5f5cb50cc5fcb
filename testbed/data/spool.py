"""Decoded recordings in temporary files, so that slow formats are decoded once and memory stays flat."""

import copy
import os
import tempfile
import weakref
from bisect import bisect_left
from collections.abc import Iterable, Iterator

import numpy as np

from testbed.data.events import Events
from testbed.data.raw import CHUNK_EVENTS, Chunk
from testbed.errors import InputError

MAX_CLIPS = 5_000_000
# Some raw events of a batch, and whose they are: int64 [recording], positions in the batch. A long recording comes
# in several pieces, in order.
Piece = tuple[np.ndarray, Events]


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

    def read_into(self, values: np.ndarray, first: int) -> None:
        os.preadv(self._file.fileno(), [values.data], 4 * first)

    def __getitem__(self, index: int) -> int:
        self.read_into(value := np.zeros(1, np.int32), index)
        return int(value[0])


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
            for begin in range(first, max(stop, first + 1), CHUNK_EVENTS):
                spans.append((row, begin, min(stop - begin, CHUNK_EVENTS), origin))
                if (size := size + spans[-1][2]) >= CHUNK_EVENTS:
                    yield self._read(spans)
                    spans, size = [], 0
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
        bounds = np.cumsum([0, *(size for _, _, size, _ in spans)])
        raw = Events(np.empty(bounds[-1], np.uint32), np.empty(bounds[-1], np.int32), bounds)
        for begin, (_, first, size, origin) in zip(bounds.tolist(), spans, strict=False):
            own = slice(begin, begin + size)
            self._pixels.read_into(raw.pixels[own], first)
            self._times.read_into(raw.times[own], first)
            raw.times[own] -= origin
        return np.array([row for row, *_ in spans]), raw
