"""Timing, carrier, level and channel, from nothing but a packet's pilots.

The receiver samples once a chip, on a clock of its own. Wherever between two samples the pulses fall, and whatever
the carrier error, they then read as one fixed set of taps times a steady rotation. Those are what it fits.
"""

import cmath
import functools
import math
from typing import NamedTuple

import numpy as np

from testbed.kernels import fast_helper, fast_kernel
from testbed.link.standalone.packet import Preamble
from testbed.settings import MAX_CARRIER

LEAST_EVIDENCE = 8.0  # Nats. Noise reaches it in about one search in 200.
TAP_COST = 3.5  # Nats that a tap must explain to count as evidence.
TAP_FLOOR = 2.0  # Times its error's variance, under which a tap is taken as 0.
EDGE = 0.04  # The share of the channel's energy that may come before its first tap.
TURNS = 5
ROUNDING_NOISE = 1 / 6  # Of the converter, in I and Q together.

# What is known of a carrier: its phase at the first chip of the payload in radians, its frequency in radians a
# chip, and their variances and covariance.
PHASE, FREQUENCY, PHASE_VARIANCE, COVARIANCE, FREQUENCY_VARIANCE = range(5)


class Lock(NamedTuple):
    """What pilots told the receiver. Each field is [search, ...], and levels are in the converter's codes.

    frames, ready: int64, the frame that was searched, and the chip at which the search began.
    evidence: nats by which pilots explain the samples better than noise does.
    taps: complex64 [search, tap], the response to a unit pulse, tap 0 being that of pilots that began at `ready`.
    first: int64, the first tap that counts. noise: its variance in a chip.
    carrier: float64 [search, 5], indexed by `PHASE` to `FREQUENCY_VARIANCE`.
    """

    frames: np.ndarray
    ready: np.ndarray
    evidence: np.ndarray
    taps: np.ndarray
    first: np.ndarray
    noise: np.ndarray
    carrier: np.ndarray

    def only(self, kept: np.ndarray) -> "Lock":
        return Lock(*(field[kept] for field in self))

    @property
    def found(self) -> np.ndarray:
        return self.evidence >= LEAST_EVIDENCE

    def level(self) -> np.ndarray:
        """A pulse's energy over all paths."""
        return (np.abs(self.taps) ** 2).sum(axis=1)

    def snr_db(self) -> np.ndarray:
        """A pulse's energy over the noise in a chip."""
        return 10 * np.log10(np.maximum(self.level() / self.noise, 1e-9))

    def cycles_per_chip(self) -> np.ndarray:
        """How far the transmitter's carrier lies above the receiver's."""
        return self.carrier[:, FREQUENCY] / (2 * np.pi)

    def timing(self) -> np.ndarray:
        """When the first pilot arrived by the strongest path, in chips from the frame's start, to 1/32 of one."""
        lags = np.arange(self.taps.shape[1])
        between = np.arange(32 * len(lags)) / 32
        centred = self.taps * np.exp(-0.5j * self.carrier[:, [FREQUENCY]] * lags)
        return self.ready + between[np.abs(centred @ np.sinc(between - lags[:, None])).argmax(axis=1)]


def synchronise(chips: np.ndarray, frames: np.ndarray, ready: np.ndarray, preamble: Preamble) -> Lock:
    """Search `preamble.search_chips` of int16 `chips` [frame, chip, I/Q], from `ready` on in each of `frames`."""
    places = ready[:, None] + np.arange(preamble.search_chips)
    heard = (
        chips[frames[:, None], np.minimum(places, chips.shape[1] - 1)] * (places < chips.shape[1])[..., None]
    )
    count = len(frames)
    lock = Lock(
        frames,
        ready,
        np.empty(count),
        np.empty((count, preamble.taps), np.complex64),
        np.empty(count, np.int64),
        np.empty(count),
        np.empty((count, 5)),
    )
    samples = heard.astype(np.float32).view(np.complex64)[..., 0]
    _synchronise(samples, preamble.pilot_chips, *_tables(preamble), *lock[2:])
    return lock


