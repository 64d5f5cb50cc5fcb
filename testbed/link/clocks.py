"""What two free-running radios do to chips, emulated at the chip rate: timing, carrier and clock errors."""

import cmath
import functools
import math

import numpy as np

from testbed.kernels import fast_kernel

ROLL_OFF = 0.25  # Of the radios' root-raised-cosine filters.
REACH = 6  # Chips kept on either side of a pulse.
TIMINGS, CARRIERS = 64, 64  # Tabulated within a chip, and from 0 to half a cycle a chip.
BLOCK = 128  # Chips, so few that a clock error cannot move the timing within them.


def free_run(
    chips: np.ndarray,
    delays: np.ndarray,
    carriers: np.ndarray,
    clocks: np.ndarray,
    phases: np.ndarray,
    heard: np.ndarray,
) -> None:
    """Add complex64 `chips` [frame, chip] to `heard` [frame, chip], as a receiver on its own clock samples them.

    They pass through both radios' filters. The other arrays are [frame].
    delays: chips, whole or not. carriers: cycles a chip. phases: radians.
    clocks: how much faster the receiver's clock runs, 1e-6 being 1 ppm.
    """
    rows = np.minimum(np.rint(np.abs(carriers) * 2 * CARRIERS).astype(np.int64), CARRIERS)
    _resample(
        np.ascontiguousarray(chips, np.complex64), delays, carriers, clocks, phases, rows, _pulses(), heard
    )


@functools.cache
def _pulses() -> np.ndarray:
    """float32 [carrier, timing, tap]: a pulse after both filters, whose bands a carrier error sets apart."""

    def spectrum(frequency: np.ndarray) -> np.ndarray:
        return np.cos(np.pi / 2 * np.clip((np.abs(frequency) - (1 - ROLL_OFF) / 2) / ROLL_OFF, 0, 1))

    frequencies, halves = np.linspace(-1, 1, 257), np.arange(CARRIERS + 1)[:, None] / (4 * CARRIERS)
    both = spectrum(frequencies - halves) * spectrum(frequencies + halves) * (frequencies[1] - frequencies[0])
    times = np.arange(TIMINGS + 1)[:, None] / TIMINGS + REACH - 1 - np.arange(2 * REACH)
    return np.tensordot(both, np.cos(2 * np.pi * times[..., None] * frequencies), (1, 2)).astype(np.float32)


@fast_kernel
def _resample(
    chips: np.ndarray,
    delays: np.ndarray,
    carriers: np.ndarray,
    clocks: np.ndarray,
    phases: np.ndarray,
    rows: np.ndarray,
    pulses: np.ndarray,
    heard: np.ndarray,
) -> None:
    # With half of the carrier's turn applied before the filter and half after it, the filter is real.
    window, tone = np.empty(BLOCK + 2 * REACH, np.complex64), np.empty(BLOCK + 2 * REACH, np.complex64)
    filtered = np.empty(BLOCK, np.complex64)
    source, target = window.view(np.float32), filtered.view(np.float32)
    for frame in range(len(chips)):
        half, value = np.pi * carriers[frame], 1 + 0j
        turn = cmath.rect(1.0, half)
        for index in range(len(tone)):
            tone[index] = value
            value *= turn
        for first in range(0, heard.shape[1], BLOCK):
            time = (first + BLOCK / 2 - delays[frame]) / (1 + clocks[frame]) - BLOCK / 2
            whole = math.floor(time)
            origin = whole - REACH + 1
            begin, end = max(-origin, 0), min(chips.shape[1] - origin, len(window))
            window[:] = 0
            for index in range(begin, end):
                window[np.uint64(index)] = chips[frame, np.uint64(origin + index)] * tone[np.uint64(index)]
            taps = pulses[rows[frame], round((time - whole) * TIMINGS)]
            for index in range(2 * BLOCK):
                total = np.float32(0)
                for tap in range(2 * REACH):
                    total += taps[tap] * source[index + 2 * tap]
                target[index] = total
            gain = np.complex64(cmath.rect(1.0, phases[frame] + half * (origin + time)))
            block = heard[frame, first : first + BLOCK]
            for index in range(len(block)):
                block[index] += filtered[index] * tone[index] * gain
