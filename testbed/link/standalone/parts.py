"""The standalone link's parts. They take any `Payload`, so another modulation can follow the same preamble."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.link.air import frame_chips
from testbed.link.signals import Waveform
from testbed.link.standalone.envelope import PEAK, Listening, detect, false_alarm_chance, share_for
from testbed.link.standalone.impulses import Impulses
from testbed.link.standalone.packet import TICK, Preamble
from testbed.link.standalone.synchronisation import Lock, synchronise
from testbed.networks.model import GAIN_UNIT, INPUT_LIMIT
from testbed.parts import NOT_FOUND, Acquired, Demodulator, Modulator, Part, WakeUp
from testbed.table import wake_up_codes
from testbed.thresholds import PACKET, Threshold, Thresholds

CODE_UNIT = 512  # A unit pulse, in the codes of the receiver's 16-bit converters. They clip 36 dB above it.
FALSE_ALARM_CHANCES = (1e-8, 1e-9, 1e-10)  # At one tick. The first is 12 false wake-ups an hour.
PACKET_SHARES = (0.1, 0.15, 0.25, 0.4, 0.6, 1.0)  # Of the longest packet.
UNSEARCHED = -2


class Payload(Protocol):
    """What follows the pilots. `step_chips` carry one step, and are a whole number of the detector's ticks."""

    @property
    def step_chips(self) -> int: ...

    @property
    def description(self) -> str:
        """What it is, for the report."""

    def modulate(self, spikes: np.ndarray) -> np.ndarray:
        """float32 or complex64 [frame, chip], from `spikes` [frame, step, neuron]. A unit pulse is 1."""

    def demodulate(self, chips: np.ndarray, lock: Lock, preamble: Preamble, steps: int) -> np.ndarray:
        """float32 [lock, step, neuron], where a spike reads 1. No step may rest on later chips."""


class PacketPart(Part):
    """A part that knows the packet's format, which follows from the model and the link's settings."""

    payload: Payload
    preamble: Preamble

    def make_payload(self) -> Payload:
        return self.impulses()

    def air_steps(self, steps: int) -> int:
        """The payload's steps on air, for so many that the sensor buffered."""
        return steps

    def impulses(self) -> Impulses:
        shape = self.model.shape
        return Impulses(
            self.link.wake_address, self.model.split, shape.chips_per_step, shape.graded, shape.spike_bits > 1
        )

    def attached(self, *context: Any) -> Any:
        own = super().attached(*context)
        link, own.payload = own.link, own.make_payload()
        start_up = link.start_up_steps * own.payload.step_chips
        own.preamble = Preamble(link.wake_address, link.run_chips, link.pilot_chips, start_up)
        return own


class PacketModulator(PacketPart, Modulator):
    """Buffers the encoder's spikes from the trigger on, and sends them as one packet."""

    runs_decoder = False  # Whether `placed` moves the decoder to the sensor, whose battery then pays for it.

    def antennas(self) -> tuple[int, int]:
        return 1, 1

    def packet_steps(self) -> list[int]:
        return sorted({math.ceil(share * self.link.longest_packet) for share in PACKET_SHARES})

    def frame_size(self, longest: int | None) -> tuple[int, int]:
        steps, size = self.air_steps(longest or self.link.longest_packet), self.payload.step_chips
        return 1, frame_chips(self.preamble.length + steps * size, size)

    def window(self, sensed: SpikeTrains, frames: np.ndarray, starts: np.ndarray) -> SpikeTrains:
        steps = np.minimum(starts[:, None] + np.arange(self.link.longest_packet + 1), sensed.steps)
        return SpikeTrains(sensed.pixels, sensed.bounds[frames[:, None], steps])

    def packets(self, spikes: np.ndarray) -> np.ndarray:
        """[frame, chip], from `spikes` [frame, step, neuron]. A unit pulse is 1."""
        preambles = np.broadcast_to(self.preamble.chips, (len(spikes), self.preamble.length))
        return np.hstack([preambles, self.payload.modulate(spikes)])

    def modulate(self, spikes: np.ndarray, starts: np.ndarray, **_: float) -> Waveform:
        chips = self.packets(spikes)
        chips[starts >= self.link.frame_steps] = 0
        return Waveform(chips, self.payload.step_chips, self.link.max_carrier_error, 1e-6 * self.link.ppm)

    def judge(self, starts: np.ndarray, acquired: Acquired) -> np.ndarray:
        heard = acquired.found != NOT_FOUND
        first = acquired.found == ready_after(acquired.fired, self.preamble)
        return wake_up_codes(not_sent=starts >= self.link.frame_steps, on_time=heard & first, false=heard)

    def answered(self, starts: np.ndarray, ended: np.ndarray, setting: Thresholds) -> np.ndarray:
        """Once the buffer is full, and the whole packet has crossed the air."""
        steps = int(min(setting[PACKET], self.link.longest_packet))
        seconds = (
            self.preamble.length + self.air_steps(steps) * self.payload.step_chips
        ) / self.link.chip_rate
        return starts + steps + 1e6 * seconds / self.model.shape.step_us


