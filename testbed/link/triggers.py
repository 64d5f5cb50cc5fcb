"""When the sensor starts to transmit (section III-A)."""

import math

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.link.adaptive import AdaptiveCusum
from testbed.link.sensing import cusum
from testbed.parts import Trigger
from testbed.thresholds import Threshold


class Cusum(Trigger):
    """The paper's change detector (5), which counts active inputs and knows the background's rate."""

    def thresholds(self) -> list[Threshold]:
        meaning = "the sensor transmits once its change statistic is above this"
        return [Threshold("sense", (0, 4, 16, 32, 64), meaning, "λs", coarse=range(5))]

    def measure(self, sensed: SpikeTrains, state: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        rates = self.link.noise_rate, self.model.header.signal_rate
        statistic = cusum(sensed.counts(), self.model.shape.inputs, *rates, state)
        return statistic, statistic[:, -1]

    def fires(self, trace: np.ndarray, sense: float = math.inf, **_: float) -> np.ndarray:
        return trace > sense


# By the setting `link.trigger`.
TRIGGERS: dict[str, type[Trigger]] = {"adaptive": AdaptiveCusum, "cusum": Cusum}
