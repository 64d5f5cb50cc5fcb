"""Estimates of a channel from pilots, and of spikes from overlapping pulses. Array functions, for any link.

A unit pulse reads 1, and noise variances are per complex chip.
"""

import numpy as np

from testbed.kernels import kernel

SWEEPS = 3  # Of interference cancellation. With six paths and a pulse on every chip, more gain nothing.
SURE = 9.0  # Log odds beyond which a chance is taken as 0 or 1.


def average_pilots(heard: np.ndarray, least_noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The linear MMSE channel estimate, from two or more pilot pulses of each antenna that do not overlap.

    heard: complex [frame, pulse, tx antenna, finger, rx antenna].
    Returns complex64 taps [frame, tx antenna, finger, rx antenna], and the noise variance [frame].

    The pulses' scatter gives the noise. All antennas share one power delay profile, which is estimated
    too, so a finger that holds no path adds next to no noise.
    """
    pulses, mean = heard.shape[1], heard.mean(axis=1)
    scatter = (np.abs(heard - mean[:, None]) ** 2).mean(axis=(1, 2, 3, 4))
    noise = np.maximum(scatter * pulses / (pulses - 1), least_noise)
    error = noise[:, None, None, None] / pulses
    power = np.maximum((np.abs(mean) ** 2).mean(axis=(1, 3), keepdims=True), error)
    return (mean * (1 - error / power)).astype(np.complex64), noise.astype(np.float32)


@kernel
def estimate_spikes(
    residual: np.ndarray,
    responses: np.ndarray,
    origins: np.ndarray,
    noise: float,
    graded: bool,
    estimates: np.ndarray,
) -> None:
    """Fill float32 `estimates` [neuron] with the MMSE estimate of what each neuron sent in one step.

    residual: float32 [value], the step's I and Q values, in any order. It is used up.
    responses: float32 [antenna, value], what a unit pulse adds to consecutive values. Neuron n has
        antenna n modulo their number.
    origins: int [neuron], the first value that each neuron's pulse reaches.
    graded: a pulse has an amplitude, of mean power 1. Otherwise it is 1, and an estimate is a probability.

    Sweeps of Gauss-Seidel solve the linear MMSE problem, within [0, 1] unless `graded`, and estimate the share
    of neurons that spiked. A last sweep takes each neuron's posterior mean, with that share as its prior.
    """
    antennas, span = responses.shape
    energies, variance = np.zeros(antennas, np.float32), noise / 2
    for antenna in range(antennas):
        for value in responses[antenna]:
            energies[antenna] += value * value
    estimates[:] = 0
    spiked = len(origins) / 2
    for sweep in range(SWEEPS + 1):
        prior, spiked = np.log((spiked + 1) / (len(origins) - spiked + 1)), 0.0
        for neuron, origin in enumerate(origins):
            antenna = neuron % antennas
            energy, before = energies[antenna], estimates[neuron]
            matched = energy * before
            for index in range(np.uint64(span)):
                matched += responses[antenna, index] * residual[np.uint64(origin) + index]
            linear = matched / (energy + variance)
            if graded:
                evidence = (matched * linear / variance - np.log1p(energy / variance)) / 2
            else:
                evidence, linear = (matched - energy / 2) / variance, min(max(linear, 0), 1)
            odds = evidence + prior
            chance = 1 / (1 + np.exp(-odds)) if abs(odds) < SURE else 1.0 * (odds > 0)
            spiked += chance
            if sweep == SWEEPS:
                linear = chance * linear if graded else chance
            estimates[neuron], change = linear, np.float32(linear) - before
            if change:
                for index in range(np.uint64(span)):
                    residual[np.uint64(origin) + index] -= change * responses[antenna, index]
