"""The wake-up receiver: an envelope detector, which sees only |sample|².

Its statistic is the share of the last wake-up signal's worth of energy that lies where the code is on. On noise
that share is Beta distributed whatever the noise's level, so a threshold is a false-alarm rate.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv

from testbed.kernels import fast_helper, fast_kernel
from testbed.link.air import normal_quantiles
from testbed.link.standalone.packet import RUNS, TICK, Preamble

SHARE, PEAK = range(2)  # The quantities of a trace.
LEAST_SHARE = 0.55  # Lower peaks are not reported.
# A strong signal lifts the share at the wrong time too, and at the wrong address. So the runs' energies must
# also correlate with the code by this much, unless they stray from it no more than noise does (χ², 22 degrees).
LEAST_MATCH, MOST_STRAY = 0.72, 45.0
FLOOR_CHIPS = 32


class Listening(NamedTuple):
    """What the detector remembers. Each field is [frame, ...].

    energies: float32 [frame, tick], of the last ticks. ticks: int64, how many it has heard.
    floor: float64 [frame, 2], the noise in a chip, and the energy so far toward its next measurement.
    """

    energies: np.ndarray
    ticks: np.ndarray
    floor: np.ndarray


def false_alarm_chance(share: float, preamble: Preamble) -> float:
    """That noise alone reaches `share` at one tick."""
    half = preamble.wake_chips / 2
    return float(betainc(half, half, np.clip(1 - share, 0, 1)))


def share_for(chance: np.ndarray, preamble: Preamble) -> np.ndarray:
    """The inverse of `false_alarm_chance`."""
    half = preamble.wake_chips / 2
    return 1 - betaincinv(half, half, chance)


def detect(
    chips: np.ndarray, preamble: Preamble, noise_figure_db: float = 0.0, state: Listening | None = None
) -> tuple[np.ndarray, Listening]:
    """A trace, float32 [frame, tick, 2], from int16 `chips` [frame, chip, I/Q] of whole ticks, and the new state.

    `SHARE` is the statistic, and 0 until a wake-up signal's length has been heard. `PEAK` is the height of a
    peak that it had one run earlier, if that looked like the code, and otherwise 0.
    noise_figure_db: how much noisier the detector is than the main receiver.
    """
    frames, run = len(chips), preamble.run_chips // TICK
    kept = (RUNS + 2) * run
    if state is None:
        state = Listening(np.zeros((frames, kept), np.float32), np.zeros(frames, int), np.zeros((frames, 2)))
    energies, floor = np.empty((frames, kept + chips.shape[1] // TICK), np.float32), state.floor.copy()
    energies[:, :kept] = state.energies
    values = chips.reshape(frames, 2 * chips.shape[1])
    if noise_figure_db:
        excess = 10 ** (noise_figure_db / 10) - 1
        _square_with_noise(values, excess, normal_quantiles(), state.ticks, floor, energies[:, kept:])
    else:
        _square(np.ascontiguousarray(values), kept, energies)
    trace = _correlate(energies, kept, state.ticks, np.flatnonzero(preamble.code), preamble.code, run)
    return trace, Listening(energies[:, -kept:].copy(), state.ticks + trace.shape[1], floor)


@fast_kernel
def _square(values: np.ndarray, first: int, energies: np.ndarray) -> None:
    for frame in range(len(values)):
        heard, own = values[frame], energies[frame, first:]
        for tick in range(len(own)):
            total = 0  # In integers, so that no way of cutting a stream changes a bit.
            for index in range(2 * TICK):
                value = heard[np.uint64(2 * TICK * tick + index)]
                total += value * value
            own[tick] = total


@fast_kernel
def _square_with_noise(
    values: np.ndarray,
    excess: float,
    gaussians: np.ndarray,
    heard: np.ndarray,
    floors: np.ndarray,
    energies: np.ndarray,
) -> None:
    """Emulates a noisier front end, by adding `excess` times the noise that is measured, whatever the gain."""
    for frame in range(len(values)):
        floor, gathered = floors[frame, 0], floors[frame, 1]
        for tick in range(energies.shape[1]):
            own, plain, seed = values[frame, 2 * TICK * tick :], 0, heard[frame] + tick
            for index in range(2 * TICK):
                plain += own[index] * own[index]
            blocks, rest = divmod(seed + 1, FLOOR_CHIPS // TICK)
            gathered += plain
            if not rest:
                power = gathered / FLOOR_CHIPS
                # A block that holds a signal barely raises the floor.
                quiet = power < 1.6 * floor or not floor
                floor = (
                    floor + (power - floor) / (min(blocks, 64) if floor else 1) if quiet else 1.005 * floor
                )
                gathered = 0.0
            size, total = np.sqrt(excess * floor / 2), 0.0
            draw = np.uint64(seed * 0x3779B97F4A7C15 + plain)
            for index in range(2 * TICK):
                draw = (draw ^ draw >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(1)
                total += (own[index] + size * gaussians[draw >> np.uint64(48)]) ** 2
            energies[frame, tick] = total
        floors[frame, 0], floors[frame, 1] = floor, gathered


@fast_kernel
def _correlate(
    energies: np.ndarray, kept: int, heard: np.ndarray, on_runs: np.ndarray, code: np.ndarray, run: int
) -> np.ndarray:
    frames, length = energies.shape
    ticks, window = length - kept, RUNS * run
    trace = np.zeros((frames, ticks, 2), np.float32)
    runs, shares = np.empty(length - run + 1, np.float32), np.empty(length - window + 1, np.float32)
    totals = np.empty_like(shares)
    for frame in range(frames):
        runs[:], shares[:], totals[:] = 0, 0, 1e-30
        for offset in range(run):
            _add(runs, energies[frame, offset:])
        for place in range(RUNS):
            _add(totals, runs[place * run :])
        for place in on_runs:
            _add(shares, runs[place * run :])
        for start in range(len(shares)):
            shares[start] /= totals[start]
        shares[: max(kept - heard[frame], 0)] = 0
        for tick in range(ticks):
            now = tick + 2 * run + 1  # Where the window starts that ends with this tick.
            start = now - run
            trace[frame, tick, SHARE], height = shares[now], shares[start]
            if height > LEAST_SHARE and _is_highest(shares, start, run):
                contrast, scatter = 2.0 * height - 1, 0.0
                for place in range(RUNS):
                    fitted = 1 + contrast if code[place] else 1 - contrast
                    scatter += (runs[start + place * run] * RUNS / totals[start] - fitted) ** 2
                matches = RUNS * contrast**2 * (1 - LEAST_MATCH**2) > LEAST_MATCH**2 * scatter
                if matches or scatter * run * TICK < MOST_STRAY * (1 + contrast**2):
                    trace[frame, tick, PEAK] = height
    return trace


@fast_helper
def _add(totals: np.ndarray, values: np.ndarray) -> None:
    for index in range(len(totals)):
        totals[index] += values[index]


@fast_helper
def _is_highest(values: np.ndarray, centre: int, reach: int) -> bool:
    for distance in range(1, reach + 1):
        if values[centre - distance] >= values[centre] or values[centre + distance] > values[centre]:
            return False
    return True