@functools.cache
def _tables(preamble: Preamble) -> tuple[np.ndarray, ...]:
    """The pilots at each delay [tap, chip], their Gram matrix, its whitener, and carriers to try with their tones."""
    chips, taps = preamble.search_chips, preamble.taps
    delayed = np.array([np.pad(preamble.pilots, (tap, chips))[:chips] for tap in range(taps)])
    gram = delayed @ delayed.T
    whitener = np.linalg.inv(np.linalg.cholesky(gram + 2 * np.eye(taps))).astype(np.float32)
    reach = math.ceil(2 * MAX_CARRIER * preamble.pilot_chips)
    carriers = np.linspace(-1, 1, 2 * reach + 1) * 2 * np.pi * MAX_CARRIER * (1 - 0.5 / reach)
    tones = np.exp(-1j * carriers[:, None] * np.arange(chips)).astype(np.complex64)
    return delayed, gram, whitener, carriers, tones


@fast_kernel
def _synchronise(
    samples: np.ndarray,
    pilots: int,
    delayed: np.ndarray,
    gram: np.ndarray,
    whitener: np.ndarray,
    carriers: np.ndarray,
    tones: np.ndarray,
    evidence: np.ndarray,
    taps: np.ndarray,
    first: np.ndarray,
    noise: np.ndarray,
    carrier: np.ndarray,
) -> None:
    count, chips = delayed.shape
    turned, matched = np.empty((2, chips), np.float32), np.empty((2, count), np.float32)
    white, trial = np.empty((2, count), np.float32), np.empty(count, np.complex64)
    for search in range(len(samples)):
        heard = samples[search]
        # A few strong paths show best in the highest peaks, and many weak ones in the energy that all explain.
        sharpest, fullest, by_peaks, by_energy = -1.0, -1.0, 0, 0
        for index in range(len(carriers)):
            for chip in range(chips):
                value = heard[chip] * tones[index, chip]
                turned[0, chip], turned[1, chip] = value.real, value.imag
            _multiply(delayed, turned, matched)
            _multiply(whitener, matched, white)
            peaks = energy = 0.0
            for tap in range(count):
                peaks += (np.float64(matched[0, tap]) ** 2 + matched[1, tap] ** 2) ** 2
                energy += white[0, tap] ** 2 + white[1, tap] ** 2
            if peaks > sharpest:
                sharpest, by_peaks = peaks, index
            if energy > fullest:
                fullest, by_energy = energy, index

        evidence[search] = -np.inf
        for attempt in range(1 + (by_peaks != by_energy)):
            start = carriers[by_energy if attempt else by_peaks]
            nats, variance, frequency, centre, energy, spread = _fit(
                heard, pilots, start, delayed, gram, trial
            )
            if nats <= evidence[search]:
                continue
            for tap in range(count):
                taps[search, tap] = trial[tap]
            edge, known = _first_tap(trial), carrier[search]
            evidence[search], noise[search], first[search] = nats, variance, edge
            ahead, slope = edge + pilots - centre, variance / (2 * spread)
            known[PHASE], known[FREQUENCY] = frequency * (edge + pilots), frequency
            known[PHASE_VARIANCE] = variance / (2 * energy) + slope * ahead**2
            known[COVARIANCE], known[FREQUENCY_VARIANCE] = slope * ahead, slope


@fast_helper
def _multiply(matrix: np.ndarray, values: np.ndarray, products: np.ndarray) -> None:
    """A real matrix times complex `values`, which like `products` are [I/Q, index]."""
    for row in range(len(matrix)):
        real = imag = np.float32(0)
        for column in range(matrix.shape[1]):
            real += matrix[row, column] * values[0, column]
            imag += matrix[row, column] * values[1, column]
        products[0, row], products[1, row] = real, imag


@fast_helper
def _first_tap(taps: np.ndarray) -> int:
    total = before = 0.0
    for tap in taps:
        total += tap.real**2 + tap.imag**2
    for index, tap in enumerate(taps):
        before += tap.real**2 + tap.imag**2
        if before > EDGE * total:
            return index
    return len(taps) - 1


