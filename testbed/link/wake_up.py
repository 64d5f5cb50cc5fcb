"""The wake-up receiver's correlator."""

import numpy as np

from testbed.kernels import kernel
from testbed.link.signals import CHIP_UNIT
from testbed.link.waveform import wake_code
from testbed.networks.settings import Architecture
from testbed.parts import WakeUp
from testbed.settings import LinkSettings
from testbed.thresholds import Threshold


class Correlator(WakeUp):
    """Matches this address's wake-up code, (13) and (14). Its state is the chips that the code still spans."""

    def thresholds(self) -> list[Threshold]:
        grid = np.concatenate([np.arange(2, 21) / 20, [1.1, 1.2, 1.4]])
        meaning = "the receiver wakes at this level, where a unit path reads 1"
        return [Threshold("wake", grid, meaning, "λw", coarse=np.arange(1, 7) / 10)]

    def measure(self, chips: np.ndarray, state: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        per_step = self.model.shape.chips_per_step
        heard = chips if state is None else np.concatenate([state, chips], axis=1)
        trace = wake_trace(heard, self.model.shape, self.link)
        return trace[:, -(chips.shape[1] // per_step) :], heard[:, -self.link.wake_steps * per_step :]


def wake_trace(chips: np.ndarray, shape: Architecture, link: LinkSettings) -> np.ndarray:
    """The correlator's |d| of (13), float64 [frame, step], from its antenna's `chips` [frame, chip, I/Q].

    It is causal: step l matches a wake-up signal whose last pulse falls in step l. A noiseless signal
    through a single unit path reads 1. The paper's correlator hears the first path only; with
    `combine_paths` it is the root of the energy in all fingers.
    """
    fingers = shape.fingers if link.combine_paths else 1
    energy = _correlate(
        np.ascontiguousarray(chips).reshape(len(chips), 2 * chips.shape[1]),
        wake_code(shape, link),
        shape.chips_per_step,
        2 * fingers,
    )
    return np.sqrt(energy) / (CHIP_UNIT * link.wake_steps)


@kernel
def _correlate(values: np.ndarray, code: np.ndarray, per_step: int, taps: int) -> np.ndarray:
    steps = values.shape[1] // (2 * per_step)
    energy = np.zeros((len(values), steps), np.int64)
    # Whole steps are added at once, which vectorises; only the first `taps` sums of each are read.
    sums = np.empty(values.shape[1], np.int16)
    for frame in range(len(values)):
        sums[:] = 0
        for pulse, chip in enumerate(code):
            wait = min(2 * per_step * (len(code) - 1 - pulse), len(sums))
            later, heard = sums[wait : len(sums) - 2 * chip], values[frame, 2 * chip :]
            for index in range(len(later)):
                later[index] += heard[index]
        for step in range(steps):
            for value in sums[2 * per_step * step : 2 * per_step * step + taps]:
                energy[frame, step] += value * value
    return energy
