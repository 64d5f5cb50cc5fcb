"""The air between both ends of one program, at the pace of what happens on it.

The sensor's packets cross the bench's own path, as a calibration's frames do. Between them, whatever else is on
air is played to the receiver in software, with the plain noise in the longer gaps cut out. In place of that noise,
the main receiver is woken at the wake-up receiver's theoretical false-alarm rate, and searches real noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from testbed.link.air import complex_noise, emissions
from testbed.link.standalone.listening import Listener, Packet
from testbed.link.standalone.parts import PacketReceiver
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.streaming.sensor import Sent
from testbed.thresholds import Thresholds

# Of air at a time. Windows end at whole multiples, so no way of cutting the events moves one.
WINDOW_US = 1_000_000
SUPPLY = 32  # Emissions that are drawn at a time.

Arrival = tuple[int, Packet]  # With the time, in µs, at which its payload was over.


@dataclass
class AirTally:
    """skipped_seconds: plain noise that was not played. in_vain: wake-ups that found no pilots."""

    skipped_seconds: float = 0.0
    in_vain: int = 0


class Emulation:
    """snr_db: a nominal pulse over all the noise that the receiver meets."""

    def __init__(
        self,
        pipeline: Pipeline,
        setting: Thresholds,
        path: RadioPath,
        snr_db: float,
        rng: np.random.Generator,
    ) -> None:
        link = pipeline.link
        assert isinstance(link.demodulator, PacketReceiver)
        self._pipeline, self._setting, self._path, self._rng = pipeline, setting, path, rng
        self._noise, self._chips_a_us = 10 ** (-snr_db / 10), 1e-6 * link.settings.chip_rate
        self._false_alarms = link.wake_up.false_alarm_rate(**link.wake_up.own(setting))
        preamble = link.demodulator.preamble
        self._start_up = preamble.start_up_chips + link.demodulator.step_chips()
        # Across so much noise, neither receiver hears two emissions at once.
        self._pause = preamble.length + preamble.search_chips
        self._supplies: list[list[np.ndarray]] = [[] for _ in path.channel.emitters]
        self._now: int | None = None
        self.tally = AirTally()

    def start(self, time_us: int) -> None:
        self._now = time_us if self._now is None else self._now

    def wait(self, until_us: int, whole: bool = False) -> Iterator[Arrival]:
        """The air up to the last window's end before `until_us`, or up to that very time if `whole`."""
        while self._now is not None and self._now < until_us:
            end = (self._now // WINDOW_US + 1) * WINDOW_US
            if end > until_us and not whole:
                return
            start, self._now = self._now, min(end, until_us)
            yield from sorted(self._between(start, self._now), key=lambda arrival: arrival[0])

    def carry(self, sent: Sent) -> Iterator[Arrival]:
        """The air up to a packet, and the packet."""
        yield from self.wait(sent.time_us, whole=True)
        heard = self._path.send([sent.waveform], np.zeros(1), np.zeros(1, np.int64), self._rng)
        chips = heard.lanes[0, 0]
        self._now = sent.time_us + round(len(chips) / self._chips_a_us)
        for packet in () if heard.lost[0] else self._hear(chips):
            yield sent.time_us + round(packet.ended / self._chips_a_us), packet

    def _between(self, start_us: int, end_us: int) -> Iterator[Arrival]:
        span, rng = round((end_us - start_us) * self._chips_a_us), self._rng
        pieces = []
        for emitter, supply in zip(self._path.channel.emitters, self._supplies, strict=True):
            for first in emissions(emitter, 1, span, rng)[1].tolist():
                supply += [] if supply else emitter.draw(SUPPLY, rng)
                pieces.append((max(first, 0), supply.pop()[max(-first, 0) : span - first]))
        played = 0
        if pieces:
            pieces.sort(key=lambda piece: piece[0])
            firsts, lengths = np.array([(first, len(chips)) for first, chips in pieces]).T
            gaps = firsts - np.append(firsts[0] - self._pause, np.maximum.accumulate(firsts + lengths)[:-1])
            places = firsts - firsts[0] + self._pause - np.cumsum(np.maximum(gaps - self._pause, 0))
            played = int((places + lengths).max())
            chips = complex_noise((played + self._pause + self._listener().reach,), self._noise, rng)
            for place, (_, own) in zip(places.tolist(), pieces, strict=True):
                chips[place : place + len(own)] += own
            for packet in self._hear(chips):
                latest = max(np.searchsorted(places, packet.ready) - 1, 0)
                chip = min(packet.ended - places[latest] + firsts[latest], span)
                yield start_us + round(chip / self._chips_a_us), packet
        seconds = 1e-6 * max(span - played, 0) / self._chips_a_us
        self.tally.skipped_seconds += seconds
        for _ in range(rng.poisson(self._false_alarms * seconds)):
            time_us = int(rng.integers(start_us, end_us))
            noise = complex_noise((self._start_up + self._listener().reach,), self._noise, rng)
            yield from ((time_us, packet) for packet in self._hear(noise, woken=True))

    def _listener(self) -> Listener:
        return Listener(self._pipeline, self._setting)

    def _hear(self, chips: np.ndarray, woken: bool = False) -> list[Packet]:
        listener = self._listener()
        if woken:
            listener.wake()
        packets = listener(chips) + listener.finish()
        self.tally.in_vain += listener.in_vain
        return packets