@fast_helper
def _fit(
    heard: np.ndarray, pilots: int, frequency: float, delayed: np.ndarray, gram: np.ndarray, taps: np.ndarray
) -> tuple[float, float, float, float, float, float]:
    """Fill `taps` and refine `frequency`, in turns. Later turns leave out the chips that hold payload.

    Returns the evidence, the noise, the frequency, and the fitted pilots' centre, energy and second moment.
    """
    count, chips = delayed.shape
    rest, unexplained = np.empty((2, chips), np.float32), np.empty((2, count), np.float32)
    fitted = np.zeros((2, chips), np.float32)
    total = chips * ROUNDING_NOISE
    for chip in range(chips):
        total += heard[chip].real ** 2 + heard[chip].imag ** 2
    taps[:] = 0
    noise, centre, energy, spread, step, end, evidence = total / chips, 0.0, 1e-9, 1e-9, 0.0, chips, 0.0
    for turn_number in range(TURNS):
        frequency += step
        # The taps take up the change, so that the phase at the pilots' centre stays as it was.
        back, turn = np.complex64(cmath.rect(1.0, -step * centre)), cmath.rect(1.0, -frequency)
        for tap in range(count):
            taps[tap] *= back
        rest[:], tone = 0, 1 + 0j
        for chip in range(end):
            value = heard[chip] * tone - complex(fitted[0, chip], fitted[1, chip]) * back
            rest[0, chip], rest[1, chip], tone = value.real, value.imag, tone * turn
        _multiply(delayed, rest, unexplained)
        _shrink(taps, unexplained, gram, noise)
        fitted[:], used = 0, 0
        for tap in range(count):
            if taps[tap]:
                real, imag, used = taps[tap].real, taps[tap].imag, used + 1
                for chip in range(chips):
                    fitted[0, chip] += real * delayed[tap, chip]
                    fitted[1, chip] += imag * delayed[tap, chip]
        if turn_number:
            end = min(_first_tap(taps) + pilots, chips)
        total = left = end * ROUNDING_NOISE
        energy, moment, spread, lead, late_lead, tone = 1e-9, 0.0, 0.0, 0.0, 0.0, 1 + 0j
        for chip in range(end):
            value, model = heard[chip] * tone, complex(fitted[0, chip], fitted[1, chip])
            power, ahead = model.real**2 + model.imag**2, (value * model.conjugate()).imag
            total += value.real**2 + value.imag**2
            left += (value.real - model.real) ** 2 + (value.imag - model.imag) ** 2
            energy, moment, spread = energy + power, moment + chip * power, spread + chip * chip * power
            lead, late_lead, tone = lead + ahead, late_lead + chip * ahead, tone * turn
        centre = moment / energy
        spread = max(spread - moment * centre, 1e-9)
        step = min(max((late_lead - centre * lead) / spread, -2 / chips), 2 / chips)
        noise, evidence = left / max(end - used, 4), end * math.log(total / left) - TAP_COST * used
    return evidence, noise, frequency, centre, energy, spread


@fast_helper
def _shrink(taps: np.ndarray, unexplained: np.ndarray, gram: np.ndarray, noise: float) -> None:
    """Two sweeps of least squares, in which a tap that does not stand out of the noise is left at 0."""
    for _ in range(2):
        for tap in range(len(taps)):
            alone = taps[tap] + complex(unexplained[0, tap], unexplained[1, tap]) * (1 / gram[tap, tap])
            power = (alone.real**2 + alone.imag**2) * gram[tap, tap]
            shrunk = alone * (1 - TAP_FLOOR * noise / power) if power > TAP_FLOOR * noise else 0j
            if shrunk != taps[tap]:
                change, taps[tap] = np.complex64(shrunk - taps[tap]), shrunk
                for other in range(len(taps)):
                    unexplained[0, other] -= change.real * gram[tap, other]
                    unexplained[1, other] -= change.imag * gram[tap, other]
