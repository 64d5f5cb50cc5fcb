"""A stop rule for an ensemble: switch off once a class leads, but only while the members agree.

testbed calibrate --model ensemble.npz --part stop_rule=agreement.py:Agreement
"""

import numpy as np

from testbed.link.members import disagreement
from testbed.parts import StopRule
from testbed.thresholds import Threshold


class Agreement(StopRule):
    reads_members = True

    def thresholds(self):
        return [
            Threshold(
                "stop", (1, 2, 3, 5, 8), "the receiver switches off once a class leads by this many spikes"
            ),
            Threshold("doubt", (0.02, 0.1, 10), "and the members' disagreement is at most this"),
        ]

    def measure(self, spikes, state):
        """`spikes` are [frame, step, member, class], and the state is their sum so far."""
        counts = np.cumsum(spikes, axis=1, dtype=np.float64) + (0 if state is None else state)
        ranked = np.sort(counts.mean(axis=2), axis=2)
        return np.stack([ranked[..., -1] - ranked[..., -2], disagreement(counts)], axis=2), counts[:, -1:]

    def fires(self, trace, stop, doubt):
        return (trace[..., 0] >= stop) & (trace[..., 1] <= doubt)
