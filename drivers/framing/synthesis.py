"""From lanes of chips to the samples that a transmitter plays."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from drivers.framing.layout import CHIP_LIMIT, IF, MARKER_LEVEL, SAMPLES_PER_CHIP, UNIT, Layout
from drivers.framing.marker import BATCH_NUMBERS, MARKER_CHIPS, write_markers
from drivers.framing.pulse import BLOCK, SPAN, WINDOW, modulate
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
    lanes: np.ndarray,
    batch: int,
    length: int | None = None,
    impairments: Impairments = _PERFECT,
    aided: bool = True,
) -> np.ndarray:
    """The burst as complex64 [sample], on a 12-bit converter's steps with full scale at 1.

    lanes: complex64 [frame, lane, chip], where a unit pulse reads 1.
    batch: tells this burst from earlier ones, modulo 2^24.
    length: samples of the endless cycle. One period by default, for a cyclic buffer; a transmitter
        that plays once needs `Layout.capture_samples`.
    aided: as in `Layout`.
    """
    layout = Layout(*lanes.shape, aided=aided)
    chips = _cycle(np.ascontiguousarray(lanes, np.complex64), batch, layout)
    return _samples(chips, layout.period_samples if length is None else length, impairments)


def up_convert(chips: np.ndarray, impairments: Impairments = _PERFECT) -> np.ndarray:
    """complex64 [sample]: `chips` [chip] with no marker, and the filter's `SPAN` / 2 chips on either side."""
    cycle = np.pad(chips.astype(np.complex64), (SPAN // 2, SPAN))
    return _samples(
        np.resize(cycle, len(cycle) + WINDOW), SAMPLES_PER_CHIP * (len(chips) + SPAN), impairments
    )


def _samples(chips: np.ndarray, length: int, impairments: Impairments) -> np.ndarray:
    size = SAMPLES_PER_CHIP * BLOCK
    samples = np.empty(size * math.ceil(length / size), np.complex64)
    slowed = 1 / (1 + 1e-6 * impairments.clock_ppm)
    modulate(
        chips,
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
