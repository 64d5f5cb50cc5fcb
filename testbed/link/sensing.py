"""What the sensor sees, and when its change detector fires (section III-A)."""

import math

import numpy as np

from testbed.data.events import Events, SpikeTrains
from testbed.errors import InputError
from testbed.kernels import kernel
from testbed.networks.settings import Architecture
from testbed.settings import LinkSettings


def observe(events: Events, shape: Architecture, link: LinkSettings, rng: np.random.Generator) -> SpikeTrains:
    """One frame per recording: the signal from a random step on, and Bernoulli noise around it."""
    if events.pixels.max(initial=0) >= shape.inputs:  # The kernels check no bounds.
        raise InputError(
            f"These events are from a sensor with more than the model's {shape.inputs:,} inputs."
        )
    noise_steps = link.frame_steps - link.signal_steps
    onsets = rng.integers(max(noise_steps, 1), size=len(events))
    # Gaps between Bernoulli events are geometric. Draw ten standard deviations more than the mean need.
    expected = len(events) * noise_steps * shape.inputs * link.noise_rate
    gaps = rng.standard_exponential(int(expected + 10 * math.sqrt(expected)) + 20, np.float32)
    gaps /= -math.log1p(-link.noise_rate)
    sizes = link.frame_steps, link.signal_steps, shape.step_us, shape.inputs
    return SpikeTrains(*_compose(events.pixels, events.times, events.bounds, onsets, gaps, *sizes))


def cusum(counts: np.ndarray, inputs: int, noise_rate: float, signal_rate: float) -> np.ndarray:
    """The statistic S of (5), float64 [frame, step], in nats, from active inputs [frame, step].

    It adds up the log-likelihood ratio of Bernoulli(`signal_rate`) to Bernoulli(`noise_rate`) inputs,
    and never falls below zero.
    """
    per_silent = math.log((1 - signal_rate) / (1 - noise_rate))
    per_active = math.log(signal_rate / noise_rate)
    walk = np.cumsum(counts * per_active + (inputs - counts) * per_silent, axis=1)
    return walk - np.minimum(np.minimum.accumulate(walk, axis=1), 0)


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
