"""A wake-up detector of your own: it sees only |chip|², and its threshold does not depend on the level.

testbed calibrate --link ideal --part wake_up=examples/energy_detector.py:EnergyDetector
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from testbed.link.waveform import wake_code
from testbed.parts import WakeUp
from testbed.thresholds import Threshold


class EnergyDetector(WakeUp):
    def __init__(self, echoes=3):
        self.echoes = echoes  # Chips that count, from each pulse of the code on.

    def thresholds(self):
        meaning = "the receiver wakes once this share of the energy is where the code puts it"
        return [Threshold("share", np.arange(10, 40) / 100, meaning)]

    def measure(self, chips, state):
        """`chips` are [frame, chip, I/Q]. The state is the power of the steps that the code still spans."""
        code, per_step = wake_code(self.model.shape, self.link), self.model.shape.chips_per_step
        power = (chips.astype(float) ** 2).sum(axis=2).reshape(len(chips), -1, per_step)
        before = np.repeat(power[:, :1], len(code) - 1, axis=1) if state is None else state
        power = np.concatenate([before, power], axis=1)
        windows = sliding_window_view(power, len(code), axis=1)  # [frame, step, chip, pulse]
        on = sum(
            windows[:, :, chip : chip + self.echoes, pulse].sum(axis=2) for pulse, chip in enumerate(code)
        )
        total = sliding_window_view(power.sum(axis=2), len(code), axis=1).sum(axis=2)
        return on / (total + 1), power[:, 1 - len(code) :]
