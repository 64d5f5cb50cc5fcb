"""From a receiver's samples back to lanes of chips."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from drivers.framing.front_end import down_convert
from drivers.framing.layout import (
    CONVERTER_STEPS,
    IF,
    MAX_CLOCK_ERROR,
    SAMPLE_RATE,
    SAMPLES_PER_CHIP,
    UNIT,
    Layout,
)
from drivers.framing.marker import BATCH_NUMBERS, CENTRE_CHIP
from drivers.framing.pulse import SPAN, demodulate, oscillator
from drivers.framing.search import find_markers, frequency_variance
from testbed.errors import BenchError, InputError
from testbed.kernels import fast_kernel, kernel
from testbed.link.signals import RawBurst
from testbed.link.standalone.packet import TICK

# One dropped sample moves the next marker by twice these.
MAX_SLIP = 0.5  # Samples.
MAX_PHASE_JUMP = 0.125  # Turns.
MIN_SPANS = 3  # Fewer could not outvote a faulty one.
NEIGHBOURS = 16  # The spans on either side that a span's carrier is judged by.
MIN_LOG_ODDS = 14.0  # A million to one that the carrier's turns between markers are counted right.
DC_SAMPLES = 1 << 15  # The burst has nothing at DC, so the mean of these few is enough.

# A slot between its own marker, whose time and phase these are, and the next.
_SPAN = np.dtype([("slot", int), ("time", float), ("length", float), ("phase", float), ("frequency", float)])


@dataclass(frozen=True)
class Health:
    """What a capture says about the bench. A figure that it cannot give is None.

    markers: how many were read, of any batch, repeats included.
    clipped: the share of I and Q values at the converter's limits.
    dc: a share of full scale.
    gain: the markers' median amplitude over what was sent, whatever gain `recover` was given.
    marker_snr_db: their median SNR in one chip. A unit pulse's is 9.5 dB less.
    carrier_hz: how far above the receiver's carrier the transmitter's lies.
    clock_ppm: how much faster the receiver's sample clock runs.
    """

    markers: int
    clipped: float
    dc: complex
    gain: float | None
    marker_snr_db: float | None
    carrier_hz: float | None
    clock_ppm: float | None


@dataclass(frozen=True)
class Recovered:
    """A burst as it was heard.

    lanes: complex64 [frame, lane, chip], where a unit pulse reads 1, or the path's gain if the burst is not
        aided. Zero in lost frames.
    lost: bool [frame], frames that did not lie between two sound markers of this batch.
    stale: the capture holds markers of another batch, so `lost` is no verdict on the air.
    spans: as in `RawBurst`, each slot from its marker's first sample.
    """

    lanes: np.ndarray
    lost: np.ndarray
    stale: bool
    health: Health
    spans: np.ndarray


def recover(
    samples: np.ndarray, layout: Layout, batch: int, gain: float = 1.0, sample_rate: float = SAMPLE_RATE
) -> Recovered:
    """Find burst `batch` in a capture and, if it is `aided`, undo its timing, carrier, clock, phase and DC.

    samples: complex64 [sample] with full scale at 1; `layout.capture_samples` of the burst or more.
    gain: the path's amplitude gain, as `Health.gain` gave it when the bench was set up.
    sample_rate: samples a second, only to state the carrier offset in hertz.
    """
    if not 0 < gain < math.inf:
        raise InputError(f"The path's gain must be a positive number, not {gain}. Measure it again.")
    samples = np.ascontiguousarray(samples, np.complex64)
    if len(samples) < layout.capture_samples:
        raise BenchError(
            f"The capture has {len(samples):,} samples, and this burst needs {layout.capture_samples:,}. "
            "Capture more, or send fewer frames at a time."
        )
    clipped, broken = _count_extremes(samples.view(np.float32))
    if broken:
        raise BenchError("The capture holds NaN or infinite values. Check the receiver's sample format.")
    dc = complex(samples[:DC_SAMPLES].mean())
    heard = find_markers(samples, dc, layout.pitch_samples)
    markers = heard[(heard["batch"] == batch % BATCH_NUMBERS) & (heard["slot"] < layout.slots)]
    spans = _spans(markers, layout)
    first = _first_period(spans, markers, layout)
    if layout.aided:
        lanes, lost = _read_frames(samples, dc, first, layout, gain)
    else:
        lanes, lost = _cut_frames(down_convert(samples), first, layout)
    places = np.zeros((layout.slots, 2), np.int64)
    places[first["slot"]] = np.rint([first["time"] - SAMPLES_PER_CHIP * CENTRE_CHIP, first["length"]]).T

    clock = float(spans["length"].mean()) / layout.pitch_samples if len(spans) else None
    health = Health(
        markers=len(heard),
        clipped=clipped / (2 * len(samples)),
        dc=dc,
        gain=float(np.median(heard["gain"])) if len(heard) else None,
        marker_snr_db=10 * math.log10(np.median(heard["snr"])) if len(heard) else None,
        carrier_hz=(float(spans["frequency"].mean()) - IF / clock) * sample_rate if clock else None,
        clock_ppm=1e6 * (clock - 1) if clock else None,
    )
    places = places.reshape(layout.frames, -1, 2) * ~lost[:, None, None]
    return Recovered(lanes, lost, stale=len(markers) < len(heard), health=health, spans=places)


def raw_burst(samples: np.ndarray, spans: np.ndarray) -> RawBurst:
    """A capture whose frames lie at `spans`, in the form in which it is kept."""
    codes = np.rint(np.ascontiguousarray(samples, np.complex64).view(np.float32) * CONVERTER_STEPS)
    return RawBurst(codes.astype(np.int16).reshape(-1, 2), spans)


def _spans(markers: np.ndarray, layout: Layout) -> np.ndarray:
    """`_SPAN` [span]: the slots across which counter, timing and carrier all ran on unbroken."""
    lengths = np.diff(markers["time"])
    linked = (markers["slot"][:-1] + 1) % layout.slots == markers["slot"][1:]
    linked &= np.abs(lengths - layout.pitch_samples) < MAX_CLOCK_ERROR * layout.pitch_samples + MAX_SLIP
    if linked.any():
        linked &= np.abs(lengths - np.median(lengths[linked])) < MAX_SLIP
    if linked.sum() < MIN_SPANS:
        return np.empty(0, _SPAN)
    opening, closing = markers[:-1][linked], markers[1:][linked]
    spans = np.empty(len(opening), _SPAN)
    spans["slot"], spans["time"], spans["phase"] = opening["slot"], opening["time"], opening["phase"]
    spans["length"] = lengths[linked]
    if not layout.aided:
        spans["frequency"] = opening["frequency"]
        return spans
    spans["frequency"], sure = _frequencies(opening, closing)
    return spans[sure]


def _frequencies(opening: np.ndarray, closing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The carrier between pairs of markers in cycles a sample, and whether it is sure, each [span].

    Two markers' phases give it but for whole turns. The rough frequency within markers counts those.
    Each span is judged by its neighbours only, so that a drifting carrier is followed.
    """
    lengths = closing["time"] - opening["time"]
    advance = (closing["phase"] - opening["phase"]) / (2 * np.pi)  # Turns, as are the angles below.
    weights = opening["snr"]
    total = _nearby_sum(weights)
    rough = _nearby_sum(weights * opening["frequency"]) / total
    variance = frequency_variance(_nearby_sum(weights[:, None] * opening["difference"]) / total[:, None])

    common = rough.mean() * lengths
    usual = common + np.angle(_nearby_sum(np.exp(2j * np.pi * (advance - common)))) / (2 * np.pi)
    miss, jump = _wrap(usual - rough * lengths), _wrap(advance - usual)
    log_odds = (0.5 - np.abs(miss)) / (variance * lengths**2)
    return rough + (miss + jump) / lengths, (np.abs(jump) < MAX_PHASE_JUMP) & (log_odds > MIN_LOG_ODDS)


