"""From the modulator to the receiver's converters: the emulated air, and then a radio that only carries."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from testbed.link.air import propagate, radiate
from testbed.link.channel import Channel
from testbed.link.signals import Waveform
from testbed.protocols import Heard, Radio


class SimRadio:
    """The `sim` radio, which the twin uses too. It changes nothing."""

    physical = False

    def carry(self, lanes: np.ndarray, rng: np.random.Generator) -> Heard:
        return Heard(lanes, np.zeros(len(lanes), bool))

    def describe(self) -> dict[str, Any]:
        return {"carrier": "a chip-rate simulation, with no radio hardware"}


@dataclass(frozen=True)
class RadioPath:
    """level_db: added to every frame's own level."""

    channel: Channel
    radio: Radio = field(default_factory=SimRadio)
    level_db: float = 0.0

    def send(
        self, signals: Sequence[Any], levels_db: np.ndarray, blocks: np.ndarray, rng: np.random.Generator
    ) -> Heard:
        """The frames of all `signals` in turn, as they were heard. `levels_db` and `blocks` are [frame].

        A level scales what is transmitted, and leaves the noise. Over a physical path each block is a burst.
        """
        edges = np.cumsum([0, *(len(signal.chips) for signal in signals)])
        gains = (10 ** ((levels_db + self.level_db) / 20)).astype(np.float32)
        mixed = [
            self._mix(signal, gains[first:end], rng)
            for signal, (first, end) in zip(signals, pairwise(edges), strict=True)
        ]
        lanes = mixed[0] if len(mixed) == 1 else np.concatenate(mixed)
        if not self.radio.physical:
            return self.radio.carry(lanes, rng)
        getattr(self.radio, "require_health", lambda: None)()
        bursts = [self.radio.carry(own, rng) for own in np.split(lanes, np.flatnonzero(np.diff(blocks)) + 1)]
        lanes, lost = (np.concatenate([burst[field] for burst in bursts]) for field in (0, 1))
        return Heard(lanes, lost, tuple(raw for burst in bursts for raw in burst.raw))

    def _mix(self, signal: Any, gains: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if isinstance(signal, Waveform):
            return radiate(
                signal, self.channel, rng, gains, clocks=not getattr(self.radio, "own_clocks", False)
            )
        return propagate(signal, self.channel, rng, gains)
