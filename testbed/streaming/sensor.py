"""The sensor: it watches an endless stream, and sends one packet for each event."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.errors import InputError
from testbed.link.signals import Waveform
from testbed.link.standalone.counter import count_of, with_counter
from testbed.link.standalone.parts import PacketModulator
from testbed.links import Link
from testbed.protocols import Npu
from testbed.streaming.steps import Steps
from testbed.thresholds import Thresholds

BACKGROUND_STEPS = 256  # That are averaged, for a trigger that does not measure its background itself.


class Sent(NamedTuple):
    """A packet, as a batch of one, that goes on air at `time_us` on the events' clock."""

    time_us: int
    waveform: Waveform


@dataclass
class SensorTally:
    """withheld: packets that the duty-cycle limit kept off the air. They use up a count, so a receiver misses them.

    background: its latest level, where 1 is the one that was calibrated for.
    """

    seconds: float = 0.0
    packets: int = 0
    withheld: int = 0
    airtime_seconds: float = 0.0
    background: float | None = None


class Sensor:
    """An event begins where the trigger fires. The sensor is armed again once the trigger has stopped firing,
    and at the earliest a signal's length later. From its first step on, an event is a calibration's frame.

    duty_cycle: after each packet it stays silent for so long that it is on air for at most this share of the time.
    now_us: no later packet goes on air before this.
    """

    def __init__(self, link: Link, npu: Npu, setting: Thresholds, duty_cycle: float = 1.0) -> None:
        assert isinstance(link.modulator, PacketModulator)
        self._link, self._modulator, self._setting = link, link.modulator, setting
        self._npu = link.modulator.placed(npu)
        self._duty_cycle, self._step_us = duty_cycle, link.model.shape.step_us
        self._packet_steps = link.longest([setting]) or link.settings.longest_packet
        self._hold = max(link.settings.signal_steps, self._packet_steps)
        self._state: Any = None
        self._firing, self._holding, self._silent_until = False, 0, -np.inf
        self._buffer: list[np.ndarray] | None = None  # The active inputs of each step of the event under way.
        self._quiet = np.zeros(0, np.int64)
        self.tally, self.now_us = SensorTally(), 0

    def watch(self, stream: Iterable[Steps]) -> Iterator[tuple[Steps, list[Sent]]]:
        """Each piece of the `stream`, with the packets that it completes.

        Where the stream ends or fails in the middle of a packet, that is sent as if nothing more had happened.
        """
        try:
            for steps in stream:
                yield steps, self._sense(steps)
        except InputError:
            yield from self._finish()
            raise
        yield from self._finish()

    def is_buffering(self) -> bool:
        return self._buffer is not None

    def _sense(self, steps: Steps) -> list[Sent]:
        trigger, (start_us, spikes) = self._link.trigger, steps
        trace, self._state = trigger.measure(spikes, self._state)
        firing = trigger.fires(trace, **trigger.own(self._setting))[0]
        sent, busy = self._fill(steps, 0), firing.copy()
        busy[: self._holding] = True
        for step in np.flatnonzero(firing & ~np.append(self._firing, firing[:-1])).tolist():
            if step >= self._holding:
                self._buffer, self._holding = [], step + self._hold
                busy[step : self._holding] = True
                sent += self._fill(steps, step)
        self._firing, self._holding = bool(firing[-1]), max(self._holding - spikes.steps, 0)
        self.now_us = start_us + spikes.steps * self._step_us
        self.tally.seconds += 1e-6 * spikes.steps * self._step_us
        self._follow_background(spikes.counts()[0, ~busy])
        return sent

    def _finish(self) -> Iterator[tuple[Steps, list[Sent]]]:
        nothing = SpikeTrains(np.zeros(0, np.uint16), np.zeros((1, self._packet_steps + 1), np.int64))
        if self._buffer is not None:
            yield (rest := Steps(self.now_us, nothing)), self._fill(rest, 0)

    def _fill(self, steps: Steps, first: int) -> list[Sent]:
        if self._buffer is None:
            return []
        pixels, bounds = steps.spikes.pixels, steps.spikes.bounds[0]
        end = min(first + self._packet_steps - len(self._buffer), steps.spikes.steps)
        self._buffer += [pixels[bounds[step] : bounds[step + 1]].copy() for step in range(first, end)]
        if len(self._buffer) < self._packet_steps:
            return []
        buffered, self._buffer = self._buffer, None
        sensed = SpikeTrains(np.concatenate(buffered), np.cumsum([[0, *map(len, buffered)]], axis=1))
        return self._send(sensed, steps.start_us + end * self._step_us)

    def _send(self, sensed: SpikeTrains, time_us: int) -> list[Sent]:
        modulator, tally, start = self._modulator, self.tally, np.zeros(1, np.int64)
        if time_us < self._silent_until:
            tally.withheld += 1
            return []
        spikes = self._npu.encode(modulator.window(sensed, start, start).first(self._packet_steps))
        waveform = modulator.modulate(spikes, start, **modulator.own(self._setting))
        count = np.array([count_of(tally.packets + tally.withheld)])
        chips = with_counter(waveform.chips, count, modulator.preamble)
        seconds = chips.shape[1] / self._link.settings.chip_rate
        tally.packets, tally.airtime_seconds = tally.packets + 1, tally.airtime_seconds + seconds
        self._silent_until = time_us + 1e6 * seconds / self._duty_cycle
        return [Sent(time_us, replace(waveform, chips=chips))]

    def _follow_background(self, counts: np.ndarray) -> None:
        link, self._quiet = self._link, np.append(self._quiet, counts)[-BACKGROUND_STEPS:]
        if 1e6 * self.tally.seconds < BACKGROUND_STEPS * self._step_us:
            return
        if hasattr(link.trigger, "background"):
            self.tally.background = float(link.trigger.background(self._state)[0])
        elif len(self._quiet):
            self.tally.background = self._quiet.mean() / (link.settings.noise_rate * link.model.shape.inputs)
