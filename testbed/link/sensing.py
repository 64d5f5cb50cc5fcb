"""What the sensor sees, and when the paper's change detector fires (section III-A)."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.data.events import Events, SpikeTrains
from testbed.errors import InputError
from testbed.kernels import inner_kernel
from testbed.link.background import Recorded, bernoulli
from testbed.networks.settings import Architecture
from testbed.settings import LinkSettings


@dataclass(frozen=True)
class Scene:
    """What a sensor of this `shape` sees: a background, and from a random step on a signal, on it or in its place.

    The background is Bernoulli noise at the link's rate, or windows of what was `recorded`, times `scale`,
    which may be [frame].
    In a frame with no signal it is also up to `spread` times weaker or stronger, evenly on a log scale.
    """

    shape: Architecture
    link: LinkSettings
    scale: float | np.ndarray = 1.0
    spread: float = 1.0
    recorded: Recorded | None = None

    def observe(
        self, events: Events, signal: np.ndarray, lead_in: int, rng: np.random.Generator
    ) -> tuple[SpikeTrains, SpikeTrains, np.ndarray]:
        """For each frame: `lead_in` steps of background, the frame itself, and int64 [frame], its signal's onset.

        signal: bool [frame], which of them hold the recordings of `events`, in order.
        """
        shape, link = self.shape, self.link
        if events.pixels.max(initial=0) >= shape.inputs:  # The kernels check no bounds.
            raise InputError(
                f"These events are from a sensor with more than the model's {shape.inputs:,} inputs."
            )
        steps, edges = link.frame_steps, events.bounds[np.append(0, np.cumsum(signal))]
        onsets = np.where(signal, rng.integers(max(steps - link.signal_steps, 1), size=len(signal)), steps)
        scales = np.full(len(signal), self.scale, float)
        if self.spread != 1:
            scales *= np.where(signal, 1, self.spread ** rng.uniform(-1, 1, len(signal)))
        since = np.arange(-lead_in, steps) - onsets[:, None]
        shown = (since < 0) | (since >= link.signal_steps) | link.background_adds
        if self.recorded:
            background = self.recorded.draw(scales, shown, rng)
        else:
            background = bernoulli(shape.inputs, link.noise_rate * scales, shown, rng)
        signals = events.pixels, events.times, edges, onsets + lead_in
        pixels = np.empty(len(events.pixels) + len(background.pixels) + 1, np.uint16)
        bounds, last_seen = np.empty(background.bounds.shape, np.int64), np.zeros(shape.inputs, np.int32)
        sizes = link.signal_steps, shape.step_us
        _overlay(background.pixels, background.bounds, *signals, *sizes, last_seen, pixels, bounds)
        pixels = pixels[: bounds.max(initial=0)]
        before, frames = bounds[:, : lead_in + 1], bounds[:, lead_in:]
        return SpikeTrains(pixels, before.copy()), SpikeTrains(pixels, frames.copy()), onsets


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


@inner_kernel
def _overlay(
    background: np.ndarray,
    spans: np.ndarray,
    pixels: np.ndarray,
    times: np.ndarray,
    edges: np.ndarray,
    onsets: np.ndarray,
    signal_steps: int,
    step_us: int,
    last_seen: np.ndarray,
    active: np.ndarray,
    bounds: np.ndarray,
) -> None:
    size = stamp = 0
    for frame, onset in enumerate(onsets):
        event, bounds[frame, 0] = edges[frame], size
        for step in range(spans.shape[1] - 1):
            stamp += 1
            for pixel in background[spans[frame, step] : spans[frame, step + 1]]:
                active[np.uint64(size)] = pixel
                size += last_seen[pixel] != stamp
                last_seen[pixel] = stamp
            if onset <= step < onset + signal_steps:
                end, last = (step - onset + 1) * step_us, edges[frame + 1]
                while event < last and times[np.uint64(event)] < end:
                    pixel, event = pixels[np.uint64(event)], event + 1
                    active[np.uint64(size)] = pixel
                    size += last_seen[pixel] != stamp
                    last_seen[pixel] = stamp
            bounds[frame, step + 1] = size
