"""A stop rule of your own, with two thresholds: switch off once one class has stayed far enough ahead.

testbed calibrate --part stop_rule=examples/patient_stop.py:Patient
"""

import numpy as np

from testbed.parts import StopRule
from testbed.thresholds import Threshold


class Patient(StopRule):
    def thresholds(self):
        return [
            Threshold("lead", [1, 2, 3], "the receiver switches off once a class is this many spikes ahead"),
            Threshold("patience", [1, 2, 3, 5], "and has been first for this many steps"),
        ]

    def measure(self, spikes, state):
        """`spikes` are [frame, step, class]. The trace is [frame, step, lead/streak]."""
        counts, leader, streak = state or (0.0, -1, 0)
        trace = np.empty((*spikes.shape[:2], 2))
        for step in range(spikes.shape[1]):
            counts = counts + spikes[:, step]
            second, first = np.sort(counts, axis=1)[:, -2:].T
            now = np.where(first > second, counts.argmax(axis=1), -1)
            leader, streak = now, np.where(now < 0, 0, np.where(now == leader, streak + 1, 1))
            trace[:, step] = np.column_stack([first - second, streak])
        return trace, (counts, leader, streak)

    def fires(self, trace, lead, patience):
        return (trace[..., 0] >= lead) & (trace[..., 1] >= patience)