class EnvelopeDetector(PacketPart, WakeUp):
    """Its trace has a row for every `TICK` chips. It fires once for each peak that reaches λw."""

    def thresholds(self) -> list[Threshold]:
        grid = np.ceil(1e3 * share_for(np.array(FALSE_ALARM_CHANCES), self.preamble)) / 1e3
        meaning = "the receiver wakes when this share of the energy lies where its code is on"
        return [Threshold("wake", grid, meaning, "λw", coarse=grid[::2])]

    def measure(self, chips: np.ndarray, state: Listening | None) -> tuple[np.ndarray, Listening]:
        return detect(chips, self.preamble, self.link.wake_noise_figure_db, state)

    def fires(self, trace: np.ndarray, **thresholds: Any) -> np.ndarray:
        return trace[..., PEAK] >= thresholds["wake"]

    def false_alarm_rate(self, **thresholds: Any) -> float:
        """Peaks are about as frequent as ticks that reach λw. Bypassed, the detector raises no alarm."""
        chance = (
            false_alarm_chance(thresholds["wake"], self.preamble) if thresholds["wake"] > -math.inf else 0.0
        )
        return chance * self.link.chip_rate / TICK


class _Searched(NamedTuple):
    """firsts: int16 [frame, tick], `Lock.first` after an alarm at that tick, `NOT_FOUND` or `UNSEARCHED`."""

    chips: np.ndarray
    firsts: np.ndarray


