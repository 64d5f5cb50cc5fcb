"""The one way through the link. The twin and every bench are this pipeline, with other equipment plugged in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from testbed.data.dataset import Dataset
from testbed.link.decision import sum_steps
from testbed.link.members import disagreement
from testbed.link.sensing import Scene
from testbed.link.signals import Capture
from testbed.links import Link
from testbed.parts import NOT_FOUND, Acquired, Part
from testbed.path import RadioPath
from testbed.protocols import Npu
from testbed.table import Table
from testbed.thresholds import PACKET, Grid, Thresholds

FIRST_LOOK = 12  # Steps of data.


class Example(NamedTuple):
    """One frame from sensor to capture, for drawing: the batch's first nominal one that was sent and not lost.

    row: int64 [], its place in the batch, which is 0 if there is no such frame.
    counts, statistic: [step], the sensor's active inputs and the trigger's trace.
    start: int64 [], the step at which the trigger fired.
    pulses: what the modulator sent. chips, lost: its capture, as a batch of one.
    """

    row: np.ndarray
    counts: np.ndarray
    statistic: np.ndarray
    start: np.ndarray
    pulses: np.ndarray
    chips: np.ndarray
    lost: np.ndarray


@dataclass(frozen=True)
class Transmission:
    """A batch of rows, each sent once for every distinct way in which some setting of the sensor sends it.

    starts: int64 [frame], the step at which the trigger fired, or the frame's length if it never did.
    frames: int64 [sensor setting, row], the frame of `capture` that each setting sent.
    onsets: int64 [row], the step at which the signal began.
    """

    capture: Capture
    starts: np.ndarray
    frames: np.ndarray
    onsets: np.ndarray
    example: Example | None = None


@dataclass(frozen=True)
class Reception:
    """What a capture gives at every setting of a grid.

    Settings that find the same pilots share one decoding. Those that also stop at the same step share one reading.

    acquired: each field is [receiver setting, frame].
    decodings: int64 [receiver setting, frame], which decoding each receiver ended with.
    readings: int64 [decision setting, decoding], which reading each decision took of it.
    listening: [reading], steps from the first pilot until the receiver switched off.
    scores: float64 [reading, class].
    disagreement: float32 [reading], among the members of an ensemble.
    """

    acquired: Acquired
    decodings: np.ndarray
    readings: np.ndarray
    listening: np.ndarray
    scores: np.ndarray
    disagreement: np.ndarray | None = None


class _Counts(NamedTuple):
    """Equation (19), once for each distinct step at which some setting stops a decoding.

    readings: int64 [setting, decoding]. decodings, steps: int64 [reading]. counts: float32 [reading, output neuron].
    """

    readings: np.ndarray
    decodings: np.ndarray
    steps: np.ndarray
    counts: np.ndarray


class Pipeline:
    """A link on an NPU, whose sensor watches a `scene`."""

    def __init__(self, link: Link, npu: Npu, scene: Scene | None = None) -> None:
        self.link, self.npu = link, npu
        self._placed = link.modulator.placed(npu)
        self._scene = scene or Scene(link.model.shape, link.settings)

    def transmit(
        self,
        data: Dataset,
        indices: np.ndarray,
        rows: Table,
        sensor: Sequence[Thresholds],
        path: RadioPath,
        rng: np.random.Generator,
        longest: int | None = None,
    ) -> Transmission:
        """Sense, encode, modulate and send `rows`, whose samples are `indices` of `data`, for each `sensor` setting.

        longest: steps of data, as `Link.longest` gives them for the settings that will receive the frames.
        """
        trigger, modulator, steps = self.link.trigger, self.link.modulator, self.link.settings.frame_steps
        events = data.read(indices[rows["sample"][~rows["silent"]]])
        lead_in, sensed, onsets = self._scene.observe(events, ~rows["silent"], trigger.lead_in, rng)
        trace, _ = trigger.measure(sensed, trigger.measure(lead_in, None)[1] if trigger.lead_in else None)

        sent_as = np.empty((len(sensor), len(rows)), np.int64)
        sent: list[tuple[np.ndarray, np.ndarray, Any]] = []
        for own, members in _by_own_thresholds(modulator, sensor):
            fired = [_first(trigger.alarms(trace, sensor[member]), len(rows), steps) for member in members]
            own_rows, starts, frames = _distinct(np.array(fired))
            window = modulator.window(sensed, own_rows, starts)
            spikes = self._placed.encode(window if longest is None else window.first(longest))
            sent_as[members] = frames + sum(len(earlier[0]) for earlier in sent)
            sent.append((own_rows, starts, modulator.modulate(spikes, starts, **own)))
        frame_rows, starts = (np.concatenate([one[field] for one in sent]) for field in (0, 1))
        signals = [signal for *_, signal in sent]
        heard = path.send(signals, rows["level_db"][frame_rows], rows["block"][frame_rows], rng)
        capture = Capture(self.link.demodulator.digitise(heard.lanes), heard.lost, heard.raw)

        row = np.argmax(((starts < steps) & ~capture.lost)[sent_as[0]] & rows["nominal"])
        frame = sent_as[0, row]
        drawn = sensed.counts()[row], trace[row], starts[frame], signals[0].chips[frame]
        example = Example(np.array(row), *drawn, capture.chips[[frame]], capture.lost[[frame]])
        return Transmission(capture, starts, sent_as, onsets, example)

    def receive(self, capture: Capture, grid: Grid) -> Reception:
        """Wake, decode and score `capture` at each of the grid's receiver and decision settings."""
        wake_up, demodulator, chips = self.link.wake_up, self.link.demodulator, capture.chips
        trace, _ = wake_up.measure(chips[:, 0], None)
        alarms = [wake_up.alarms(trace, setting) for setting in grid.receiver]
        always_on = any(own is None for own in alarms)
        searched = demodulator.search(chips, None if always_on else np.any(np.array(alarms), axis=0))
        each = [
            demodulator.acquire(searched, own, **demodulator.own(setting))
            for own, setting in zip(alarms, grid.receiver, strict=True)
        ]
        acquired = Acquired(*map(np.array, zip(*each, strict=True)))
        if any(unseen := [self.link.false_wake_up_steps(setting) for setting in grid.receiver]):
            acquired = acquired._replace(idle=acquired.idle + np.array(unseen)[:, None])
        # Nothing is known of a lost frame, so it is charged the most that it could have cost.
        acquired.found[:, capture.lost] = NOT_FOUND
        acquired.idle[:, capture.lost] = self.link.settings.frame_steps

        decodings, readings, measured = np.empty_like(acquired.found), list[np.ndarray](), list[tuple]()
        for own, members in _by_own_thresholds(demodulator, grid.receiver):
            frames, found, places = _distinct(acquired.found[members])
            decodings[members] = places + sum(earlier.shape[1] for earlier in readings)
            counted = self._count(chips, frames, found, own, grid.decision)
            readings.append(counted.readings.copy())
            heard, lost = (found != NOT_FOUND)[counted.decodings], capture.lost[frames[counted.decodings]]
            for levels, decisions in _by_own_thresholds(self.link.score, grid.decision):
                readings[-1][decisions] += sum(len(earlier[0]) for earlier in measured)
                scores = self._score(counted, levels)
                scores[lost | ~(heard | self.link.settings.answers_asleep)] = np.nan
                listening = counted.steps + heard * demodulator.pilot_steps()
                measured.append((listening, scores, *self._disagreement(counted.counts)))
        return Reception(acquired, decodings, np.hstack(readings), *_joined(measured))

    def decode(self, chips: np.ndarray, tuned: Any, steps: int, own: dict[str, float]) -> np.ndarray:
        """The decoder's output [frame, step, class], for up to `steps` of data after the pilots."""
        return self._placed.decode(*self.link.demodulator.demodulate(chips, tuned, steps, **own))

    def read(
        self, chips: np.ndarray, frames: np.ndarray, found: np.ndarray, setting: Thresholds
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores [frame, class] of the data after pilots at `found` in `frames`, and the steps that each took."""
        counted = self._count(chips, frames, found, self.link.demodulator.own(setting), [setting])
        (readings,) = counted.readings
        return self._score(counted, self.link.score.own(setting))[readings], counted.steps[readings]

    def replay(self, sent: Transmission, rows: Table, settings: Sequence[Thresholds]) -> list[Table]:
        """What a live receiver would have made of `sent` with each setting.

        `sent` has the sensor settings of `link.grid_of(settings)`.
        """
        grid = self.link.grid_of(settings)
        heard = self.receive(sent.capture, grid)
        tables = [tabulate(self.link, rows, sent, heard, grid.place(one), one) for one in settings]
        for table, setting in zip(tables, settings, strict=True):
            if setting == self.link.secure():  # It answers every class, and needs no pilots for that.
                table["scores"][np.isnan(table["scores"]) & ~table["lost"][:, None]] = 0
        return tables

    def live(
        self,
        data: Dataset,
        indices: np.ndarray,
        rows: Table,
        setting: Thresholds,
        path: RadioPath,
        rng: np.random.Generator,
    ) -> Table:
        """Send each row once, and receive it with `setting` applied."""
        sent = self.transmit(data, indices, rows, [setting], path, rng, self.link.longest([setting]))
        return self.replay(sent, rows, [setting])[0]

    def _count(
        self,
        chips: np.ndarray,
        frames: np.ndarray,
        found: np.ndarray,
        own: dict[str, float],
        decision: Sequence[Thresholds],
    ) -> _Counts:
        model, demodulator, rule = self.link.model, self.link.demodulator, self.link.stop_rule
        going, unheard = np.flatnonzero(found != NOT_FOUND), np.flatnonzero(found == NOT_FOUND)
        readings = np.empty((len(decision), len(frames)), np.int64)
        readings[:, unheard] = np.arange(len(unheard))
        nothing = np.zeros((len(unheard), model.members * model.shape.classes), np.float32)
        taken = [(unheard, np.zeros_like(unheard), nothing)]
        if not len(going):
            return _Counts(readings, *taken[0])
        packets = np.array([[setting.get(PACKET, math.inf)] for setting in decision])
        lengths = np.minimum(demodulator.data_steps(found[going]), packets).astype(np.int64)
        tuned = demodulator.tune(chips, frames[going], found[going], **own)
        # Most frames stop early, so only those that have not are decoded to the end.
        rules = _by_own_thresholds(rule, decision)
        stays_on = any(set(levels.values()) == {math.inf} for levels, _ in rules)
        last = int(min(packets.max(), self.link.settings.frame_steps))
        for limit in (FIRST_LOOK,) * (not stays_on and last > FIRST_LOOK) + (last,):
            spikes = self.decode(chips, tuned, limit, own)
            trace, _ = rule.measure(rule.given(spikes), None)
            fired = np.empty_like(lengths)
            for _, members in rules:
                fired[members] = _first(rule.alarms(trace, decision[members[0]]), len(going), limit)
            used = np.minimum(fired + 1, np.minimum(lengths, spikes.shape[1]))
            undecided = ((fired == limit) & (lengths > limit)).any(axis=0) & (limit < last)
            done = np.flatnonzero(~undecided)
            columns, steps, places = _distinct(used[:, done])
            readings[:, going[done]] = places + sum(len(earlier[0]) for earlier in taken)
            taken.append((going[done[columns]], steps, sum_steps(spikes, done[columns], steps)))
            if not undecided.any():
                break
            going, lengths, tuned = going[undecided], lengths[:, undecided], tuned.only(undecided)
        return _Counts(readings, *_joined(taken))

    def _score(self, counted: _Counts, own: dict[str, float]) -> np.ndarray:
        score = self.link.score
        scores = np.empty((len(counted.steps), self.link.model.shape.classes))
        scores[:] = score.scores(score.given(counted.counts), counted.steps, **own)
        return scores

    def _disagreement(self, counts: np.ndarray) -> tuple[np.ndarray, ...]:
        """One column for an ensemble, and none for a single decoder."""
        if (model := self.link.model).members == 1:
            return ()
        return (disagreement(counts.reshape(-1, model.members, model.shape.classes)).astype(np.float32),)


def tabulate(
    link: Link, rows: Table, sent: Transmission, heard: Reception, place: Sequence[int], setting: Thresholds
) -> Table:
    """`rows` with the measured columns of `setting`, which lies at `place` on the grid that was received."""
    frames, receiver, decision = sent.frames[place[0]], place[1], place[2]
    acquired = Acquired(*(field[receiver, frames] for field in heard.acquired))
    starts, readings = sent.starts[frames], heard.readings[decision, heard.decodings[receiver, frames]]
    listening, found = heard.listening[readings], acquired.found != NOT_FOUND
    answered = link.modulator.answered(starts, acquired.found + listening, setting)
    measured = {
        "scores": heard.scores[readings],
        "energy": np.minimum(acquired.idle + listening, link.settings.frame_steps),
        "latency": np.where(found, answered - sent.onsets, np.nan),
        "heard": found,
        "lost": sent.capture.lost[frames],
        "wake_ups": link.modulator.judge(starts, acquired),
    }
    if heard.disagreement is not None:
        measured["disagreement"] = heard.disagreement[readings]
    return Table(rows.columns | measured, setting["decide"])


def _joined(parts: Sequence[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    """Each field of all `parts`, end to end."""
    return [np.concatenate(field) if len(field) > 1 else field[0] for field in zip(*parts, strict=True)]


def _first(alarms: np.ndarray | None, frames: int, never: int) -> np.ndarray:
    """int64 [frame]: the first alarm's step, or `never`. A detector that is bypassed fires at once."""
    if alarms is None:
        return np.zeros(frames, np.int64)
    first = alarms.argmax(axis=1)
    return np.where(alarms[np.arange(frames), first], first, never)


def _by_own_thresholds(
    part: Part, settings: Sequence[Thresholds]
) -> list[tuple[dict[str, float], list[int]]]:
    """Each distinct setting of `part`, and the positions of the `settings` that have it."""
    groups: dict[Thresholds, list[int]] = {}
    for position, setting in enumerate(settings):
        groups.setdefault(Thresholds(part.own(setting)), []).append(position)
    return [(dict(own), members) for own, members in groups.items()]


def _distinct(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct (column, step) pairs of `steps` [setting, column], and each entry's pair."""
    span = steps.max(initial=0) + 2
    pairs, inverse = np.unique(np.arange(steps.shape[1]) * span + steps + 1, return_inverse=True)
    return pairs // span, pairs % span - 1, inverse.reshape(steps.shape)
