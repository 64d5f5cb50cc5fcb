"""Other sensors on the same air."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from testbed.link.air import arrive, frame_chips
from testbed.link.channel import Channel
from testbed.link.signals import Waveform
from testbed.link.standalone.counter import COUNTS, counter_length, with_counter
from testbed.link.standalone.parts import PacketModulator
from testbed.settings import Neighbour

SPIKE_RATE = 0.4  # About that of the shipped encoder.


def random_packets(modulator: PacketModulator, count: int, steps: int, rng: np.random.Generator) -> Waveform:
    """Whole packets, with random spikes and counters."""
    spikes = rng.random((count, steps, modulator.neurons())) < SPIKE_RATE
    sent = modulator.modulate(spikes, np.zeros(count, np.int64))
    return replace(sent, chips=with_counter(sent.chips, rng.integers(COUNTS, size=count), modulator.preamble))


class OtherSensor:
    """An `Emitter`. Each of its packets meets a fading, a timing and a carrier error of its own."""

    def __init__(self, settings: Neighbour, modulator: PacketModulator, channel: Channel) -> None:
        """`modulator` is at the neighbour's address."""
        self._settings, self._modulator, self._channel = settings, modulator, channel
        preamble, size = modulator.preamble, modulator.payload.step_chips
        self.rate: float | None = settings.per_second / modulator.link.chip_rate
        payload = modulator.air_steps(settings.steps) * size
        self.length = frame_chips(preamble.length + payload + counter_length(preamble), size)

    def draw(self, count: int, rng: np.random.Generator) -> Sequence[np.ndarray]:
        gains = np.full(count, 10 ** (self._settings.level_db / 20), np.float32)
        packets = random_packets(self._modulator, count, self._settings.steps, rng)
        return list(arrive(packets, self._channel, rng, gains))
