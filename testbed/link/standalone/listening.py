"""The receiver on an endless stream of chips, made of the same parts that receive a calibration's frames."""

from typing import Any, NamedTuple

import numpy as np

from testbed.link.standalone.packet import TICK
from testbed.link.standalone.parts import PacketReceiver, ready_after
from testbed.link.standalone.synchronisation import Lock
from testbed.pipeline import Pipeline
from testbed.thresholds import Thresholds


class Packet(NamedTuple):
    """ready: the chip of the stream at which the main receiver was ready. lock: what the pilots told it.

    scores: float64 [class]. energy: steps that the main receiver was on, start-up included.
    """

    ready: int
    lock: Lock
    scores: np.ndarray
    energy: float


class Listener:
    """Give it a stream in pieces of any length. How it is cut changes nothing.

    in_vain: how many wake-ups found no pilots. While a packet lasts, alarms are ignored.
    """

    def __init__(self, pipeline: Pipeline, setting: Thresholds) -> None:
        link = pipeline.link
        assert isinstance(link.demodulator, PacketReceiver)
        self._pipeline, self._setting, self._receiver = pipeline, setting, link.demodulator
        preamble, steps = self._receiver.preamble, link.longest([setting]) or link.settings.longest_packet
        self._packet_chips = preamble.pilot_chips + steps * self._receiver.step_chips()
        self._reach = preamble.taps + self._packet_chips  # From `ready` to the last chip that may be read.
        self._kept = np.zeros((1, 1, 0, 2), np.int16)
        self._first = self._measured = self._busy_until = self.in_vain = 0
        self._waiting = np.zeros(0, np.int64)
        self._state: Any = None

    def __call__(self, chips: np.ndarray) -> list[Packet]:
        """The packets that end within complex64 `chips` [chip]."""
        wake_up, receiver = self._pipeline.link.wake_up, self._receiver
        kept = np.concatenate([self._kept, receiver.digitise(chips[None, None])], axis=2)
        end = (self._first + kept.shape[2]) // TICK * TICK
        trace, self._state = wake_up.measure(
            kept[:, 0, self._measured - self._first : end - self._first], self._state
        )
        ticks = self._measured // TICK + np.flatnonzero(wake_up.fires(trace, **wake_up.own(self._setting)))
        waiting = np.append(self._waiting, ready_after(ticks, receiver.preamble))
        due = waiting + self._reach <= end
        packets = self._read(kept, waiting[due]) if due.any() else []
        self._measured, self._waiting = end, waiting[~due]
        first = int(self._waiting.min(initial=end))
        self._first, self._kept = first, kept[:, :, first - self._first :].copy()
        return packets

    def finish(self) -> list[Packet]:
        """The packets that the stream's end left waiting, as if silence followed."""
        return self(np.zeros(self._receiver.preamble.gap_chips + self._reach + TICK, np.complex64))

    def _read(self, kept: np.ndarray, ready: np.ndarray) -> list[Packet]:
        receiver, frames = self._receiver, np.zeros(len(ready), np.int64)
        lock, taken = receiver.tune(kept, frames, ready - self._first, **receiver.own(self._setting)), []
        for index, (own, found) in enumerate(zip(ready.tolist(), lock.found.tolist(), strict=True)):
            if own - receiver.preamble.start_up_chips < self._busy_until:
                continue
            if found:
                taken.append(index)
                self._busy_until = own + int(lock.first[index]) + self._packet_chips
            self.in_vain += not found
        scores, steps = self._pipeline.read(kept, frames[taken], ready[taken] - self._first, self._setting)
        idle = (receiver.preamble.start_up_chips + lock.first[taken]) / receiver.step_chips()
        energy = idle + receiver.pilot_steps() + steps
        return [
            Packet(int(ready[index]), lock.only(np.array([index])), scores[row], float(energy[row]))
            for row, index in enumerate(taken)
        ]
