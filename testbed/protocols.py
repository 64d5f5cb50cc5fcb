"""The two places where a bench plugs into the pipeline.

Both are called from several threads, a batch to a thread; an implementation locks what it must.
"""

from typing import Any, Protocol

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.link.signals import Capture, Pulses


class Radio(Protocol):
    """Carries pulses to the receivers."""

    def exchange(self, pulses: Pulses, rng: np.random.Generator) -> Capture:
        """Send each frame once. Whatever is emulated is drawn from `rng`."""

    def describe(self) -> dict[str, Any]:
        """The settings in force, as JSON values. `carrier` says in words what carries the chips."""


class Npu(Protocol):
    """Runs the spiking networks. Every frame starts from rest."""

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        """Equation (6): output spikes, bool [frame, step, antenna]."""

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Equation (18): output spikes, bool [frame, step, class].

        inputs: int16 [frame, step, antenna], each antenna's scaled and summed fingers.
        gains: int16 [frame, hidden neuron], the hypernetwork's factors for the second layer.
        """
