"""A check of a user's detectors. Replay shows them whole frames at once, so one could read what no device can."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from testbed.batches import generator
from testbed.data.dataset import Dataset
from testbed.data.events import SpikeTrains
from testbed.errors import InputError
from testbed.link.sensing import Scene
from testbed.links import Link
from testbed.networks.native import native_npu
from testbed.parts import NOT_FOUND, Detector
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.schedule import schedule
from testbed.thresholds import Thresholds, combinations

FRAMES, SETTINGS = 32, 12

Piece = Callable[[slice, slice], Any]  # Some frames and some steps of what a part is given.


def check_parts(
    link: Link, roles: Collection[str], path: RadioPath, data: Dataset, indices: np.ndarray
) -> None:
    """Refuse a part in `roles` whose result rests on later steps, on other frames or on chance."""
    indices, rng, steps = indices[:FRAMES], generator(0), link.settings.frame_steps
    rows, pipeline = schedule(data.labels[indices]), Pipeline(link, native_npu(link.model))
    sensed = Scene(link.model.shape, link.settings).observe(data.read(indices), ~rows["silent"], 0, rng)[1]
    setting, demodulator = link.always_on(), link.demodulator
    capture = pipeline.transmit(data, indices, rows, [setting], path, rng).capture
    chips = capture.chips
    by_step = chips[:, 0].reshape(len(chips), -1, demodulator.step_chips(), 2)
    found = pipeline.receive(capture, link.grid_of([setting])).acquired.found[0]

    if "trigger" in roles:
        _check(
            link.trigger,
            steps,
            lambda f, s: SpikeTrains(sensed.pixels, sensed.bounds[f, s.start : s.stop + 1]),
        )
    if "wake_up" in roles:
        _check(link.wake_up, by_step.shape[1], lambda f, s: by_step[f, s].reshape(len(by_step[f]), -1, 2))
    if len(heard := np.flatnonzero(found != NOT_FOUND)) < 2:
        return
    own = demodulator.own(setting)
    spikes = pipeline.decode(chips, demodulator.tune(chips, heard, found[heard], **own), steps, own)
    if "stop_rule" in roles:
        _check(link.stop_rule, spikes.shape[1], lambda f, s: link.stop_rule.given(spikes)[f, s].copy())
    if "score" in roles:
        counts = link.score.given(spikes.sum(axis=1, dtype=np.float32))
        used = np.full(len(spikes), spikes.shape[1])
        whole, first = (link.score.scores(counts[f], used[f], **link.score.own(setting)) for f in (..., [0]))
        if np.shape(whole) != (len(counts), counts.shape[-1]) or not _same(whole[:1], first):
            raise InputError(
                f"{type(link.score).__name__} must give [frame, class], each frame from its own counts."
            )


def _check(part: Detector, steps: int, piece: Piece) -> None:
    name, everything = type(part).__name__, slice(None)
    whole, _ = part.measure(piece(everything, slice(0, steps)), None)
    if np.ndim(whole) < 2 or whole.shape[1] % steps:
        raise InputError(
            f"{name}.measure must return a trace [frame, step] and a state, but the trace is {np.shape(whole)}."
        )
    settings = combinations({own.name: own.grid for own in part.thresholds()})
    settings = settings[:: -(-len(settings) // SETTINGS)]

    def agrees(trace: np.ndarray, where: Any) -> bool:
        return _same(trace, whole[where]) and all(
            _same(_alarms(part, trace, own), _alarms(part, whole, own)[where]) for own in settings
        )

    if not agrees(part.measure(piece(slice(1, 2), slice(0, steps)), None)[0], slice(1, 2)):
        raise InputError(
            f"{name} gives another result for a frame alone. It must not read other frames, or draw lots."
        )
    for cut in sorted({1, 2, steps // 8, steps // 4, steps // 2, steps - 1} - {0, steps}):
        early, state = part.measure(piece(everything, slice(0, cut)), None)
        if not agrees(early, (everything, slice(0, early.shape[1]))):
            raise InputError(f"{name} reads later steps, which no device can. It must use only the past.")
        late, _ = part.measure(piece(everything, slice(cut, steps)), state)
        if not _same(late, whole[:, early.shape[1] :]):
            raise InputError(
                f"{name} gives another trace when it is fed in pieces. Keep all that it remembers in its state."
            )


def _alarms(part: Detector, trace: np.ndarray, setting: Thresholds) -> np.ndarray:
    alarms = part.alarms(trace, setting)
    if alarms is not None and (alarms.shape != trace.shape[:2] or alarms.dtype != bool):
        raise InputError(f"{type(part).__name__}.fires must return bool [frame, step].")
    return np.ones(trace.shape[:2], bool) if alarms is None else alarms


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return np.shape(one) == np.shape(other) and np.allclose(one, other, rtol=1e-4, atol=1e-6, equal_nan=True)
