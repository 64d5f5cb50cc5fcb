"""Someone's SigMF recording, read a piece at a time."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from testbed.data.raw import Unreadable, reading

PIECE_SAMPLES = 1 << 19


class Recording:
    """stretches: the first sample, the end, and the place on the recorder's own sample clock, of each run of
    samples that has no gap. A capture starts a new one only if its `core:global_index` says so.
    """

    def __init__(self, path: str | Path) -> None:
        import sigmf

        self.name = str(path)
        with reading(self.name):
            if not Path(path).exists() and not Path(f"{path}.sigmf-meta").exists():
                raise Unreadable("does not exist. Give a SigMF recording's .sigmf-meta file.")
            self._file = file = sigmf.sigmffile.fromfile(str(path), skip_checksum=True)
            self.sample_rate = float(file.get_global_field("core:sample_rate") or 0)
            if not 0 < self.sample_rate < np.inf:
                raise Unreadable("states no sample rate. Add core:sample_rate to its metadata.")
            if not file.is_complex_data or file.get_global_field("core:num_channels", 1) != 1:
                raise Unreadable("must hold one channel of complex samples. Convert it.")
            if file.data_file is None and file.data_buffer is None:
                raise Unreadable("has no samples: its .sigmf-data file is missing.")
            self.samples = int(file.sample_count)
            self.stretches = self._stretches(file.get_captures())

    def read(self, first: int, end: int) -> Iterator[np.ndarray]:
        """complex64 [sample], in pieces. Integers are scaled so that their type's full scale is 1."""
        for start in range(first, end, PIECE_SAMPLES):
            with reading(self.name):
                piece = self._file.read_samples(start, min(PIECE_SAMPLES, end - start)).astype(np.complex64)
                if not np.isfinite(piece.view(np.float32)).all():
                    raise Unreadable("holds samples that are not numbers. Check its core:datatype.")
            yield piece

    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.sample_rate).encode())
        for piece in self.read(0, self.samples):
            digest.update(piece.data)
        return digest.hexdigest()

    def _stretches(self, captures: list[dict]) -> list[tuple[int, int, int]]:
        offset, starts = int(self._file.get_global_field("core:offset", 0)), [(0, 0)]
        indexed = [own for own in captures if "core:global_index" in own]
        for own in indexed:
            first = own["core:sample_start"] - offset
            place = own["core:global_index"] - indexed[0]["core:global_index"]
            place += indexed[0]["core:sample_start"] - offset
            if first < starts[-1][0] or place - first < starts[-1][1] - starts[-1][0]:
                raise Unreadable("has captures that run backwards. Sort them, or remove core:global_index.")
            if place - first > starts[-1][1] - starts[-1][0] and first < self.samples:
                starts.append((first, place))
        ends = [first for first, _ in starts[1:]] + [self.samples]
        return [(first, end, place) for (first, place), end in zip(starts, ends, strict=True)]