class PacketReceiver(PacketPart, Demodulator):
    """The main receiver. An alarm starts it, and it sleeps again unless it finds pilots.

    Its `found` is the chip at which it was ready, and it reads no earlier one.
    """

    def digitise(self, lanes: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(lanes, np.complex64).view(np.float32) * np.float32(CODE_UNIT)
        np.clip(np.rint(values, out=values), -32_767, 32_767, out=values)
        return values.astype(np.int16).reshape(*lanes.shape, 2)

    def search(self, chips: np.ndarray, alarms: np.ndarray | None) -> _Searched:
        return _Searched(chips[:, 0], np.full((len(chips), chips.shape[2] // TICK), UNSEARCHED, np.int16))

    def acquire(self, searched: _Searched, alarms: np.ndarray | None, **_: float) -> Acquired:
        chips, firsts = searched
        preamble, count = self.preamble, len(chips)
        frames, ticks = _strongest(chips, preamble) if alarms is None else alarm_ticks(alarms, chips.shape[1])
        if (new := firsts[frames, ticks] == UNSEARCHED).any():
            lock = synchronise(chips, frames[new], ready_after(ticks[new], preamble), preamble)
            firsts[frames[new], ticks[new]] = np.where(lock.found, lock.first, NOT_FOUND)

        def earliest(which: Any) -> np.ndarray:
            tick, (own, places) = np.full(count, NOT_FOUND), np.unique(frames[which], return_index=True)
            tick[own] = ticks[which][places]
            return tick

        first = firsts[frames, ticks]
        answered = earliest(first != NOT_FOUND)
        # Each search in vain lasts until it gives up, or until the next alarm takes over.
        until_next = np.where(np.diff(frames, append=-1) == 0, TICK * np.diff(ticks, append=0), np.inf)
        in_vain = np.minimum(until_next, preamble.start_up_chips + preamble.search_chips)
        on = np.where(first == NOT_FOUND, in_vain, preamble.start_up_chips + first)
        counted = (ticks <= answered[frames]) | (answered[frames] == NOT_FOUND)
        idle = np.bincount(frames, on * counted, count) / self.payload.step_chips
        found = np.where(answered == NOT_FOUND, NOT_FOUND, ready_after(answered, preamble))
        return Acquired(earliest(...), found, idle + (alarms is None) * float(self.link.frame_steps))

    def on_time(
        self, chips: np.ndarray, alarms: np.ndarray | None, acquired: Acquired, listening: float
    ) -> np.ndarray:
        preamble, on = self.preamble, np.full(chips.shape[2] // TICK, alarms is None)
        for tick in () if alarms is None else alarm_ticks(alarms, chips.shape[2])[1]:
            ready = ready_after(tick, preamble)
            if ready == acquired.found.item():
                first = self.tune(chips, np.array([0]), acquired.found).first.item()
                on[tick + 1 : round((ready + first + listening * self.payload.step_chips) / TICK)] = True
                break
            on[tick + 1 : (ready + preamble.search_chips) // TICK] = True
        return on

    def pilot_trace(self, chips: np.ndarray) -> np.ndarray:
        """It searches only where it is woken, so there is nothing to draw."""
        return np.zeros((len(chips), 0))

    def step_chips(self) -> int:
        return self.payload.step_chips

    def false_alarm_steps(self) -> float:
        return (self.preamble.start_up_chips + self.preamble.search_chips) / self.payload.step_chips

    def pilot_steps(self) -> float:
        return self.preamble.pilot_chips / self.payload.step_chips

    def data_steps(self, found: np.ndarray) -> np.ndarray:
        return np.full(len(found), self.air_steps(self.link.longest_packet))

    def tune(self, chips: np.ndarray, frames: np.ndarray, found: np.ndarray, **_: float) -> Lock:
        return synchronise(chips[:, 0], frames, found, self.preamble)

    def demodulate(
        self, chips: np.ndarray, tuned: Lock, steps: int, **_: float
    ) -> tuple[np.ndarray, np.ndarray]:
        decoder = self.model.decoder
        estimates = self.payload.demodulate(
            chips[:, 0], tuned, self.preamble, min(steps, self.link.longest_packet)
        )
        inputs = np.rint(estimates * decoder.input_unit).clip(-INPUT_LIMIT, INPUT_LIMIT).astype(np.int16)
        return inputs, np.full((len(inputs), decoder.gain_count), GAIN_UNIT, np.int16)


def ready_after(ticks: np.ndarray, preamble: Preamble) -> np.ndarray:
    """The chip at which the main receiver is ready, after an alarm at each of `ticks`."""
    return TICK * (ticks + 1) + preamble.start_up_chips


def alarm_ticks(alarms: np.ndarray, chips: int) -> tuple[np.ndarray, np.ndarray]:
    """The frame of each alarm, and the tick in which its row ends. Any detector's rows divide a frame evenly."""
    frames, rows = np.nonzero(alarms)
    return frames, ((rows + 1) * chips // alarms.shape[1] - 1) // TICK


def _strongest(chips: np.ndarray, preamble: Preamble) -> tuple[np.ndarray, np.ndarray]:
    """A receiver that is always on needs no threshold: it looks for pilots after the envelope's highest peak."""
    return np.arange(len(chips)), detect(chips, preamble)[0][..., PEAK].argmax(axis=1)