def _nearby_sum(values: np.ndarray) -> np.ndarray:
    """Each row's sum with up to `NEIGHBOURS` rows on either side."""
    reach = NEIGHBOURS
    padding = np.zeros((reach + 1, *values.shape[1:]))
    sums = np.concatenate([padding, values, padding[1:]]).cumsum(axis=0)
    return sums[2 * reach + 1 :] - sums[: len(values)]


def _wrap(turns: np.ndarray) -> np.ndarray:
    return turns - np.rint(turns)


def _first_period(spans: np.ndarray, markers: np.ndarray, layout: Layout) -> np.ndarray:
    """A frame gets one chance: taking a repeat in its place would hide the air's bad moments."""
    if not len(spans):
        return spans
    pitches = (spans["time"] - markers["time"][0]) / spans["length"].mean()
    return spans[pitches < layout.slots - 0.5]


def _read_frames(
    samples: np.ndarray, dc: complex, spans: np.ndarray, layout: Layout, gain: float
) -> tuple[np.ndarray, np.ndarray]:
    """Lanes [frame, lane, chip], and which frames have a slot that is not among `spans`."""
    lanes = np.empty((layout.frames, layout.lanes, layout.chips), np.complex64)
    found = np.zeros((layout.frames, layout.slots_per_frame), bool)
    found.flat[spans["slot"]] = True
    geometry = np.array(layout.lane_starts), layout.part_chips, layout.pitch_chips, layout.slots_per_frame
    _read_slots(samples, dc, spans, 1 / (UNIT * gain), *geometry, lanes)
    lost = ~found.all(axis=1)
    lanes[lost] = 0
    return lanes, lost


