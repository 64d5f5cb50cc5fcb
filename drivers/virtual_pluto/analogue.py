"""From one unit's DAC to another's ADC. It shares no arithmetic with the framing that it tests.

Between the converters, a sample's squared size is its power in milliwatts. Levels are typical of
the AD9363 at 2.4 GHz, and not those of any measured unit.
"""

import cmath
import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from drivers.virtual_pluto.attributes import rx_gain_range
from testbed.kernels import fast_kernel
from testbed.link.air import complex_noise

STEPS = 2048
TX_FULL_SCALE_DBM = 7.0  # At a gain of 0 dB, at which the receiver's full scale is 0 dBm.
NOISE_DBM_PER_HZ = -174 + 3.5
CONVERTER_NOISE_DBFS = -66.0
PHASE_NOISE = math.radians(0.4)
IQ_IMBALANCE = 0.005  # I is this much stronger than Q, which leaves an image at -52 dB.
AGC_TARGET_DBFS = -12.0
AGC_SECONDS = {"slow_attack": 1e-3, "hybrid": 1e-3, "fast_attack": 1e-5}
INTERFERER_DBM, INTERFERER_SECONDS, INTERFERER_PER_SECOND = -48.0, 2e-4, 100

TAPS, PHASES = 24, 1024
MAX_BLOCK, MAX_DRIFT = 256, 0.01  # One set of taps serves until the clocks have drifted this many samples.
_LAGS = np.arange(PHASES + 1)[:, None] / PHASES + (TAPS // 2 - 1) - np.arange(TAPS)
_WINDOW = np.i0(4 * np.sqrt(1 - (2 * _LAGS / TAPS) ** 2)) / np.i0(4)  # Flat to 0.44, as pyadi-iio's taps are.
# The corners of each side's third-order Butterworth filter and of its single pole, in half RF bandwidths.
TX_CORNERS, RX_CORNERS = (1.6, 5.0), (1.4, 2.5)
NOISE_BLOCK = 512
# Of I or Q, for variance 1.
_QUANTILES = (ndtri((np.arange(4096) + 0.5) / 4096) / math.sqrt(2)).astype(np.float32)


@dataclass(frozen=True)
class Wave:
    """complex64 [sample] that a DAC plays from `start` seconds on, with full scale at 1.

    gain_db: the transmitter's, for one that is played once, which may be over before a buffer is filled.
    """

    samples: np.ndarray
    start: float
    cyclic: bool
    gain_db: float | None = None


@dataclass(frozen=True)
class Tuning:
    """One channel of a transmitter or receiver. Rate and carrier are in true hertz, clock error included."""

    rate: float
    carrier: float
    phase: float
    gain_db: float
    bandwidth: float


@dataclass(frozen=True)
class Snapshot:
    """What one channel of a receiver faced when a kernel buffer began to fill, at `start` seconds."""

    start: float
    waves: list[Wave]
    tx: Tuning
    rx: Tuning
    mode: str
    digital: bool


def amplitude(decibels: float) -> float:
    return 10 ** (decibels / 20)


def add_path(
    heard: np.ndarray,
    start: float,
    wave: Wave,
    tx: Tuning,
    rx: Tuning,
    gain_db: float,
    rng: np.random.Generator,
) -> None:
    """Add `wave` to complex64 `heard` [sample], whose first sample left the transmitter at `start` seconds."""
    offset, step = tx.carrier - rx.carrier, tx.rate / rx.rate
    if abs(offset) > (tx.rate + rx.rate) / 2:
        return
    block = max(1, int(MAX_DRIFT / max(abs(step - 1), MAX_DRIFT / MAX_BLOCK)))
    turns = (offset * start % 1) + offset / rx.rate * np.arange(0, len(heard), block)
    phases = 2 * np.pi * turns + tx.phase - rx.phase + PHASE_NOISE * rng.standard_normal(len(turns))
    gains = (amplitude(TX_FULL_SCALE_DBM + tx.gain_db + gain_db) * np.exp(1j * phases)).astype(np.complex64)
    position = (start - wave.start) * tx.rate
    taps = _filters(tx.bandwidth / tx.rate, rx.bandwidth / tx.rate)
    _add_resampled(heard, wave.samples, wave.cyclic, position, step, offset / rx.rate, gains, block, taps)


@functools.lru_cache(maxsize=8)
def _filters(tx_bandwidth: float, rx_bandwidth: float) -> np.ndarray:
    """float32 [phase, tap]: interpolation through both sides' filters. Bandwidths are in cycles a sample."""
    frequencies = np.fft.fftfreq(8 * TAPS)
    response = np.ones(len(frequencies), complex)
    for bandwidth, corners in ((tx_bandwidth, TX_CORNERS), (rx_bandwidth, RX_CORNERS)):
        s, pole = (2j * frequencies / (corner * bandwidth) for corner in corners)
        # Without their delay, which keeps the response in the middle of the taps.
        response *= np.exp(2 * s + pole) / ((1 + s) * (1 + s + s * s) * (1 + pole))
    delays = np.exp(2j * np.pi * _LAGS[:, :1] * frequencies)
    return (np.fft.fft(response * delays)[:, :TAPS].real / len(frequencies) * _WINDOW).astype(np.float32)


def add_interferer(heard: np.ndarray, rate: float, rng: np.random.Generator) -> None:
    for first in rng.integers(len(heard), size=rng.poisson(INTERFERER_PER_SECOND * len(heard) / rate)):
        hit = heard[first : first + round(INTERFERER_SECONDS * rate)]
        hit += complex_noise(hit.shape, amplitude(INTERFERER_DBM) ** 2, rng)


def receive(
    heard: np.ndarray, rx: Tuning, mode: str, dc: complex, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """ADC codes, int16 [sample, I/Q], and the gain in dB at their end."""
    thermal = amplitude(NOISE_DBM_PER_HZ) ** 2 * rx.rate
    if mode == "manual":
        hold, gains_db = len(heard), np.array([float(rx.gain_db)])
    else:
        # The gain suits the moment before, so it is at its highest when a burst ends a silence.
        hold = max(1, round(AGC_SECONDS[mode] * rx.rate))
        power = np.add.reduceat(np.abs(heard) ** 2, np.arange(0, len(heard), hold)) / min(hold, len(heard))
        wanted = AGC_TARGET_DBFS - 10 * np.log10(np.r_[power[0], power[:-1]] + thermal)
        gains_db = np.clip(np.rint(wanted), *rx_gain_range(rx.carrier))
    gains = 10 ** (gains_db / 20)
    deviations = np.sqrt(thermal * gains**2 + amplitude(CONVERTER_NOISE_DBFS) ** 2)
    seed = np.uint64(rng.integers(1, 1 << 63))
    return _convert(heard, seed, gains, deviations, hold, dc).reshape(-1, 2), float(gains_db[-1])


@fast_kernel
def dac_output(words: np.ndarray, dropped_bits: int, leak: float) -> np.ndarray:
    """complex64 [sample] from int16 [2 × sample]. The DAC takes the top 12 bits; the LO leaks as DC."""
    samples = np.empty(len(words) // 2, np.complex64)
    shift, step, dc = np.int16(4 + dropped_bits), np.float32(1 / STEPS), np.float32(leak)
    values = samples.view(np.float32)
    for index in range(len(values)):
        values[index] = np.float32(np.int16(words[index] >> shift)) * step + dc
    return samples


@fast_kernel
def _add_resampled(
    total: np.ndarray,
    wave: np.ndarray,
    cyclic: bool,
    position: float,
    step: float,
    frequency: float,
    gains: np.ndarray,
    block: int,
    filters: np.ndarray,
) -> None:
    """total[n] += wave(position + n step), shifted by `frequency` cycles a sample, times its block's gain."""
    edge, filtered = np.empty(block + TAPS, np.complex64), np.empty(block, np.complex64)
    tone = np.empty(block, np.complex64)
    for index in range(block):
        tone[index] = cmath.rect(1.0, 2 * np.pi * frequency * index)
    for number in range(len(gains)):
        out = total[number * block : (number + 1) * block]
        count = len(out)
        time = position + (number * block + (count - 1) / 2) * step - (count - 1) / 2
        whole = math.floor(time)
        origin = (whole - TAPS // 2 + 1) % len(wave) if cyclic else whole - TAPS // 2 + 1
        if origin >= 0 and origin + count + TAPS <= len(wave):
            window = wave[origin:]
        else:
            window = edge
            for index in range(count + TAPS):
                playing = cyclic or 0 <= origin + index < len(wave)
                edge[index] = wave[(origin + index) % len(wave)] if playing else 0
        taps = filters[int((time - whole) * PHASES + 0.5)]
        source, target = window.view(np.float32), filtered.view(np.float32)
        for index in range(2 * count):
            value = np.float32(0)
            for tap in range(TAPS):
                value += taps[tap] * source[index + 2 * tap]
            target[index] = value
        gain = gains[number]
        for index in range(count):
            out[index] += filtered[index] * tone[index] * gain


@fast_kernel
def _convert(
    heard: np.ndarray, seed: np.uint64, gains: np.ndarray, deviations: np.ndarray, hold: int, dc: complex
) -> np.ndarray:
    """int16 [2 × sample]. Each gain and deviation of the noise holds for `hold` samples."""
    codes, noise = np.empty(2 * len(heard), np.int16), np.empty(2 * NOISE_BLOCK, np.float32)
    low, high = np.float32(-STEPS), np.float32(STEPS - 1)
    dc_i, dc_q = np.float32(STEPS * dc.real), np.float32(STEPS * dc.imag)
    for number in range(len(gains)):
        gain_i = np.float32(STEPS * gains[number] * (1 + IQ_IMBALANCE))
        gain_q = np.float32(STEPS * gains[number])
        deviation, end = np.float32(STEPS * deviations[number]), (number + 1) * hold
        for first in range(number * hold, end, NOISE_BLOCK):
            part, out = heard[first : min(first + NOISE_BLOCK, end)], codes[2 * first :]
            seed = _draw_noise(noise, seed)
            for index in range(len(part)):
                i = part[index].real * gain_i + noise[2 * index] * deviation + dc_i
                q = part[index].imag * gain_q + noise[2 * index + 1] * deviation + dc_q
                out[2 * index] = np.int32(np.rint(min(max(i, low), high)))
                out[2 * index + 1] = np.int32(np.rint(min(max(q, low), high)))
    return codes


@fast_kernel
def _draw_noise(noise: np.ndarray, state: np.uint64) -> np.uint64:
    """Fill float32 `noise` from a xorshift generator, and return its next state.

    A whole capture's noise drawn beforehand would not stay in cache, and took a third of the time.
    """
    for first in range(0, len(noise), 4):
        state ^= state << np.uint64(13)
        state ^= state >> np.uint64(7)
        state ^= state << np.uint64(17)
        for part in range(4):
            code = state >> np.uint64(16 * part) & np.uint64(len(_QUANTILES) - 1)
            noise[np.uint64(first + part)] = _QUANTILES[code]
    return state


def compile_kernels() -> None:
    """Now, and not while a client's timeout runs."""
    rng, tuning = np.random.default_rng(), Tuning(1e6, 1e9, 0.0, 0.0, 1e6)
    samples = dac_output(np.zeros(64, np.int16), 0, 0.0)
    add_path(samples.copy(), 0.0, Wave(samples, 0.0, True), tuning, tuning, 0.0, rng)
    receive(samples, tuning, "manual", 0j, rng)
