"""What a sensor sees when nothing happens: Bernoulli noise, or windows of the user's own recordings."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.kernels import kernel

MAX_RATE = 0.99


def bernoulli(inputs: int, rates: np.ndarray, shown: np.ndarray, rng: np.random.Generator) -> SpikeTrains:
    """Each input is active with its frame's chance, `rates` [frame], in the steps `shown`, bool [frame, step]."""
    rates = np.minimum(rates, MAX_RATE)
    # Gaps between Bernoulli events are geometric. Draw ten standard deviations more than the mean need.
    expected = inputs * math.fsum(shown.sum(axis=1) * rates)
    draws = int(expected + 10 * math.sqrt(expected)) + 20 + np.count_nonzero(np.diff(rates))
    gaps = rng.standard_exponential(draws, np.float32)
    return SpikeTrains(*_scatter(gaps, -np.log1p(-rates).astype(np.float32), shown, inputs))


@dataclass(frozen=True, eq=False)
class Recorded:
    """Stretches of a sensor's background, in steps.

    pixels, bounds: as for one frame of `SpikeTrains`; `bounds` is int64 [step + 1].
    stretches: int64 [stretch, first step/end]. No window crosses from one to another.
    """

    pixels: np.ndarray
    bounds: np.ndarray
    stretches: np.ndarray

    @property
    def steps(self) -> int:
        return int(np.diff(self.stretches).sum())

    def share(self, begin: float, end: float) -> "Recorded":
        """The same part of every stretch, from 0, its first step, to 1."""
        cuts = self.stretches[:, :1] + (np.diff(self.stretches) * np.array([begin, end])).astype(np.int64)
        return Recorded(self.pixels, self.bounds, cuts)

    def tiles(self, steps: int) -> SpikeTrains:
        """All of it, end to end, as frames of so many `steps`."""
        firsts = np.concatenate([np.arange(first, end - steps + 1, steps) for first, end in self.stretches])
        return SpikeTrains(self.pixels, self.bounds[firsts[:, None] + np.arange(steps + 1)])

    def draw(self, scales: np.ndarray, shown: np.ndarray, rng: np.random.Generator) -> SpikeTrains:
        """A random window for each frame, in the steps `shown`, bool [frame, step].

        A frame's scale thins it, or above 1 adds other windows, so an input may be there twice in a step.
        """
        layers, steps = np.ceil(scales), shown.shape[1]
        ends = np.cumsum(np.diff(self.stretches)[:, 0] - steps + 1)
        places = rng.integers(ends[-1], size=(len(scales), 1, int(layers.max(initial=1))))
        stretch = np.searchsorted(ends, places, side="right")
        at = self.stretches[stretch, 1] - steps + 1 - (ends[stretch] - places) + np.arange(steps)[:, None]
        used = shown[..., None] & (np.arange(at.shape[2]) < layers[:, None, None])
        counts = (self.bounds[at + 1] - self.bounds[at]) * used  # [frame, step, layer]
        firsts = np.cumsum(counts).reshape(counts.shape) - counts
        spikes = np.repeat((self.bounds[at] - firsts).ravel(), counts.ravel()) + np.arange(counts.sum())
        kept = rng.random(len(spikes)) < np.repeat(scales / layers, counts.sum(axis=(1, 2)))
        bounds = np.column_stack([firsts[..., 0], firsts[:, -1, -1] + counts[:, -1, -1]])
        return SpikeTrains(self.pixels[spikes[kept]], np.append(0, np.cumsum(kept))[bounds])


@kernel
def _scatter(
    gaps: np.ndarray, slopes: np.ndarray, shown: np.ndarray, inputs: int
) -> tuple[np.ndarray, np.ndarray]:
    active, bounds = np.empty(len(gaps), np.uint16), np.empty((len(shown), shown.shape[1] + 1), np.int64)
    size, gap, noisy = 0, 0, np.int64(0)
    for frame, slope in enumerate(slopes):
        if (frame == 0 or slope != slopes[frame - 1]) and gap < len(gaps):
            noisy, gap = np.int64(gaps[gap] / slope), gap + 1
        bounds[frame, 0] = size
        for step in range(shown.shape[1]):
            if shown[frame, step]:
                while noisy < inputs and gap < len(gaps):
                    active[size] = noisy
                    noisy += 1 + np.int64(gaps[gap] / slope)
                    size, gap = size + 1, gap + 1
                noisy -= inputs
            bounds[frame, step + 1] = size
    return active[:size], bounds
