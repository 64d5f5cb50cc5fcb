"""The payload: each spike is one impulse, on a chip that hops from step to step."""

import cmath
import functools
import math
from dataclasses import dataclass

import numpy as np

from testbed.kernels import fast_helper, fast_kernel
from testbed.link.standalone.packet import TICK, Preamble, shared_generator
from testbed.link.standalone.synchronisation import (
    COVARIANCE,
    FREQUENCY,
    FREQUENCY_VARIANCE,
    PHASE,
    PHASE_VARIANCE,
    ROUNDING_NOISE,
    Lock,
)

HOP_PERIOD = 64  # Steps.
ROOM = 3  # Chips at a step's end in which no pulse starts.
NEURONS_A_BEACON = 16
SWEEPS = 4
TAP_MEMORY = 150.0  # Pulses. The taps follow a drifting clock over about this many.
PHASE_NOISE = 1e-5  # Radians squared that the two carriers drift apart in a chip.


@dataclass(frozen=True)
class Impulses:
    """A step has a slot for each neuron. Its beacons are pulses that are always sent, so that the receiver
    can follow the carrier while no neuron spikes. Every pulse has a pseudo-random polarity.

    graded: a pulse has the spike's amplitude, which has either sign unless it is `bounded` by 0 and 1.
    """

    address: int
    neurons: int
    least_chips: int
    graded: bool = False
    bounded: bool = False
    description = "time-hopped impulses"

    @property
    def step_chips(self) -> int:
        """Slots lie at least two chips apart, or echoes would run them together."""
        least = max(self.least_chips, 2 * (self.neurons + self.beacons) + ROOM)
        return least + -least % TICK

    @property
    def beacons(self) -> int:
        return math.ceil(self.neurons / NEURONS_A_BEACON)

    @functools.cached_property
    def hops(self) -> tuple[np.ndarray, np.ndarray]:
        """The chip, int64, and polarity, float32, of each pulse: [step of the period, neuron and then beacon]."""
        rng, pulses = shared_generator(2, self.address), self.neurons + self.beacons
        slots = np.linspace(0, self.step_chips - ROOM - 1, pulses).round().astype(np.int64)
        # The last slot is a beacon's, since its echoes are cut off when the receiver stops.
        fixed = pulses - 1 - np.arange(self.beacons) * pulses // self.beacons
        order = rng.random_sample((HOP_PERIOD, self.neurons)).argsort(axis=1)
        chips = np.hstack([np.delete(slots, fixed)[order], np.tile(slots[fixed], (HOP_PERIOD, 1))])
        return chips, rng.choice([-1, 1], chips.shape).astype(np.float32)

    def modulate(self, spikes: np.ndarray) -> np.ndarray:
        """float32 [frame, chip], from `spikes` [frame, step, neuron]."""
        frames, steps, _ = spikes.shape
        places, polarity = (own[np.arange(steps) % HOP_PERIOD] for own in self.hops)
        places = places + self.step_chips * np.arange(steps)[:, None]
        chips = np.zeros((frames, steps * self.step_chips), np.float32)
        chips[:, places[:, : self.neurons]] = spikes * polarity[:, : self.neurons]
        chips[:, places[:, self.neurons :]] = polarity[:, self.neurons :]
        return chips

    def demodulate(self, chips: np.ndarray, lock: Lock, preamble: Preamble, steps: int) -> np.ndarray:
        """float32 [lock, step, neuron]: the chance that each neuron spiked, or its amplitude if `graded`.

        chips: int16 [frame, chip, I/Q]. A step's estimates rest on nothing after that step's end, so the
        receiver may switch off there. Steps that the frame does not hold are 0.
        """
        estimates = np.zeros((len(lock.frames), steps, self.neurons), np.float32)
        starts = lock.ready + lock.first + preamble.pilot_chips
        known = lock.taps, lock.first, lock.noise, lock.carrier, preamble.pilots
        shape = *self.hops, self.step_chips, self.graded, self.bounded
        _demodulate(np.ascontiguousarray(chips), lock.frames, starts, *known, *shape, estimates)
        return estimates


