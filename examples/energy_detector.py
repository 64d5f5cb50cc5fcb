"""A wake-up detector of your own, which leaves out the chips where echoes of an on run may still arrive.

testbed calibrate --part wake_up=examples/energy_detector.py:EnergyDetector
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import beta

from testbed.link.standalone.packet import TICK, WAKE_CODES
from testbed.parts import WakeUp
from testbed.thresholds import Threshold


class EnergyDetector(WakeUp):
    def __init__(self, echoes=1):
        self.echoes = echoes  # Ticks that are left out after each on run.

    def masks(self):
        """The ticks of the code that are on, and those that should be quiet."""
        on = np.repeat(
            [bit == "1" for bit in WAKE_CODES[self.link.wake_address]], self.link.run_chips // TICK
        )
        return on, np.convolve(on, np.ones(self.echoes + 1))[: len(on)] == 0

    def thresholds(self):
        grid = beta.isf([1e-6, 1e-7, 1e-8, 1e-9], *(TICK * mask.sum() for mask in self.masks())).round(3)
        return [
            Threshold("share", grid, "the receiver wakes at a peak with this share of the energy in the code")
        ]

    def false_alarm_rate(self, share):
        return beta.sf(share, *(TICK * mask.sum() for mask in self.masks())) * self.link.chip_rate / TICK

    def measure(self, chips, state):
        """`chips` are [frame, chip, I/Q]. The trace is [frame, tick], and the state is the latest ticks' power."""
        (on, quiet), wait = self.masks(), self.link.run_chips // TICK
        power = (chips.astype(float) ** 2).reshape(len(chips), -1, 2 * TICK).sum(axis=2)
        memory = len(on) - 1 + 2 * wait
        power = np.hstack([np.full((len(chips), memory), np.nan) if state is None else state, power])
        windows = sliding_window_view(power, len(on), axis=1)
        share = np.nan_to_num((windows @ on) / (windows @ (on | quiet) + 1))
        around = sliding_window_view(share, 2 * wait + 1, axis=1)  # A peak is known one run later.
        return np.where(around.argmax(axis=2) == wait, around[..., wait], 0), power[:, -memory:]
