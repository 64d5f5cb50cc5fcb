"""The burst's fixed scales, and where everything lies in it.

A burst is a cycle of slots of one length, normally a slot to a frame:

    marker | guard | lane 0 | guard | lane 1 | guard | lane 2 | guard
"""

import math
from dataclasses import dataclass, field

from drivers.framing.marker import COUNTER_BITS, MARKER_CHIPS
from testbed.errors import InputError
from testbed.settings import SAMPLES_PER_CHIP

IF = 0.25  # Cycles a sample. The band is IF ± 0.208, clear of DC and of its own I/Q image.
SAMPLE_RATE = 12e6  # Fast enough that 50 ppm of 6 GHz, 0.025 cycles a sample, keeps it clear.
MAX_CLOCK_ERROR = 120e-6

CONVERTER_STEPS = 2048  # Of a 12-bit converter, from zero to full scale, which is 1.
CHIP_LIMIT = 4.0  # Unit pulses, in I and in Q. A capture holds no more.
UNIT = 3 / 32  # A unit pulse's share of full scale. No run of chips within the limit can clip.
MARKER_LEVEL = 3.0  # Unit pulses.

GUARD_CHIPS = 24  # The two filters reach 16 chips together; the rest is for a room's echoes.
MAX_SLOT_CHIPS = 6_144  # Of lanes. Further apart, two markers could not count the carrier's turns.
MIN_SLOTS_HEARD = 10  # Nor could fewer of them at 0 dB, so a shorter burst is heard several times.
MIN_SLOTS_UNAIDED = 4  # Where the markers only find the frames.
BURST_SAMPLES = 1_200_000  # A larger batch goes as several bursts, which keeps the samples in cache.


@dataclass(frozen=True)
class Layout:
    """The burst that carries lanes [frame, lane, chip] of this shape.

    aided: the markers give the receiver its timing, carrier and level. Otherwise they only find the frames.
    """

    frames: int
    lanes: int
    chips: int
    aided: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        if min(self.frames, self.lanes, self.chips) < 1:
            raise InputError(f"A burst needs at least one frame, lane and chip, not {self}.")
        if self.slots > 1 << COUNTER_BITS:
            raise InputError(
                f"A burst holds {1 << COUNTER_BITS:,} slots, and {self.frames:,} frames need "
                f"{self.slots:,}. Send fewer frames at a time."
            )

    @property
    def slots_per_frame(self) -> int:
        """If aided, a long frame takes several slots, each with the next part of every lane."""
        return math.ceil(self.chips / max(1, MAX_SLOT_CHIPS // self.lanes)) if self.aided else 1

    @property
    def slots(self) -> int:
        return self.frames * self.slots_per_frame

    @property
    def part_chips(self) -> int:
        """Chips of each lane in one slot."""
        return math.ceil(self.chips / self.slots_per_frame)

    @property
    def lane_starts(self) -> range:
        """Each lane's first chip, counted from the marker's."""
        stride = self.part_chips + GUARD_CHIPS
        return range(MARKER_CHIPS + GUARD_CHIPS, MARKER_CHIPS + GUARD_CHIPS + self.lanes * stride, stride)

    @property
    def pitch_chips(self) -> int:
        """From marker to marker. Whole turns of the IF, so that the cycle has no seam."""
        return 4 * math.ceil(self.lane_starts.stop / 4)

    @property
    def pitch_samples(self) -> int:
        return SAMPLES_PER_CHIP * self.pitch_chips

    @property
    def period_samples(self) -> int:
        """The length of the transmitter's cyclic buffer."""
        return self.slots * self.pitch_samples

    @property
    def capture_samples(self) -> int:
        """Enough to hold every slot between its two markers, from any starting point."""
        pitches = max(self.slots, MIN_SLOTS_HEARD if self.aided else MIN_SLOTS_UNAIDED) + 1
        closing = SAMPLES_PER_CHIP * (MARKER_CHIPS + 2 * GUARD_CHIPS)
        return math.ceil(pitches * self.pitch_samples * (1 + MAX_CLOCK_ERROR)) + closing


def burst_slices(frames: int, lanes: int, chips: int) -> list[slice]:
    """The frames of each burst in a batch of this shape."""
    size = max(1, BURST_SAMPLES // Layout(1, lanes, chips).period_samples)
    return [slice(first, first + size) for first in range(0, frames, size)]