@fast_kernel
def _demodulate(
    chips: np.ndarray,
    frames: np.ndarray,
    starts: np.ndarray,
    all_taps: np.ndarray,
    firsts: np.ndarray,
    noises: np.ndarray,
    carriers: np.ndarray,
    pilots: np.ndarray,
    places: np.ndarray,
    polarity: np.ndarray,
    size: int,
    graded: bool,
    bounded: bool,
    estimates: np.ndarray,
) -> None:
    """Step by step: turn the carrier back, cancel the pulses' echoes in each other, and follow carrier and taps."""
    (_, steps, neurons), count, pulses = estimates.shape, all_taps.shape[1], places.shape[1]
    # Chip c of the step is at [count + c]. Margins on both sides take the taps that reach outside it.
    rest = np.zeros(size + 2 * count, np.complex64)
    sent, heard = np.zeros(count + size, np.float32), np.empty(size, np.complex64)
    values, energies = np.empty(pulses, np.float32), np.empty(pulses, np.float32)
    taps, gathered = np.empty(count, np.complex64), np.empty(count + 1, np.float32)
    for row in range(len(frames)):
        first, noise, known = firsts[row], noises[row], carriers[row].copy()
        low, high = max(first - 2, 0), first + 1
        for tap in range(count):
            taps[tap] = all_taps[row, tap]
            high = min(tap + 2, count) if taps[tap] else high
        for back in range(1, count + 1):
            sent[count - back] = pilots[-back] if back <= len(pilots) else 0
        spiked, tried, trained = 1.0, 5.0, float(len(pilots))
        for step in range(min(steps, (chips.shape[1] - starts[row]) // size)):
            own_places, signs = places[step % len(places)], polarity[step % len(places)]
            tone, turn = cmath.rect(1.0, -known[PHASE]), cmath.rect(1.0, -known[FREQUENCY])
            samples = chips[frames[row], starts[row] + step * size :]
            for chip in range(size):
                heard[chip] = complex(samples[chip, 0], samples[chip, 1]) * tone
                tone *= turn
            gathered[0] = 0
            for tap in range(count):
                gathered[tap + 1] = gathered[tap] + taps[tap].real ** 2 + taps[tap].imag ** 2

            rest[:], sent[count:] = 0, 0
            for chip in range(size):
                rest[count + chip] = heard[chip]
            for chip in range(max(count + first - high, first), count):
                if sent[chip]:
                    _subtract(rest, chip + low - first, taps, low, high, sent[chip])
            for pulse in range(pulses):
                place, values[pulse] = own_places[pulse], pulse >= neurons
                end = min(high, size - place + first)
                energies[pulse] = gathered[end] - gathered[max(low, first - place)] + 1e-9
                if pulse >= neurons:
                    _subtract(rest, count + place + low - first, taps, low, high, signs[pulse])

            prior = math.log(spiked / (tried - spiked))
            for sweep in range(SWEEPS):
                for neuron in range(neurons):
                    place, energy = own_places[neuron], energies[neuron]
                    begin, end = max(low, first - place), min(high, size - place + first)
                    at = count + place + begin - first
                    matched = signs[neuron] * _match(rest, at, taps, begin, end) + values[neuron] * energy
                    # The first sweeps solve least squares within bounds, which no wrong decision can mislead.
                    value = matched / (energy + noise / 4)
                    if bounded or (not graded and sweep < SWEEPS - 2):
                        value = min(max(value, 0), 1)
                    elif not graded:
                        value = _chance(prior + (2 * matched - energy) / noise)
                    elif sweep == SWEEPS - 1:
                        value *= _chance(prior + (matched * value - energy * value**2 / 2) * 2 / noise - 1)
                    if abs(value - values[neuron]) > 0.01:
                        change = np.float32(signs[neuron] * (value - values[neuron]))
                        _subtract(rest, at, taps, begin, end, change)
                        values[neuron] = value
                if sweep == SWEEPS - 3:
                    _follow_carrier(heard, rest[count:], noise, known)

            power = 0.0
            for pulse in range(pulses):
                sent[count + own_places[pulse]] = signs[pulse] * values[pulse]
                power += values[pulse] ** 2
                if pulse < neurons:
                    estimates[row, step, pulse] = values[pulse]
                    spiked += min(abs(values[pulse]), 1)
            tried, trained = tried + neurons, min(trained + power, max(TAP_MEMORY, 3 * power))
            left = 0.0
            for chip in range(size):
                left += rest[count + chip].real ** 2 + rest[count + chip].imag ** 2
            noise += (left / size + ROUNDING_NOISE - noise) / min(step + 2, 8)
            for pulse in range(pulses):
                if abs(values[pulse]) > 0.5:
                    place, weight = own_places[pulse], np.float32(signs[pulse] * values[pulse] / trained)
                    for tap in range(max(low, first - place), min(high, size - place + first)):
                        taps[tap] += weight * rest[count + place + tap - first]
            for chip in range(count):
                sent[chip] = sent[chip + size]
            known[PHASE] += size * known[FREQUENCY]
            known[PHASE_VARIANCE] += size * (
                2 * known[COVARIANCE] + size * known[FREQUENCY_VARIANCE] + PHASE_NOISE
            )
            known[COVARIANCE] += size * known[FREQUENCY_VARIANCE]


@fast_helper
def _follow_carrier(heard: np.ndarray, rest: np.ndarray, noise: float, known: np.ndarray) -> None:
    """A Kalman update of the carrier from one step, of which `rest` is unexplained. Both are turned to match."""
    agreement, energy, moment = 0j, 1e-9, 0.0
    for chip in range(len(heard)):
        model = heard[chip] - rest[chip]
        power = model.real**2 + model.imag**2
        agreement = agreement + heard[chip] * model.conjugate()
        energy = energy + power
        moment = moment + chip * power
    centre = moment / energy
    with_phase = known[PHASE_VARIANCE] + centre * known[COVARIANCE]
    with_frequency = known[COVARIANCE] + centre * known[FREQUENCY_VARIANCE]
    variance = with_phase + centre * with_frequency + noise / (2 * energy)
    error = cmath.phase(agreement) / variance
    known[PHASE] += with_phase * error
    known[FREQUENCY] += with_frequency * error
    known[PHASE_VARIANCE] -= with_phase**2 / variance
    known[COVARIANCE] -= with_phase * with_frequency / variance
    known[FREQUENCY_VARIANCE] -= with_frequency**2 / variance
    tone, turn = cmath.rect(1.0, -with_phase * error), cmath.rect(1.0, -with_frequency * error)
    for chip in range(len(heard)):
        rest[chip] += heard[chip] * (tone - 1)
        tone *= turn


@fast_helper
def _match(values: np.ndarray, at: int, taps: np.ndarray, begin: int, end: int) -> float:
    total = np.float32(0)
    for index in range(end - begin):
        value, tap = values[np.uint64(at + index)], taps[np.uint64(begin + index)]
        total += value.real * tap.real + value.imag * tap.imag
    return float(total)


@fast_helper
def _subtract(values: np.ndarray, at: int, taps: np.ndarray, begin: int, end: int, amplitude: float) -> None:
    for index in range(end - begin):
        tap = taps[np.uint64(begin + index)]
        values[np.uint64(at + index)] -= complex(amplitude * tap.real, amplitude * tap.imag)


@fast_helper
def _chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds)) if abs(log_odds) < 6 else 1.0 * (log_odds > 0)
