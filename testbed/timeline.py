"""One frame, step by step, from the sensor to the decoder's counts."""

from typing import NamedTuple

import numpy as np

from testbed.link.signals import Capture
from testbed.parts import NOT_FOUND, Acquired
from testbed.pipeline import Example, Pipeline
from testbed.thresholds import Thresholds


class Timeline(NamedTuple):
    """What one setting made of an `Example`. Steps count from 0. Of a lost frame, none of it means anything.

    A link may give `wake`, and `on` with `spikes`, several rows to a step.
    wake, pilots: [step], the traces of the wake-up receiver and of the search for pilots. The first may
        have a second axis of quantities, and the second is empty if the search gives no trace.
    on: bool [step], whether the main receiver was on.
    spikes: [step, class], the decoder's output that counted, up to each step's end.
    """

    wake: np.ndarray
    pilots: np.ndarray
    on: np.ndarray
    spikes: np.ndarray


def follow(pipeline: Pipeline, example: Example, setting: Thresholds) -> Timeline:
    link, chips = pipeline.link, example.chips
    demodulator, own = link.demodulator, link.demodulator.own(setting)
    wake, _ = link.wake_up.measure(chips[:, 0], None)
    heard = pipeline.receive(Capture(chips, example.lost), link.grid_of([setting]))
    acquired, listening = Acquired(*(field[0] for field in heard.acquired)), heard.listening.item()
    alarms = None if example.lost[0] else link.wake_up.alarms(wake, setting)
    on = demodulator.on_time(chips, alarms, acquired, listening)

    spikes = np.zeros((len(on), link.model.shape.classes), np.float32)
    if acquired.found.item() != NOT_FOUND and (steps := round(listening - demodulator.pilot_steps())):
        tuned = demodulator.tune(chips, np.array([0]), acquired.found, **own)
        rows_a_step = demodulator.step_chips() * len(on) // chips.shape[2]
        step_ends = np.flatnonzero(on)[::-rows_a_step][:steps][::-1]
        outputs = pipeline.decode(chips, tuned, steps, own)[0, :steps]
        spikes[step_ends] = outputs.reshape(steps, link.model.members, -1).mean(axis=1)
    return Timeline(wake[0], demodulator.pilot_trace(chips)[0], on, spikes.cumsum(axis=0))
