"""From lanes of chips to the samples that a transmitter plays."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from drivers.framing.layout import CHIP_LIMIT, IF, MARKER_LEVEL, SAMPLES_PER_CHIP, UNIT, Layout
from drivers.framing.marker import BATCH_NUMBERS, MARKER_CHIPS, write_markers
from drivers.framing.pulse import BLOCK, WINDOW, modulate
from testbed.kernels import kernel


@dataclass(frozen=True)
class Impairments:
    """What lies between two converters, as far as synthesis can apply it at no cost.

    start: where in the cycle the first sample falls, in the transmitter's samples.
    clock_ppm: how much faster the receiver's sample clock runs.
    carrier: the carrier offset, in cycles a sample.
    phase: radians.
    dc: a share of full scale.
    """

    start: float = 0.0
    clock_ppm: float = 0.0
    carrier: float = 0.0
    phase: float = 0.0
    dc: complex = 0j


_PERFECT = Impairments()


def synthesise(
    lanes: np.ndarray, batch: int, length: int | None = None, impairments: Impairments = _PERFECT
) -> np.ndarray:
    """The burst as complex64 [sample], on a 12-bit converter's steps with full scale at 1.

    lanes: complex64 [frame, lane, chip], where a unit pulse reads 1.
    batch: tells this burst from earlier ones, modulo 2^24.
    length: samples of the endless cycle. One period by default, for a cyclic buffer; a transmitter
        that plays once needs `Layout.capture_samples`.
    """
    layout = Layout(*lanes.shape)
    length = layout.period_samples if length is None else length
    size = SAMPLES_PER_CHIP * BLOCK
    samples = np.empty(size * math.ceil(length / size), np.complex64)
    slowed = 1 / (1 + 1e-6 * impairments.clock_ppm)
    modulate(
        _cycle(np.ascontiguousarray(lanes, np.complex64), batch, layout),
        impairments.start / SAMPLES_PER_CHIP,
        slowed / SAMPLES_PER_CHIP,
        IF * slowed + impairments.carrier,
        cmath.rect(UNIT, impairments.phase + 2 * np.pi * IF * impairments.start),
        complex(impairments.dc),
        samples,
    )
    return samples[:length]


def _cycle(lanes: np.ndarray, batch: int, layout: Layout) -> np.ndarray:
    """complex64 [chip]: one period, and then its first `WINDOW` chips again."""
    chips = np.empty(layout.slots * layout.pitch_chips + WINDOW, np.complex64)
    slots = chips[:-WINDOW].reshape(layout.slots, layout.pitch_chips)
    _fill_slots(slots, lanes, np.array(layout.lane_starts), layout.part_chips)
    slots[:, :MARKER_CHIPS] = MARKER_LEVEL * write_markers(batch % BATCH_NUMBERS, layout.slots)
    chips[-WINDOW:] = chips[:WINDOW]
    return chips


@kernel
def _fill_slots(slots: np.ndarray, lanes: np.ndarray, lane_starts: np.ndarray, part_chips: int) -> None:
    limit = np.float32(CHIP_LIMIT)
    for slot in range(len(slots)):
        frame, part = divmod(slot, len(slots) // len(lanes))
        slots[slot] = 0
        for lane in range(len(lane_starts)):
            source = lanes[frame, lane, part * part_chips : (part + 1) * part_chips].view(np.float32)
            target = slots[slot, lane_starts[lane] :].view(np.float32)
            for index in range(len(source)):
                target[index] = min(max(source[index], -limit), limit)
