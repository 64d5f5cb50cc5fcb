"""The root-raised-cosine filter, in both directions.

Both work in blocks so short that a clock error cannot move the timing within one. A block then
needs one set of taps for each of a chip's three samples, and the loop over its chips vectorises.
"""

import cmath
import math

import numpy as np

from drivers.framing.layout import CONVERTER_STEPS, SAMPLES_PER_CHIP
from testbed.kernels import fast_helper, fast_kernel
from testbed.link.clocks import ROLL_OFF

SPAN = 16  # Chips.
PHASES = 384  # Timings tabulated within a chip.
BLOCK = 192  # Chips. At 50 ppm, the timing at either end is out by 0.005 of one.
WINDOW = BLOCK + SPAN + 1  # The chips that a block draws on.


def root_raised_cosine(time: np.ndarray) -> np.ndarray:
    """The pulse of unit energy, at `time` in chips from its peak."""
    edge, quarter = ROLL_OFF * time, np.pi / 4
    skirts = np.sinc(edge + 0.25) * np.cos(np.pi * time + quarter)
    skirts += np.sinc(edge - 0.25) * np.cos(np.pi * time - quarter)
    return (1 - ROLL_OFF) * np.sinc((1 - ROLL_OFF) * time) + ROLL_OFF * skirts


_TAP_TIMES = np.arange(PHASES)[:, None] / PHASES + (SPAN // 2 - 1) - np.arange(SPAN)
_TAPS = root_raised_cosine(_TAP_TIMES).astype(np.float32)


@fast_kernel
def oscillator(frequency: float) -> np.ndarray:
    """complex64 [sample of the chip, chip]: one window of a tone of `frequency` cycles a sample."""
    tone = np.empty((SAMPLES_PER_CHIP, WINDOW), np.complex64)
    value, step = 1 + 0j, cmath.rect(1.0, 2 * np.pi * frequency)
    for chip in range(WINDOW):
        for sample in range(SAMPLES_PER_CHIP):
            tone[sample, chip] = value
            value *= step
    return tone


@fast_helper
def _add_filtered(total: np.ndarray, values: np.ndarray, delay: float, count: int) -> None:
    """total[m] += Σ values[k] pulse(m + delay + SPAN / 2 - 1 - k), for m < count and 0 ≤ delay < 2."""
    whole, phase = divmod(int(delay * PHASES + 0.5), PHASES)
    taps, source, target = _TAPS[phase], values[whole:].view(np.float32), total.view(np.float32)
    for index in range(2 * count):
        value = target[index]
        for tap in range(SPAN):
            value += taps[tap] * source[index + 2 * tap]
        target[index] = value


@fast_kernel
def modulate(
    chips: np.ndarray,
    start: float,
    step: float,
    frequency: float,
    gain: complex,
    dc: complex,
    samples: np.ndarray,
) -> None:
    """Fill `samples`, whole blocks of them, with a cycle of chips on a carrier, in converter steps.

    chips: complex64, one period and then its first `WINDOW` again.
    start, step: the first sample's time, and the time between samples, in chips.
    frequency: the carrier's, in cycles a sample.
    """
    period, size = len(chips) - WINDOW, SAMPLES_PER_CHIP * BLOCK
    planes = np.empty((SAMPLES_PER_CHIP, BLOCK), np.complex64)
    tone = oscillator(frequency)
    steps, offset = np.float32(CONVERTER_STEPS), np.complex64(dc * CONVERTER_STEPS)
    for first in range(0, len(samples), size):
        time = start + (first + size / 2) * step - BLOCK / 2
        whole = math.floor(time)
        window = chips[(whole - SPAN // 2 + 1) % period :]
        planes[:] = 0
        for sample in range(SAMPLES_PER_CHIP):
            _add_filtered(planes[sample], window, time - whole + sample / SAMPLES_PER_CHIP, BLOCK)
        turn = np.complex64(gain * cmath.rect(float(CONVERTER_STEPS), 2 * np.pi * (frequency * first % 1)))
        block = samples[first:]
        for chip in range(BLOCK):
            for sample in range(SAMPLES_PER_CHIP):
                value = planes[sample, chip] * tone[sample, chip] * turn + offset
                block[SAMPLES_PER_CHIP * chip + sample] = complex(
                    np.rint(value.real) / steps, np.rint(value.imag) / steps
                )


@fast_kernel
def demodulate(
    samples: np.ndarray,
    dc: complex,
    start: float,
    step: float,
    tone: np.ndarray,
    frequency: float,
    gain: complex,
    chips: np.ndarray,
) -> None:
    """Fill `chips` with the matched filter's output, times `gain`.

    start, step: the first chip's time, and the time between chips, in samples. The caller keeps
        every chip `SPAN` / 2 + 2 chips inside the samples.
    frequency: the carrier's, in cycles a sample. Its phase is taken as zero at `start`.
    tone: `oscillator(-frequency)`, which serves many calls.
    """
    planes = np.empty((SAMPLES_PER_CHIP, WINDOW), np.complex64)
    offset = np.complex64(dc)
    for first in range(0, len(chips), BLOCK):
        block = chips[first : first + BLOCK]
        count = len(block)
        time = start + (first + count / 2) * step - SAMPLES_PER_CHIP * count / 2
        origin = math.floor(time) - SAMPLES_PER_CHIP * SPAN // 2 + 1
        window = samples[origin:]
        turn = np.complex64(gain * cmath.rect(1 / SAMPLES_PER_CHIP, 2 * np.pi * frequency * (start - origin)))
        for chip in range(count + SPAN):
            for sample in range(SAMPLES_PER_CHIP):
                value = window[SAMPLES_PER_CHIP * chip + sample] - offset
                planes[sample, chip] = value * tone[sample, chip] * turn
        block[:] = 0
        for sample in range(SAMPLES_PER_CHIP):
            delay = (time - origin - sample) / SAMPLES_PER_CHIP - (SPAN // 2 - 1)
            _add_filtered(block, planes[sample], delay, count)
