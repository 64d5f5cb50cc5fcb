"""The paper's impulse radio as parts: several antennas, with timing and carrier given."""

from typing import Any

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.link.gating import gate, implied_pilots, judge_wake_ups
from testbed.link.pilots import pilot_trace
from testbed.link.signals import Pulses, digitise
from testbed.link.waveform import data_steps, modulate, wake_code
from testbed.networks.equalisers import equaliser_of
from testbed.parts import NOT_FOUND, Acquired, Demodulator, Modulator
from testbed.thresholds import Thresholds


class ImpulseModulator(Modulator):
    """A wake-up signal (7), pilots (9), and the spikes as time-hopped impulses (11)."""

    def attached(self, *context: Any) -> "ImpulseModulator":
        """Refuses a frame that leaves no room for data, or an address that has no code."""
        own = super().attached(*context)
        data_steps(own.model.shape, own.link)
        wake_code(own.model.shape, own.link)
        return own

    def antennas(self) -> tuple[int, int]:
        """The wake-up transmitter's comes last."""
        return self.model.shape.rx_antennas, self.model.shape.tx_antennas + 1

    def window(self, sensed: SpikeTrains, frames: np.ndarray, starts: np.ndarray) -> SpikeTrains:
        return sensed.windows(frames, starts, data_steps(self.model.shape, self.link))

    def modulate(self, spikes: np.ndarray, starts: np.ndarray, **_: float) -> Pulses:
        return modulate(spikes, starts, self.model.hops, self.model.shape, self.link)

    def judge(self, starts: np.ndarray, acquired: Acquired) -> np.ndarray:
        return judge_wake_ups(starts, acquired.fired, acquired.found, self.link)

    def answered(self, starts: np.ndarray, ended: np.ndarray, setting: Thresholds) -> np.ndarray:
        """A step on air is as long as a step of the sensor."""
        return ended


class RakeReceiver(Demodulator):
    """Finds the pilots by their agreement, and sums each neuron's fingers with the weights that they give."""

    _equaliser: Any

    def attached(self, *context: Any) -> "RakeReceiver":
        own = super().attached(*context)
        own._equaliser = equaliser_of(own.model)
        return own

    def pilot_steps(self) -> int:
        return self.model.shape.pilot_steps

    def digitise(self, lanes: np.ndarray) -> np.ndarray:
        return digitise(lanes)

    def search(self, chips: np.ndarray, alarms: np.ndarray | None) -> np.ndarray:
        wanted = implied_pilots(alarms, self.pilot_steps(), self.link)
        return pilot_trace(chips, self.model.hops, self.model.shape, wanted)

    def acquire(self, searched: np.ndarray, alarms: np.ndarray | None, **_: float) -> Acquired:
        return gate(alarms, searched, self.pilot_steps(), self.link)

    def data_steps(self, found: np.ndarray) -> np.ndarray:
        return self.link.frame_steps - self.pilot_steps() - found

    def tune(self, chips: np.ndarray, frames: np.ndarray, found: np.ndarray, **_: float) -> Any:
        return self._equaliser.rake(chips, frames, found)

    def demodulate(
        self, chips: np.ndarray, tuned: Any, steps: int, **_: float
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._equaliser.decoder_inputs(chips, tuned, steps)

    def on_time(
        self, chips: np.ndarray, alarms: np.ndarray | None, acquired: Acquired, listening: float
    ) -> np.ndarray:
        steps, found = np.arange(self.link.frame_steps), acquired.found.item()
        idle_end = len(steps) if found == NOT_FOUND else found
        if (implied := implied_pilots(alarms, self.pilot_steps(), self.link)) is None:
            idle = steps >= idle_end - acquired.idle.item()
        else:
            idle = np.isin(steps, np.flatnonzero(implied)[:, None] + np.arange(self.pilot_steps()))
        return np.where(steps < idle_end, idle, steps < idle_end + listening)
