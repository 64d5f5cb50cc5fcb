"""The `sim` radio: fading and noise at the chip rate, and nothing else."""

from typing import Any

import numpy as np

from testbed.link.air import propagate
from testbed.link.channel import Channel
from testbed.link.signals import Capture, Pulses, digitise


class SimRadio:
    """The twin's radio."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def exchange(self, pulses: Pulses, rng: np.random.Generator) -> Capture:
        return digitise(propagate(pulses, self._channel, rng), lost=np.zeros(len(pulses.chips), bool))

    def describe(self) -> dict[str, Any]:
        return {"carrier": "a chip-rate simulation, with no radio hardware"}
