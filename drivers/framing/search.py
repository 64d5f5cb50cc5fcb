"""Finding the markers in a capture, and measuring each."""

import cmath
import functools
import math

import numpy as np
from scipy import fft

from drivers.framing.layout import IF, MARKER_LEVEL, SAMPLES_PER_CHIP, UNIT
from drivers.framing.marker import CENTRE_CHIP, MARKER_CHIPS, WORD, WORD_CHIPS, WORD_LAG, read_headers
from drivers.framing.pulse import SPAN, demodulate, oscillator, root_raised_cosine
from testbed.kernels import fast_kernel

MAX_CARRIER_OFFSET = 0.125  # Cycles a sample. Well short of the image, whose lanes are conjugated.
MIN_MATCH = 0.3  # The share of a marker's energy that must fit the sync words. Noise gives 0.01.
MAX_SNR = 1e6

MARKER_SAMPLES = SAMPLES_PER_CHIP * MARKER_CHIPS
_CENTRE = SAMPLES_PER_CHIP * CENTRE_CHIP
_WORD_SAMPLES = SAMPLES_PER_CHIP * WORD_CHIPS
_LAG_SAMPLES = SAMPLES_PER_CHIP * WORD_LAG
_EDGE = SAMPLES_PER_CHIP * (SPAN // 2 + 3)  # Samples that the filter needs beyond a marker's ends.
_WORD_WAVE = (
    root_raised_cosine(np.arange(_WORD_SAMPLES)[:, None] / SAMPLES_PER_CHIP - np.arange(WORD_CHIPS)) * WORD
).sum(axis=1)
_FREQUENCIES = np.arange(4096) / 4096

MARKER = np.dtype(
    [
        ("time", float),  # Of its centre, in samples.
        ("phase", float),  # Of the carrier at that time, in radians.
        ("frequency", float),  # Of the carrier with its IF, in cycles a sample.
        ("difference", np.complex64, WORD_CHIPS),  # Between the sync words, over their amplitude.
        ("gain", float),  # Amplitude received over amplitude sent.
        ("snr", float),  # Of one chip.
        ("batch", int),
        ("slot", int),
    ]
)


def find_markers(samples: np.ndarray, dc: complex, pitch: int) -> np.ndarray:
    """`MARKER` [marker]: in order of time, those whose header reads, whatever their batch.

    One is searched for, and the next are followed at `pitch` samples until one is missing.
    """
    runs = [np.empty(0, MARKER)]
    start = _EDGE + SAMPLES_PER_CHIP
    while start + pitch < len(samples):
        offset, frequency = _acquire(samples[start : start + pitch + MARKER_SAMPLES] - np.complex64(dc))
        times = np.empty(len(samples) // pitch + 1)
        chips = np.empty((len(times), MARKER_CHIPS), np.complex64)
        count = _follow(samples, dc, float(start + offset), float(pitch), frequency, times, chips)
        run = _measure(times[:count], chips[:count], frequency)
        runs.append(run)
        start = int(run["time"][-1] + _CENTRE) if len(run) else start + pitch
    return np.concatenate(runs)


def frequency_variance(difference: np.ndarray) -> np.ndarray:
    """[average]: the variance of an average of markers' `frequency`, from the same of `difference`.

    Noise averages away in both, and a spur in step with the markers in neither.
    """
    power = (np.abs(difference) ** 2).mean(axis=1) + 1 / MAX_SNR
    return power / (2 * WORD_CHIPS * (2 * np.pi * _LAG_SAMPLES) ** 2)


def _acquire(window: np.ndarray) -> tuple[int, float]:
    """The sample at which a marker most likely starts, and its carrier in cycles a sample."""
    # A carrier offset turns every chip-to-chip product alike, so one correlation serves all offsets.
    # Only their phases are kept, so that a loud lane cannot outweigh a marker.
    products = window[SAMPLES_PER_CHIP:] * window[:-SAMPLES_PER_CHIP].conj()
    products *= 1 / (np.abs(products) + np.float32(1e-20))
    size = fft.next_fast_len(len(window), real=True)
    match = fft.ifft(fft.fft(products, size) * _product_spectrum(size), overwrite_x=True)
    offset = int(np.abs(match[: len(window) - MARKER_SAMPLES + 1]).argmax())
    words = window[offset + np.array([[0], [_LAG_SAMPLES]]) + np.arange(_WORD_SAMPLES)]
    power = (np.abs(fft.fft(words * _WORD_WAVE, len(_FREQUENCIES))) ** 2).sum(axis=0)
    return offset, float(_FREQUENCIES[(power * (np.abs(_FREQUENCIES - IF) <= MAX_CARRIER_OFFSET)).argmax()])


@functools.lru_cache(maxsize=8)
def _product_spectrum(size: int) -> np.ndarray:
    """The filter matched to the chip-to-chip products of both sync words."""
    products = _WORD_WAVE[SAMPLES_PER_CHIP:] * _WORD_WAVE[:-SAMPLES_PER_CHIP]
    template = np.zeros(size, np.float32)
    for first in (0, _LAG_SAMPLES):
        template[first : first + len(products)] = products - products.mean()
    return fft.fft(template).conj()


@fast_kernel
def _follow(
    samples: np.ndarray,
    dc: complex,
    time: float,
    pitch: float,
    frequency: float,
    times: np.ndarray,
    chips: np.ndarray,
) -> int:
    """Fill `times` and `chips` [marker, chip] from the marker near `time` on. Returns how many.

    Times are those of first chips, in samples.
    """
    heights, tone = np.empty(3), oscillator(-frequency)
    for marker in range(len(times)):
        for _ in range(6):
            if not _EDGE <= time <= len(samples) - MARKER_SAMPLES - _EDGE:
                return marker
            # Late, early, and last on time, whose chips are kept.
            for index in range(3):
                moved = time + (index + 2) % 3 - 1
                demodulate(
                    samples, dc, moved, float(SAMPLES_PER_CHIP), tone, frequency, 1 + 0j, chips[marker]
                )
                heights[index], match = _correlate(chips[marker])
            late, early, prompt = heights[0], heights[1], heights[2]
            # The top of a parabola through the three, or a sample uphill if it has none.
            shift = (late - early) / max(2 * (2 * prompt - late - early), abs(late - early), 1e-30)
            time += shift
            if abs(shift) < 0.05:
                break
        if abs(shift) > 0.1 or not match > MIN_MATCH:
            return marker
        # The carrier's phase is reckoned from the marker's time, which has just moved.
        turn = np.complex64(cmath.rect(1.0, 2 * np.pi * frequency * shift))
        for chip in range(MARKER_CHIPS):
            chips[marker, chip] *= turn
        times[marker] = time
        time += (time - times[0]) / marker if marker else pitch
    return len(times)


@fast_kernel
def _correlate(chips: np.ndarray) -> tuple[float, float]:
    """How strong the two sync words are in a marker's chips, and their share of the energy there."""
    first = second = np.complex64(0)
    energy = np.float32(1e-30)
    for chip in range(WORD_CHIPS):
        one, two = chips[chip], chips[WORD_LAG + chip]
        first += one * WORD[chip]
        second += two * WORD[chip]
        energy += one.real * one.real + one.imag * one.imag + two.real * two.real + two.imag * two.imag
    power = first.real * first.real + first.imag * first.imag
    power += second.real * second.real + second.imag * second.imag
    return math.sqrt(power), float(power / (WORD_CHIPS * energy))


def _measure(times: np.ndarray, chips: np.ndarray, frequency: float) -> np.ndarray:
    """`MARKER` [marker] of those that read, from `chips` [marker, chip] demodulated at `frequency`."""
    words = chips[:, :WORD_CHIPS], chips[:, WORD_LAG:]
    first, second = ((word * WORD).mean(axis=1) for word in words)
    turn = np.angle(second * first.conj())
    phase = np.angle(first) + turn / 2
    amplitude = (np.abs(first) + np.abs(second)) / 2
    # Echoes are the same in both words, so what differs is noise.
    difference = words[0] * np.exp(1j * turn)[:, None] - words[1]
    difference *= (np.exp(-1j * phase) / amplitude)[:, None]
    markers: np.ndarray = np.empty(len(times), MARKER)
    markers["time"] = times + _CENTRE
    markers["phase"] = phase + 2 * np.pi * frequency * _CENTRE
    markers["frequency"] = frequency + turn / (2 * np.pi * _LAG_SAMPLES)
    markers["gain"] = amplitude / (UNIT * MARKER_LEVEL)
    markers["snr"] = 1 / ((np.abs(difference) ** 2).mean(axis=1) / 2 + 1 / MAX_SNR)
    markers["difference"] = difference
    header = chips[:, WORD_CHIPS:WORD_LAG] * np.exp(-1j * phase)[:, None]
    markers["batch"], markers["slot"], intact = read_headers(header)
    return markers[intact]