def _cut_frames(chips: np.ndarray, spans: np.ndarray, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """`_read_frames` with no help: stretches of the front end's `chips`, as they are.

    Each starts on a whole tick of the wake-up receiver's own clock, so a cut says nothing of the timing.
    """
    lanes = np.zeros((layout.frames, layout.lanes, layout.chips), np.complex64)
    marker = spans["time"] / SAMPLES_PER_CHIP - CENTRE_CHIP - SPAN // 2
    firsts = TICK * np.rint((marker[:, None] + np.array(layout.lane_starts)) / TICK).astype(np.int64)
    lanes[spans["slot"]] = np.lib.stride_tricks.sliding_window_view(chips, layout.chips)[firsts]
    return lanes, ~np.isin(np.arange(layout.frames), spans["slot"])


@fast_kernel
def _read_slots(
    samples: np.ndarray,
    dc: complex,
    spans: np.ndarray,
    scale: float,
    lane_starts: np.ndarray,
    part_chips: int,
    pitch_chips: int,
    slots_per_frame: int,
    lanes: np.ndarray,
) -> None:
    for span in spans:
        frame, part = divmod(span["slot"], slots_per_frame)
        step, tone = span["length"] / pitch_chips, oscillator(-span["frequency"])
        for lane in range(len(lane_starts)):
            offset = (lane_starts[lane] - CENTRE_CHIP) * step
            gain = cmath.rect(scale, -span["phase"] - 2 * np.pi * span["frequency"] * offset)
            chips = lanes[frame, lane, part * part_chips : (part + 1) * part_chips]
            demodulate(samples, dc, span["time"] + offset, step, tone, span["frequency"], gain, chips)


@kernel
def _count_extremes(values: np.ndarray) -> tuple[int, bool]:
    """How many values are at a converter's limits, and whether any is not finite."""
    limit = np.float32(1 - 1 / CONVERTER_STEPS)
    clipped, broken = 0, False
    for index in range(len(values)):
        size = abs(values[index])
        clipped += size >= limit
        broken |= not size < np.float32(np.inf)
    return clipped, broken
