"""One frame, step by step, from the sensor to the answer."""

from dataclasses import dataclass

import numpy as np

from testbed.link.decision import prediction_sets
from testbed.link.gating import NOT_FOUND, implied_pilots
from testbed.link.sensing import start_steps
from testbed.link.signals import SILENT, Capture
from testbed.link.waveform import pilot_lag
from testbed.outcomes import Thresholds
from testbed.pipeline import Example, Pipeline


@dataclass(frozen=True)
class Timeline:
    """Steps count from 0. Where the radio lost the frame, nothing that was received means anything.

    sample: its place in its batch.
    counts, statistic, wake, pilots: [step], active inputs, their CUSUM, and the two detectors' traces.
    impulses: for `wake-up`, `pilots` and `data`, each pulse's time in steps and its antenna.
    on: bool [step], whether the main receiver was on.
    spikes: int64 [step, class], the decoder's spikes that counted, up to each step's end.
    answer: the classes of the prediction set.
    """

    sample: int
    counts: np.ndarray
    statistic: np.ndarray
    impulses: dict[str, tuple[np.ndarray, np.ndarray]]
    wake: np.ndarray
    pilots: np.ndarray
    on: np.ndarray
    spikes: np.ndarray
    answer: np.ndarray
    lost: bool


def follow(pipeline: Pipeline, example: Example, row: int, thresholds: Thresholds) -> Timeline:
    """`example` as it was sent for its λs number `row`, and received with `thresholds`."""
    shape, link, own = pipeline.model.shape, pipeline.link, example.frames[[row]]
    capture = Capture(example.chips[own], example.lost[own])
    statistic = pipeline.change_statistic(example.counts[None])
    wake, agreement = (trace[0] for trace in pipeline.traces(capture.chips))
    heard = pipeline.receive(capture, np.array([thresholds.wake]), np.array([thresholds.stop]))
    pilots, idle, listening = heard.gate.pilots.item(), heard.gate.idle.item(), heard.listening.item()

    steps, found = np.arange(link.frame_steps), pilots != NOT_FOUND
    idle_end = pilots if found else link.frame_steps
    implied = implied_pilots(wake[None], thresholds.wake, shape.pilot_steps, link)
    if implied is not None and not capture.lost[0]:
        on = np.isin(steps, np.flatnonzero(implied)[:, None] + np.arange(shape.pilot_steps)) & (
            steps < idle_end
        )
    else:
        on = (idle_end - idle <= steps) & (steps < idle_end)
    spikes = np.zeros((link.frame_steps, shape.classes), np.int64)
    if found:
        on[pilots : pilots + listening] = True
        rake = pipeline.hypernetwork.rake(capture.chips, np.array([0]), np.array([pilots]))
        decoded = pipeline.decode(capture.chips, rake, link.frame_steps)[0]
        spikes[pilots + shape.pilot_steps : pilots + listening] = decoded[: listening - shape.pilot_steps]

    pulses = example.pulses[own[0]]
    step, antenna = np.nonzero(pulses != SILENT)
    times = step + pulses[step, antenna] / shape.chips_per_step
    first_pilot = start_steps(statistic, np.array([thresholds.sense])).item() + pilot_lag(link)
    kinds = np.digitize(step, [first_pilot, first_pilot + shape.pilot_steps])
    return Timeline(
        sample=int(example.sample),
        counts=example.counts,
        statistic=statistic[0],
        impulses={
            name: (times[kinds == kind], antenna[kinds == kind])
            for kind, name in enumerate(("wake-up", "pilots", "data"))
        },
        wake=wake,
        pilots=agreement,
        on=on,
        spikes=spikes.cumsum(axis=0),
        answer=np.flatnonzero(prediction_sets(heard.scores[0, 0], thresholds.decide)),
        lost=bool(capture.lost[0]),
    )
