"""What the sensor sees, and when its change detector fires (section III-A)."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.data.events import Events, SpikeTrains
from testbed.errors import InputError
from testbed.kernels import kernel
from testbed.networks.settings import Architecture
from testbed.settings import LinkSettings


@dataclass(frozen=True)
class Scene:
    """What a sensor of this `shape` sees: Bernoulli noise, and in its place a signal from a random step on."""

    shape: Architecture
    link: LinkSettings

    def observe(
        self, events: Events, signal: np.ndarray, lead_in: int, rng: np.random.Generator
    ) -> tuple[SpikeTrains, SpikeTrains, np.ndarray]:
        """For each frame: `lead_in` steps of background, the frame itself, and int64 [frame], its signal's onset.

        signal: bool [frame], which of them hold the recordings of `events`, in order.
        """
        if events.pixels.max(initial=0) >= self.shape.inputs:  # The kernels check no bounds.
            raise InputError(
                f"These events are from a sensor with more than the model's {self.shape.inputs:,} inputs."
            )
        steps, edges = self.link.frame_steps, events.bounds[np.append(0, np.cumsum(signal))]
        onsets = np.where(
            signal, rng.integers(max(steps - self.link.signal_steps, 1), size=len(signal)), steps
        )
        frames = self._compose(events, edges, onsets, steps, rng)
        before = (
            self._compose(events, edges, np.full_like(onsets, lead_in), lead_in, rng) if lead_in else frames
        )
        return before, frames, onsets

    def _compose(
        self, events: Events, edges: np.ndarray, onsets: np.ndarray, steps: int, rng: np.random.Generator
    ) -> SpikeTrains:
        shape, link = self.shape, self.link
        noise_steps = int(np.sum(steps - link.signal_steps * (onsets < steps)))
        # Gaps between Bernoulli events are geometric. Draw ten standard deviations more than the mean need.
        expected = noise_steps * shape.inputs * link.noise_rate
        gaps = rng.standard_exponential(int(expected + 10 * math.sqrt(expected)) + 20, np.float32)
        gaps /= -math.log1p(-link.noise_rate)
        sizes = steps, link.signal_steps, shape.step_us, shape.inputs
        return SpikeTrains(*_compose(events.pixels, events.times, edges, onsets, gaps, *sizes))


def observe(events: Events, shape: Architecture, link: LinkSettings, rng: np.random.Generator) -> SpikeTrains:
    """One frame for each recording."""
    return Scene(shape, link).observe(events, np.ones(len(events), bool), 0, rng)[1]


def cusum(
    counts: np.ndarray, inputs: int, noise_rate: float, signal_rate: float, start: np.ndarray | None = None
) -> np.ndarray:
    """The statistic S of (5), float64 [frame, step], in nats, from active inputs [frame, step].

    It adds the log-likelihood ratio of Bernoulli(`signal_rate`) to Bernoulli(`noise_rate`) inputs to `start`
    [frame], or to zero, and never falls below zero.
    """
    per_silent = math.log((1 - signal_rate) / (1 - noise_rate))
    per_active = math.log(signal_rate / noise_rate)
    walk = np.cumsum(counts * per_active + (inputs - counts) * per_silent, axis=1)
    return walk - np.minimum(np.minimum.accumulate(walk, axis=1), 0 if start is None else -start[:, None])


def start_steps(statistic: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Equation (5): int64 [threshold, frame], the first step above each λs, or the frame's length."""
    return (np.maximum.accumulate(statistic, axis=1) <= thresholds[:, None, None]).sum(axis=2)


@kernel
def _compose(
    pixels: np.ndarray,
    times: np.ndarray,
    edges: np.ndarray,
    onsets: np.ndarray,
    gaps: np.ndarray,
    frame_steps: int,
    signal_steps: int,
    step_us: int,
    inputs: int,
) -> tuple[np.ndarray, np.ndarray]:
    active = np.empty(len(pixels) + len(gaps) + 1, np.uint16)
    bounds = np.zeros((len(onsets), frame_steps + 1), np.int64)
    last_seen = np.full(inputs, -1, np.int32)
    size, gap, noisy = 0, 1, np.int64(gaps[0])
    for frame, onset in enumerate(onsets):
        own = slice(edges[frame], edges[frame + 1])
        own_pixels, own_times, event = pixels[own], times[own], 0
        bounds[frame, 0] = size
        for step in range(frame_steps):
            if onset <= step < onset + signal_steps:
                stop = np.searchsorted(own_times, (step - onset + 1) * step_us)
                stamp = frame * frame_steps + step
                for pixel in own_pixels[event:stop]:
                    active[np.uint64(size)] = pixel
                    size += last_seen[pixel] != stamp
                    last_seen[pixel] = stamp
                event = stop
            else:
                while noisy < inputs and gap < len(gaps):
                    active[size] = noisy
                    noisy += 1 + np.int64(gaps[gap])
                    size, gap = size + 1, gap + 1
                noisy -= inputs
            bounds[frame, step + 1] = size
    return active[:size], bounds
