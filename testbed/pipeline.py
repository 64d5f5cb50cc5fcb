"""The one way through the link. The twin and every bench are this pipeline with other parts plugged in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from testbed.data.events import Events
from testbed.link.decision import count_spikes, log_loss
from testbed.link.gating import NOT_FOUND, Gate, gate, implied_pilots, judge_wake_ups
from testbed.link.pilots import pilot_trace
from testbed.link.sensing import cusum, observe, start_steps
from testbed.link.signals import Capture, Pulses
from testbed.link.wake_up import wake_trace
from testbed.link.waveform import data_steps, modulate
from testbed.networks.equalisers import equaliser_of
from testbed.networks.hypernetwork import Rake
from testbed.networks.model import Model
from testbed.outcomes import Outcomes, Thresholds
from testbed.protocols import Npu, Radio
from testbed.settings import LinkSettings

FIRST_LOOK = 12  # Steps of data.


class Example(NamedTuple):
    """One sample from sensor to capture, for drawing: the batch's first that every λs sent and no radio lost.

    sample: int64 [], its place in the batch, which is 0 if there is no such sample.
    counts: int64 [step], the sensor's active inputs.
    frames: int64 [λs], which of `pulses`, `chips` and `lost` each λs sent.
    """

    sample: np.ndarray
    counts: np.ndarray
    frames: np.ndarray
    pulses: np.ndarray
    chips: np.ndarray
    lost: np.ndarray


@dataclass(frozen=True)
class Transmission:
    """A batch of samples, each sent once for every distinct step at which some λs starts it.

    starts: int64 [frame], that step, or the frame's length if the sensor never fired.
    frames: int64 [λs, sample], the frame of `capture` that each λs sent.
    """

    capture: Capture
    starts: np.ndarray
    frames: np.ndarray
    example: Example | None = None


@dataclass(frozen=True)
class Reception:
    """What a capture gives at every λw and λe. Thresholds that find the same pilots share one decoding.

    decodings: int64 [λw, frame], which decoding each receiver ended with.
    scores: float64 [λe, decoding, class].
    listening: int64 [λe, decoding], steps from the first pilot until the receiver switched off.
    """

    gate: Gate
    decodings: np.ndarray
    scores: np.ndarray
    listening: np.ndarray


class Pipeline:
    """A model on an NPU, with the frame's timing and the receiver's habits."""

    def __init__(self, model: Model, link: LinkSettings, npu: Npu) -> None:
        self.model, self.link, self._npu = model, link, npu
        self.hypernetwork: Any = equaliser_of(model)
        self._data_steps = data_steps(model.shape, link)

    def transmit(
        self, events: Events, sense: np.ndarray, radio: Radio, rng: np.random.Generator
    ) -> Transmission:
        """Sense, encode, modulate and send `events` for each λs in `sense`; -∞ bypasses the detector."""
        shape, link = self.model.shape, self.link
        sensed = observe(events, shape, link, rng)
        counts = sensed.counts()
        samples, starts, frames = _distinct(start_steps(self.change_statistic(counts), sense))
        spikes = self._npu.encode(sensed.windows(samples, starts, self._data_steps))
        pulses = modulate(spikes, starts, self.model.hops, shape, link)
        capture = radio.exchange(pulses, rng)
        return Transmission(capture, starts, frames, _example(counts, pulses, capture, starts, frames))

    def change_statistic(self, counts: np.ndarray) -> np.ndarray:
        """The sensor's CUSUM, float64 [frame, step], from its active inputs [frame, step]."""
        return cusum(counts, self.model.shape.inputs, self.link.noise_rate, self.model.header.signal_rate)

    def traces(self, chips: np.ndarray, lowest_wake: float = -np.inf) -> tuple[np.ndarray, np.ndarray]:
        """The wake-up correlator and the pilot detector, each float64 [frame, step], from a capture's `chips`.

        The second is filled in at least wherever a λw of `lowest_wake` or more would read it.
        """
        shape = self.model.shape
        wake = wake_trace(chips, shape, self.link)
        wanted = implied_pilots(wake, lowest_wake, shape.pilot_steps, self.link)
        return wake, pilot_trace(chips, self.model.hops, shape, wanted)

    def decode(self, chips: np.ndarray, rake: Rake, limit: int) -> np.ndarray:
        """Output spikes, bool [frame, step, class], for up to `limit` steps of data after the pilots."""
        return self._npu.decode(*self.hypernetwork.decoder_inputs(chips, rake, limit))

    def receive(self, capture: Capture, wake: np.ndarray, stop: np.ndarray) -> Reception:
        """Wake, decode and score `capture` for each λw in `wake` and each ascending λe in `stop`."""
        shape, link, chips = self.model.shape, self.link, capture.chips
        gated = gate(*self.traces(chips, wake.min()), wake, shape.pilot_steps, link)
        # Nothing is known of a lost frame, so it is charged the most that it could have cost.
        gated.pilots[:, capture.lost], gated.idle[:, capture.lost] = NOT_FOUND, link.frame_steps

        frames, pilots, decodings = _distinct(gated.pilots)
        found = pilots != NOT_FOUND
        lengths = found * (link.frame_steps - shape.pilot_steps - pilots)
        # Without pilots the decoder gets the default scale factors, under which it stays silent.
        counts = np.zeros((len(stop), len(frames), shape.classes), np.int16)
        steps, undecided = np.zeros(counts.shape[:2], np.int64), np.flatnonzero(found)
        rake = self.hypernetwork.rake(chips, frames[found], pilots[found])
        # Most frames stop early, so only those that have not are decoded to the end.
        for limit in (FIRST_LOOK, link.frame_steps) if 2 * stop[-1] <= FIRST_LOOK else (link.frame_steps,):
            spikes = self.decode(chips, rake, limit)
            seen = np.minimum(lengths[undecided], limit)
            counts[:, undecided], steps[:, undecided] = count_spikes(spikes, seen, stop)
            if not (going_on := steps[-1, undecided] == limit).any():
                break
            undecided, rake = undecided[going_on], rake.only(going_on)
        scores = log_loss(counts)
        scores[:, capture.lost[frames]] = np.nan
        return Reception(gated, decodings, scores, steps + found * shape.pilot_steps)

    def replay(self, sent: Transmission, settings: Sequence[Thresholds]) -> list[Outcomes]:
        """What a live receiver would have made of `sent` with each setting, one per λs of `sent`."""
        wake, wake_rows = np.unique([setting.wake for setting in settings], return_inverse=True)
        stop, stop_rows = np.unique([setting.stop for setting in settings], return_inverse=True)
        heard = self.receive(sent.capture, wake, stop)
        frames, w, e = sent.frames, wake_rows[:, None], stop_rows[:, None]
        own, (fired, pilots, idle) = heard.decodings[w, frames], (field[w, frames] for field in heard.gate)
        wake_ups = judge_wake_ups(sent.starts[frames], fired, pilots, self.link)
        return list(map(Outcomes, heard.scores[e, own], idle + heard.listening[e, own], wake_ups))

    def live(
        self, events: Events, thresholds: Thresholds, radio: Radio, rng: np.random.Generator
    ) -> Outcomes:
        """Send each recording once, and receive it with `thresholds` applied."""
        return self.replay(self.transmit(events, np.array([thresholds.sense]), radio, rng), [thresholds])[0]


def _example(
    counts: np.ndarray, pulses: Pulses, capture: Capture, starts: np.ndarray, frames: np.ndarray
) -> Example:
    sample = np.argmax(((starts < counts.shape[1]) & ~capture.lost)[frames].all(axis=0))
    own, rows = np.unique(frames[:, sample], return_inverse=True)
    return Example(
        np.array(sample), counts[sample], rows, pulses.chips[own], capture.chips[own], capture.lost[own]
    )


def _distinct(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct (column, step) pairs of `steps` [threshold, column], and each entry's pair."""
    span = steps.max(initial=0) + 2
    pairs, inverse = np.unique(np.arange(steps.shape[1]) * span + steps + 1, return_inverse=True)
    return pairs // span, pairs % span - 1, inverse.reshape(steps.shape)
