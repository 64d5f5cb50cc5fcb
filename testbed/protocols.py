"""The two places where a bench plugs into the pipeline.

Both are called from several threads, a batch to a thread; an implementation locks what it must.
"""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.link.signals import RawBurst


class Heard(NamedTuple):
    """lanes: as they were given, after the radio. lost: bool [frame], frames that it could not find.

    raw: the bursts that held them, in order, if it was asked to keep its samples.
    """

    lanes: np.ndarray
    lost: np.ndarray
    raw: tuple[RawBurst, ...] = ()


@runtime_checkable
class Radio(Protocol):
    """Carries chips from the emulated air to the receivers' converters.

    physical: whether frames that are sent together may share a fate. It is then given one burst at a time.

    The air emulates errors of timing, carrier and clock for a link that stands alone. A radio that brings its
    own says so with `own_clocks = True`.

    A physical radio that wants to stop a run because of what it heard raises from `require_health()`, which is called
    between batches. From `carry` it would drop the batch, and resuming would send its hard frames again.
    """

    physical: bool

    def carry(self, lanes: np.ndarray, rng: np.random.Generator) -> Heard:
        """Send each frame of `lanes`, complex64 [frame, lane, chip], once. A unit pulse is 1.

        It may overwrite them. Whatever is emulated is drawn from `rng`.
        """

    def describe(self) -> dict[str, Any]:
        """The settings in force, as JSON values. `carrier` says in words what carries the chips."""


@runtime_checkable
class Npu(Protocol):
    """Runs the spiking networks. Every frame starts from rest."""

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        """Equation (6): output spikes [frame, step, neuron]: bool, or if graded, float32 shares of a full one."""

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Equation (18): output spikes, bool [frame, step, class].

        inputs: int16 [frame, step, antenna], each antenna's scaled and summed fingers.
        gains: int16 [frame, hidden neuron], the hypernetwork's factors for the second layer.
        """
