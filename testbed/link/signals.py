"""What a radio is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from testbed.kernels import kernel

SILENT = -1
CHIP_UNIT = 32  # The receivers' converters have 8 bits, so they clip at four times a unit pulse.


@dataclass(frozen=True)
class Pulses:
    """A batch of frames to transmit.

    chips: int16 [frame, step, neuron], the chip of that step's pulse, or `SILENT`. Neuron n is sent from data
        antenna n modulo their number. The last column is the wake-up transmitter's.
    amplitudes: float32, shaped as `chips`, if not every pulse is a unit pulse.
    """

    chips: np.ndarray
    chips_per_step: int
    rx_antennas: int
    amplitudes: np.ndarray | None = None


@dataclass(frozen=True)
class Waveform:
    """A batch of packets to transmit from one antenna, to a receiver that does not know when they come.

    chips: float32 or complex64 [frame, chip]. A unit pulse is 1.
    step_chips: a frame on air is a whole number of these long.
    carrier_error, clock_error: the most that the two ends may differ by, in cycles a chip and as a share.
    """

    chips: np.ndarray
    step_chips: int
    carrier_error: float
    clock_error: float


class Emitter(Protocol):
    """Something else on the air. Each emission is `length` chips long.

    rate: emissions a chip, at random times. Without it they follow each other with no pause.
    """

    length: int
    rate: float | None

    def draw(self, count: int, rng: np.random.Generator) -> Sequence[np.ndarray]:
        """Emissions as the receiver's antenna hears them, each complex64 [chip]. A nominal pulse reads 1."""


@dataclass(frozen=True)
class RawBurst:
    """Consecutive frames as the receiver's converter gave them.

    codes: int16 [sample, I/Q], with full scale at 2,048.
    spans: int64 [frame, slot, first sample/count], where each part of a frame lies. Zero where it was lost.
    """

    codes: np.ndarray
    spans: np.ndarray


@dataclass(frozen=True)
class Capture:
    """A batch of frames as the receivers heard them, ungated.

    chips: int8 [frame, lane, chip, I/Q], where a unit pulse reads `CHIP_UNIT`.
        Lane 0 is the wake-up receiver, and the others are the main receiver's antennas.
    lost: bool [frame], frames that the radio could not find. They count as losses.
    raw: the bursts that held them, in order, if the radio was asked to keep its samples.
    """

    chips: np.ndarray
    lost: np.ndarray
    raw: tuple[RawBurst, ...] = ()


def digitise(lanes: np.ndarray) -> np.ndarray:
    """The `chips` of a capture, from complex64 `lanes` [frame, lane, chip], where a unit pulse reads 1."""
    return _convert(np.ascontiguousarray(lanes).view(np.float32).ravel()).reshape(*lanes.shape, 2)


@kernel
def _convert(values: np.ndarray) -> np.ndarray:
    codes = np.empty(len(values), np.int8)
    limit = np.float32(127)
    for index in range(len(values)):
        codes[index] = np.int32(np.rint(min(max(values[index] * np.float32(CHIP_UNIT), -limit), limit)))
    return codes
