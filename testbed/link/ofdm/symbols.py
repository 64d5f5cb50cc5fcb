"""One OFDM symbol a step, which carries real numbers in the I and Q of its subcarriers."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from testbed.link.clocks import ROLL_OFF
from testbed.link.standalone.impulses import HOP_PERIOD, PHASE_NOISE
from testbed.link.standalone.packet import TICK, Preamble, shared_generator
from testbed.link.standalone.synchronisation import Lock

USED = 1 - ROLL_OFF  # The share of the subcarriers that lie where the radios' filters are flat.
# Chips by which the window begins within the prefix, since a pulse between two samples rises early.
EARLY = 2
PILOT = math.sqrt(1 / 2)  # Two pilot subcarriers take the energy of one of the impulses' beacons.
DRIFT = 2e-4  # Chips that the timing is allowed to move in a chip: twice the largest clock error.

# From `matched`, `energy` [lock, value] and the values expected in earlier steps [lock, step, value], this step's.
Expect = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Symbols:
    """A value x takes x² times the energy of a unit pulse, its share of the cyclic prefix included.

    Where there is room it is spread over copies that lie far apart in frequency. They hop from step to step.
    values, pilots: in a symbol. A pilot has a subcarrier to itself.
    """

    address: int
    values: int
    pilots: int
    least_chips: int
    prefix_chips: int

    @property
    def step_chips(self) -> int:
        needed = math.ceil((math.ceil(self.values / 2) + self.pilots) / USED)
        least = max(self.least_chips, self.prefix_chips + max(needed, self.prefix_chips))
        return least + -least % TICK

    @property
    def size(self) -> int:
        """Of the FFT."""
        return self.step_chips - self.prefix_chips

    @property
    def efficiency(self) -> float:
        """The share of the energy that the receiver uses. The prefix takes the rest."""
        return self.size / self.step_chips

    @functools.cached_property
    def subcarriers(self) -> np.ndarray:
        """int64: those that are used, in cycles a symbol."""
        count = math.floor(USED * self.size)
        return np.arange(count) - count // 2

    @functools.cached_property
    def hops(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each step of the period: where the values go, and the pilots.

        slots: int64 [step, copy, value], 2 · subcarrier for I and one more for Q. weights: float32, shaped as that.
        pilots: complex64 [step, subcarrier], 0 where there is none.
        """
        rng, count = shared_generator(5, self.address), len(self.subcarriers)
        known = np.arange(self.pilots) * count // self.pilots
        free = (2 * np.delete(np.arange(count), known)[:, None] + [0, 1]).ravel()
        copies = len(free) // self.values
        bands = free[: len(free) // copies * copies].reshape(copies, -1)
        order = rng.random_sample((HOP_PERIOD, *bands.shape)).argsort(axis=2)[..., : self.values]
        shifts = rng.randint(count, size=(HOP_PERIOD, 1))
        slots = (np.take_along_axis(bands[None], order, 2) + 2 * shifts[..., None]) % (2 * count)
        weights = rng.choice([-1, 1], slots.shape) / math.sqrt(copies)
        pilots = np.zeros((HOP_PERIOD, count), np.complex64)
        signs = rng.choice([-PILOT, PILOT], (HOP_PERIOD, self.pilots))
        np.put_along_axis(pilots, (known + shifts) % count, signs, 1)
        return slots, weights.astype(np.float32), pilots

    def send(self, values: np.ndarray) -> np.ndarray:
        """complex64 [frame, chip], from `values` [frame, step, value]."""
        frames, steps, _ = values.shape
        spectra = np.zeros((frames, steps, self.size), np.complex64)
        for step in range(steps):
            spectra[:, step, self.subcarriers] = self._spectrum(values[:, step], step)
        bodies = fft.ifft(spectra, norm="ortho") * np.float32(math.sqrt(self.efficiency))
        chips = np.concatenate([bodies[..., -self.prefix_chips :], bodies], axis=2)
        return chips.reshape(frames, steps * self.step_chips)

    def receive(
        self, chips: np.ndarray, lock: Lock, preamble: Preamble, steps: int, expect: Expect
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`matched` and the expected values, float32 [lock, step, value], and bool [lock, step]: the frame holds it.

        A value x has the log-likelihood 2 · x · matched − x² · energy. No step rests on later chips.
        chips: int16 [frame, chip, I/Q].
        """
        matched, expected = np.zeros((2, len(lock.frames), steps, self.values), np.float32)
        starts = lock.ready + lock.first + preamble.pilot_chips
        held = starts[:, None] + self.step_chips * np.arange(1, steps + 1) <= chips.shape[1]
        window = self.prefix_chips - EARLY + np.arange(self.size)
        response, carrier = self._response(lock), _Carrier(lock)
        carrier.advance(window.mean())
        clock = _Clock(self.subcarriers / self.size, len(starts), self.step_chips)
        for step in range(steps):
            places = np.minimum((starts + step * self.step_chips)[:, None] + window, chips.shape[1] - 1)
            samples = chips[lock.frames[:, None], places].astype(np.float32).view(np.complex64)[..., 0]
            samples *= carrier.undone(window - window.mean())
            heard = fft.fft(samples, norm="ortho")[:, self.subcarriers]
            # What each subcarrier says of its own symbol, in units of the noise.
            weighted = heard * response.conj() / lock.noise[:, None].astype(np.float32)
            power = (np.abs(response) ** 2 / lock.noise[:, None]).astype(np.float32)
            slots, weights, spectrum = (own[step % HOP_PERIOD] for own in self.hops)
            energy = (power[:, slots // 2] * weights**2).sum(axis=1) + 1e-9

            # The pilots give a first phase, and the decisions that it allows give a better one.
            for last in (False, True):
                agreement, known = weighted * spectrum.conj(), power * np.abs(spectrum) ** 2
                turn = carrier.correct(agreement.sum(axis=1), known.sum(axis=1), keep=last)[:, None]
                parts = np.ascontiguousarray(weighted * turn, np.complex64).view(np.float32)
                matched[:, step] = (parts[:, slots] * weights).sum(axis=1)
                expected[:, step] = expect(matched[:, step], energy, expected[:, :step])
                spectrum = self._spectrum(expected[:, step], step)
            response *= clock.follow(agreement * turn, known)
            carrier.advance(self.step_chips)
        return matched * held[..., None], expected, held

    def _spectrum(self, values: np.ndarray, step: int) -> np.ndarray:
        """complex64 [frame, subcarrier], from `values` [frame, value]."""
        slots, weights, pilots = (own[step % HOP_PERIOD] for own in self.hops)
        parts = np.zeros((len(values), 2 * len(self.subcarriers)), np.float32)
        parts[:, slots] = values[:, None] * weights
        return parts.view(np.complex64) + pilots

    def _response(self, lock: Lock) -> np.ndarray:
        """complex64 [lock, subcarrier]: what a 1 reads as, in the window."""
        taps, frequencies = np.arange(lock.taps.shape[1]), self.subcarriers / self.size
        from_ready = lock.taps @ _tone(-2 * np.pi * taps[:, None] * frequencies)
        moved = _tone(2 * np.pi * (lock.first - EARLY)[:, None] * frequencies)
        return from_ready * moved * np.float32(math.sqrt(self.efficiency))


class _Carrier:
    """A Kalman filter of each packet's phase and frequency, which starts from what the pilots gave."""

    def __init__(self, lock: Lock) -> None:
        self.phase, self.frequency, self.of_phase, self.of_both, self.of_frequency = lock.carrier.T.copy()

    def advance(self, chips: float) -> None:
        self.phase += chips * self.frequency
        self.of_phase += chips * (2 * self.of_both + chips * self.of_frequency + PHASE_NOISE)
        self.of_both += chips * self.of_frequency

    def undone(self, chips: np.ndarray) -> np.ndarray:
        """complex64 [lock, chip]: what turns the carrier back, so many `chips` from now."""
        return _tone(-self.phase[:, None] - self.frequency[:, None] * chips)

    def correct(self, agreement: np.ndarray, snr: np.ndarray, keep: bool) -> np.ndarray:
        """complex64 [lock]: what turns back the rest of the phase, which `agreement` shows at this `snr`."""
        variance = self.of_phase + 1 / (2 * snr + 1e-9)
        error = np.angle(agreement) / variance
        change = self.of_phase * error
        if keep:
            self.phase += change
            self.frequency += self.of_both * error
            self.of_frequency -= self.of_both**2 / variance
            self.of_both *= 1 - self.of_phase / variance
            self.of_phase *= 1 - self.of_phase / variance
        return _tone(-change)


class _Clock:
    """Follows the timing, whose drift turns each subcarrier in proportion to its frequency."""

    def __init__(self, frequencies: np.ndarray, packets: int, step_chips: int) -> None:
        self._turns, self._drift = 2 * np.pi * frequencies, (DRIFT * step_chips) ** 2
        self._variance = np.zeros(packets)

    def follow(self, agreement: np.ndarray, snr: np.ndarray) -> np.ndarray:
        """complex64 [lock, subcarrier], as both arguments are shaped: what to multiply the response by."""
        self._variance = 1 / (1 / (self._variance + self._drift) + 2 * snr @ self._turns**2)
        return _tone((2 * self._variance * (agreement.imag @ self._turns))[:, None] * self._turns)


def _tone(radians: np.ndarray) -> np.ndarray:
    """exp(j · radians) as complex64, which single-precision sines give several times faster."""
    radians = radians.astype(np.float32)
    return np.stack([np.cos(radians), np.sin(radians)], axis=-1).view(np.complex64)[..., 0]
