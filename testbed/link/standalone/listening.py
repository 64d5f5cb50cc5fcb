"""The receiver on an endless stream of chips, made of the same parts that receive a calibration's frames."""

from typing import Any, NamedTuple

import numpy as np

from testbed.link.standalone.counter import counter_length, read_counter
from testbed.link.standalone.parts import PacketReceiver, alarm_ticks, ready_after
from testbed.link.standalone.synchronisation import Lock
from testbed.pipeline import Pipeline
from testbed.thresholds import Thresholds


class Packet(NamedTuple):
    """ready, ended: the chips of the stream at which the main receiver was ready, and the payload was over.

    lock: what the pilots told it. scores: float64 [class]. counter: its own, if that could be read.
    energy: steps that the main receiver was on, start-up included.
    """

    ready: int
    ended: int
    lock: Lock
    scores: np.ndarray
    energy: float
    counter: int | None


class Listener:
    """Give it a stream in pieces of any length. How it is cut changes nothing.

    in_vain: how many wake-ups found no pilots. While a payload lasts, alarms are ignored.
    cut: how many wake-ups came too near the stream's end for their payload to be in it.
    """

    def __init__(self, pipeline: Pipeline, setting: Thresholds) -> None:
        link = pipeline.link
        assert isinstance(link.demodulator, PacketReceiver)
        self._pipeline, self._setting, self._receiver = pipeline, setting, link.demodulator
        preamble, steps = self._receiver.preamble, link.longest([setting]) or link.settings.longest_packet
        self._packet_chips = (
            preamble.pilot_chips + self._receiver.air_steps(steps) * self._receiver.step_chips()
        )
        # From `ready` to the last chip that may be read.
        self.reach = preamble.taps + self._packet_chips + counter_length(preamble)
        self._kept = np.zeros((1, 1, 0, 2), np.int16)
        self._first = self._measured = self._busy_until = self.in_vain = self.cut = 0
        self._waiting = np.zeros(0, np.int64)
        self._state: Any = None

    def __call__(self, chips: np.ndarray) -> list[Packet]:
        """The packets that end within complex64 `chips` [chip]."""
        wake_up, receiver = self._pipeline.link.wake_up, self._receiver
        kept = np.concatenate([self._kept, receiver.digitise(chips[None, None])], axis=2)
        end = (self._first + kept.shape[2]) // receiver.step_chips() * receiver.step_chips()
        if end > self._measured:
            new = kept[:, 0, self._measured - self._first : end - self._first]
            trace, self._state = wake_up.measure(new, self._state)
            _, ticks = alarm_ticks(wake_up.fires(trace, **wake_up.own(self._setting)), new.shape[1])
            self._waiting = np.append(self._waiting, self._measured + ready_after(ticks, receiver.preamble))
        due = self._waiting + self.reach <= end
        packets = self._read(kept, self._waiting[due]) if due.any() else []
        self._measured, self._waiting = end, self._waiting[~due]
        first = int(self._waiting.min(initial=end))
        self._first, self._kept = first, kept[:, :, first - self._first :].copy()
        return packets

    def wake(self) -> None:
        """Start the main receiver now, as an alarm would."""
        self._waiting = np.append(self._waiting, self._measured + self._receiver.preamble.start_up_chips)

    def finish(self) -> list[Packet]:
        """The packets that the stream's end left waiting. One whose payload is not whole gets no answer."""
        end, receiver = self._first + self._kept.shape[2], self._receiver
        whole = self._waiting + receiver.preamble.early_chips + self._packet_chips <= end
        self.cut += int(np.count_nonzero(~whole & (self._waiting >= self._busy_until)))
        kept = np.pad(self._kept, ((0, 0), (0, 0), (0, self.reach), (0, 0)))
        ready, self._waiting = self._waiting[whole], self._waiting[:0]
        return self._read(kept, ready) if len(ready) else []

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
        energy, packets = idle + receiver.pilot_steps() + steps, []
        for row, index in enumerate(taken):
            start, own_lock = int(ready[index]), lock.only(np.array([index]))
            ended = start + int(lock.first[index]) + self._packet_chips
            count = self._count(kept[0, 0, start - self._first :], own_lock)
            packets.append(Packet(start, ended, own_lock, scores[row], float(energy[row]), count))
        return packets

    def _count(self, chips: np.ndarray, lock: Lock) -> int | None:
        """`chips` begin where the main receiver was ready. An envelope arrives with the echoes' mean delay."""
        preamble, power = self._receiver.preamble, np.abs(lock.taps[0]) ** 2
        delay = round(power @ np.arange(len(power)) / power.sum())
        heard = chips[: delay + self._packet_chips + counter_length(preamble)]
        return read_counter(heard, preamble, lock.noise.item(), self._receiver.link.wake_noise_figure_db)
