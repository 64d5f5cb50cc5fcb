"""What a receiver learns of one sensor from its packets, without any label: how many it missed, and their level."""

import statistics
from collections import deque
from collections.abc import Sequence

import numpy as np

from testbed.link.air import radiate
from testbed.link.standalone.counter import missed_between
from testbed.link.standalone.listening import Packet
from testbed.link.standalone.neighbours import random_packets
from testbed.link.standalone.parts import PacketModulator
from testbed.links import Link
from testbed.parts import NOT_FOUND
from testbed.settings import ChannelSettings
from testbed.streaming.windows import Windows
from testbed.thresholds import Thresholds

RECENT, FEWEST = 32, 8  # Packets whose level is averaged.
REFERENCE_PACKETS = 400
TOLERANCE_DB, STANDARD_ERRORS = 1.0, 3.0


class Sender:
    """heard: its packets. missed: those between them, by their counters. unread: heard ones whose counter was not.

    steps: for how long the main receiver was on for them.
    """

    def __init__(self, windows: Windows | None = None) -> None:
        self.windows, self.heard, self.missed, self.unread, self.steps = windows, 0, 0, 0, 0.0
        self._count: int | None = None
        self._since = 0  # Packets heard since that count.
        self._levels = deque[float](maxlen=RECENT)

    def take(self, seconds: float, packet: Packet) -> bool:
        """Whether the receiver was awake for a packet at this time."""
        if self.windows and not self.windows.listens(seconds):
            return False
        missed = 0
        if packet.counter is None:
            self.unread, self._since = self.unread + 1, self._since + 1
        else:
            if self._count is not None:
                missed = max(missed_between(self._count, packet.counter) - self._since, 0)
            self._count, self._since = packet.counter, 0
        self.heard, self.missed, self.steps = self.heard + 1, self.missed + missed, self.steps + packet.energy
        self._levels.append(packet.lock.snr_db().item())
        if self.windows:
            self.windows.heard(seconds, missed)
        return True

    def level_db(self) -> float | None:
        """The mean SNR of the recent packets."""
        return statistics.fmean(self._levels) if self._levels else None

    def beyond(self, lowest_db: float, highest_db: float) -> float:
        """By how much that lies outside these levels, below them being negative. 0 if fading may explain it."""
        if (level := self.level_db()) is None or len(self._levels) < FEWEST:
            return 0.0
        excess = level - min(max(level, lowest_db), highest_db)
        error = float(np.std(self._levels, ddof=1)) / len(self._levels) ** 0.5
        return excess * (abs(excess) > TOLERANCE_DB + STANDARD_ERRORS * error)


def expected_levels(
    link: Link, setting: Thresholds, channel: ChannelSettings, levels_db: Sequence[float]
) -> list[float]:
    """What `Sender.level_db` reads on `channel` at each of `levels_db`.

    It is simulated, since filters, fading and the packets that go unheard all move it from the channel's SNR.
    """
    assert isinstance(link.modulator, PacketModulator)
    rng, receiver, own = np.random.default_rng(0), link.demodulator, link.demodulator.own(setting)
    packets, air, found = random_packets(link.modulator, REFERENCE_PACKETS, 2, rng), link.channel(channel), []
    for level_db in levels_db:
        gains = np.full(REFERENCE_PACKETS, 10 ** (level_db / 20), np.float32)
        chips = receiver.digitise(radiate(packets, air, rng, gains))
        ready = link.acquire(chips, setting).found
        frames = np.flatnonzero(ready != NOT_FOUND)
        heard = receiver.tune(chips, frames, ready[frames], **own).snr_db() if len(frames) else []
        found.append(float(np.mean(heard)) if len(frames) else channel.snr_db + level_db)
    return found
