"""Events with timestamps, and spikes in time steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from testbed.kernels import kernel


@dataclass(frozen=True)
class Events:
    """A batch of recordings, end to end, each in time order.

    pixels: unsigned [event], (polarity · rows + y) · columns + x; `testbed.data.raw` packs them otherwise.
    times: int32 [event], microseconds since the recording began.
    bounds: int64 [recording + 1], where each recording's events begin.
    """

    pixels: np.ndarray
    times: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, recordings: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Events":
        """From the pixels and times of each of one or more recordings."""
        pixels, times = zip(*recordings, strict=True)
        bounds = np.cumsum([0, *map(len, pixels)])
        return cls(np.concatenate(pixels).astype(np.uint32), np.concatenate(times).astype(np.int32), bounds)

    @classmethod
    def join(cls, batches: Sequence["Events"]) -> "Events":
        return cls.of([own.recording(index) for own in batches for index in range(len(own))])

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def recording(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Its pixels and times."""
        own = slice(self.bounds[index], self.bounds[index + 1])
        return self.pixels[own], self.times[own]

    def hashes(self) -> np.ndarray:
        """uint64 [recording, 2]: a fingerprint, and a checksum that also depends on the timestamps.

        The fingerprint hashes the event count per pixel and polarity, so it knows a recording
        whatever its name, binning or timing.
        """
        return _sum_hashes(self.pixels, self.times, self.bounds)


@dataclass(frozen=True)
class SpikeTrains:
    """A batch of sparse binary frames.

    pixels: uint16 [spike], the active inputs; none twice in a step.
    bounds: int64 [frame, step + 1]; step t of frame f is `pixels[bounds[f, t]:bounds[f, t + 1]]`.
        Frames may share or skip parts of `pixels`.
    """

    pixels: np.ndarray
    bounds: np.ndarray

    def __len__(self) -> int:
        return len(self.bounds)

    @property
    def steps(self) -> int:
        return self.bounds.shape[1] - 1

    def counts(self) -> np.ndarray:
        """int64 [frame, step]: how many inputs are active."""
        return np.diff(self.bounds, axis=1)

    def windows(self, frames: np.ndarray, starts: np.ndarray, stop: int) -> "SpikeTrains":
        """`stop` steps for each of `frames`: its steps from `starts` up to `stop`, then silence."""
        steps = np.minimum(starts[:, None] + np.arange(stop + 1), stop)
        return SpikeTrains(self.pixels, self.bounds[frames[:, None], steps])

    def first(self, steps: int) -> "SpikeTrains":
        """No more than the first `steps` of each frame."""
        return SpikeTrains(self.pixels, np.ascontiguousarray(self.bounds[:, : steps + 1]))

    def packed(self) -> "SpikeTrains":
        """The same frames, end to end in `pixels` with nothing between them."""
        first, last = self.bounds[:, 0], self.bounds[:, -1]
        pixels = np.concatenate([self.pixels[:0], *map(self.pixels.__getitem__, map(slice, first, last))])
        return SpikeTrains(pixels, self.bounds + (np.cumsum(last - first) - last)[:, None])

    def dense(self, inputs: int) -> np.ndarray:
        """bool [frame, step, input]."""
        dense = np.zeros((len(self) * self.steps, inputs), bool)
        dense[np.repeat(np.arange(len(dense)), self.counts().ravel()), self.packed().pixels] = True
        return dense.reshape(len(self), self.steps, inputs)


@kernel
def _sum_hashes(pixels: np.ndarray, times: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    # Stored models and runs hold these values: the mixing function (SplitMix64's) must never change.
    sums = np.zeros((len(bounds) - 1, 2), np.uint64)
    for recording in range(len(sums)):
        own = pixels[bounds[recording] : bounds[recording + 1]]
        own_times = times[bounds[recording] : bounds[recording + 1]]
        total = timed = np.uint64(0)
        for event in range(len(own)):
            x = (np.uint64(own[event]) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            total += x ^ (x >> np.uint64(31))
            timed += x * np.uint64(own_times[event])
        sums[recording, 0], sums[recording, 1] = total, timed
    return sums
