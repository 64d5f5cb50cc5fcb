"""The main receiver's search for pilots, as a trace over a whole capture."""

import numpy as np

from testbed.kernels import kernel
from testbed.link.signals import CHIP_UNIT
from testbed.networks.settings import Architecture


def pilot_trace(
    chips: np.ndarray, hops: np.ndarray, shape: Architecture, wanted: np.ndarray | None = None
) -> np.ndarray:
    """How well pilots starting at each step would agree with each other: float64 [frame, step].

    De-hopped, every pilot step shows the same channel, so their products add up to its power: 1 on
    average, where noise and data give 0. Steps that are not `wanted`, bool [frame, step], may read 0.
    """
    pilots = shape.pilot_steps
    if wanted is not None and 0 < 2 * pilots * np.count_nonzero(wanted) < wanted.size:
        # These few are laid end to end as one frame.
        frames, steps = np.nonzero(wanted)
        windows, trace = pilot_windows(chips, frames, steps, shape), np.zeros(wanted.shape)
        trace[wanted] = pilot_trace(windows.reshape(1, len(windows), -1, 2), hops, shape)[0, ::pilots]
        return trace
    code = np.ascontiguousarray(hops[:pilots, : shape.pilot_pulses])
    agreement = _agree(_interleaved(chips), code, shape.chips_per_step, shape.fingers)
    pairs = pilots * (pilots - 1) // 2
    return agreement / (CHIP_UNIT**2 * pairs * shape.pilot_pulses * shape.rx_antennas)


def pilot_windows(
    chips: np.ndarray, frames: np.ndarray, steps: np.ndarray, shape: Architecture
) -> np.ndarray:
    """int8 [lane, window, chip, I/Q]: what each of `frames` holds where pilots would lie that start at `steps`."""
    count, lanes, length, _ = chips.shape
    by_step = chips.reshape(count * lanes * length // shape.chips_per_step, 2 * shape.chips_per_step)
    firsts = (frames * lanes + np.arange(lanes)[:, None]) * (length // shape.chips_per_step) + steps
    windows = by_step.take(firsts[..., None] + np.arange(shape.pilot_steps), axis=0)
    return windows.reshape(lanes, len(frames), shape.pilot_steps * shape.chips_per_step, 2)


def _interleaved(chips: np.ndarray) -> np.ndarray:
    return chips.reshape(*chips.shape[:2], 2 * chips.shape[2])


@kernel
def _agree(values: np.ndarray, hops: np.ndarray, per_step: int, fingers: int) -> np.ndarray:
    steps = values.shape[2] // (2 * per_step)
    starts, padded = steps - len(hops) + 1, steps + -steps % 64
    agreement = np.zeros((len(values), steps), np.int64)
    # With time as the last axis, one pair of fingers is multiplied for every step at once. I and Q move together.
    moved, total = np.zeros((per_step, padded + len(hops)), np.int16), np.empty(2 * padded, np.int32)
    by_chip = moved.view(np.int8)
    for frame in range(len(values)):
        for lane in range(1, values.shape[1]):
            by_step = values[frame, lane].view(np.int16).reshape(steps, per_step)
            for step in range(steps):
                for chip in range(per_step):
                    moved[chip, step] = by_step[step, chip]
            for late in range(1, len(hops)):
                for early in range(late):
                    total[:] = 0
                    for pulse in range(hops.shape[1]):
                        for finger in range(fingers):
                            a = by_chip[hops[early, pulse] + finger, 2 * early :]
                            b = by_chip[hops[late, pulse] + finger, 2 * late :]
                            for index in range(len(total)):
                                total[index] += a[index] * b[index]
                    for step in range(starts):
                        agreement[frame, step] += total[2 * step] + total[2 * step + 1]
    return agreement
