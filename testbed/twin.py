"""The digital twin: the table of a whole grid of thresholds, from one pass over its own samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from testbed.batches import Stream, Track, batch_size, generator, map_batches, untracked
from testbed.data.dataset import Dataset
from testbed.kernels import kernel, threaded_map
from testbed.link.sensing import Scene
from testbed.link.signals import Capture
from testbed.links import Link
from testbed.networks.native import native_npu
from testbed.parts import Acquired
from testbed.path import RadioPath
from testbed.pipeline import Pipeline, Reception, Transmission, tabulate
from testbed.schedule import schedule
from testbed.settings import ChannelSettings
from testbed.table import Means, Table, objective
from testbed.thresholds import Grid, Thresholds


@dataclass(frozen=True)
class Estimates:
    """Equations (27) to (29): means at the nominal level.

    loss, set_size: [sensor, receiver, decision setting, λd]. energy, wasted: the same with one λd, in steps.
    `wasted` is of one frame of silence.
    """

    grid: Grid
    loss: np.ndarray
    energy: np.ndarray
    set_size: np.ndarray
    wasted: np.ndarray

    def objective(self, gamma: float, idle_frames: float = 0.0) -> np.ndarray:
        """The second term of (26), shaped as `loss`."""
        return objective(self.energy + idle_frames * self.wasted, self.set_size, gamma)

    def thresholds(self, flat_index: int) -> Thresholds:
        """The candidate at this position of the flattened `loss`."""
        return self.grid.setting(np.unravel_index(flat_index, self.loss.shape))

    def means(self, place: Sequence[int]) -> Means:
        """At a place on all four axes."""
        at, energy = tuple(place), self.energy[tuple(place[:3])].item()
        return Means(loss=float(self.loss[at]), energy=energy, set_size=float(self.set_size[at]))


@dataclass(frozen=True)
class Simulation:
    """The twin's `rows` at every setting of `grid`, held as the stages shared them.

    To keep it small, `heard.scores` are uint8: the first of the grid's λd whose answer holds the class.
    """

    link: Link
    grid: Grid
    rows: Table
    sent: Transmission
    heard: Reception

    def table(self, place: Sequence[int], rows: np.ndarray) -> Table:
        """Some `rows`, bool [row], at a place on all four axes. Scores are rounded up to the grid's λd."""
        sent = replace(self.sent, frames=self.sent.frames[:, rows], onsets=self.sent.onsets[rows])
        table = tabulate(self.link, self.rows.rows(rows), sent, self.heard, place, self.grid.setting(place))
        table.columns["scores"] = np.append(self.grid.decide, np.nan)[table["scores"]]
        return table

    @cached_property
    def needed(self) -> np.ndarray:
        """uint8 [sensor, receiver, decision setting, row]: the first λd whose answer holds the true class."""
        return _needed(self.sent.frames, self.heard.decodings, self.heard.scores, self.rows["label"])

    @cached_property
    def estimates(self) -> Estimates:
        heard, nominal, silent = self.heard, self.rows["nominal"], self.rows["silent"]
        count, frames = np.count_nonzero(nominal), self.sent.frames

        def energy(rows: np.ndarray) -> np.ndarray:
            total = _energy(frames.compress(rows, 1), heard.decodings, heard.acquired.idle, heard.listening)
            return total[..., None] / max(np.count_nonzero(rows), 1)

        arrays = frames.compress(nominal, 1), heard.decodings, heard.scores, self.rows["label"][nominal]
        covered, members = (
            np.cumsum(own, axis=-1)[..., :-1] for own in _tally(*arrays, len(self.grid.decide))
        )
        return Estimates(
            self.grid, (count - covered) / count, energy(nominal), members / count, energy(silent)
        )


@dataclass(frozen=True)
class Twin:
    """The pipeline with the `sim` radio and the `native` engine, on the samples `indices` of `data`.

    Each is sent at all `levels_db`, among `silent` frames of background.
    links: those of the channel's file that frames meet, with repeats, or () for all.
    """

    link: Link
    channel: ChannelSettings
    data: Dataset
    indices: np.ndarray
    seed: int
    levels_db: tuple[float, ...] = (0.0,)
    silent: int = 0
    scene: Scene | None = None
    links: tuple[int, ...] = ()

    def simulate(self, grid: Grid, track: Track = untracked) -> Simulation:
        """Candidates share all that they can: a sample is encoded and sent once for each distinct start,
        decoded once for each distinct place of the pilots, and scored once for all λd."""
        pipeline = Pipeline(self.link, native_npu(self.link.model), self.scene)
        channel = self.link.channel(self.channel)
        path = RadioPath(channel.only(self.links) if self.links else channel)
        rows = schedule(self.data.labels[self.indices], None, self.levels_db, self.silent)

        def run(number: int, batch: np.ndarray) -> tuple[Transmission, Reception]:
            rng = generator(self.seed, Stream.TWIN, number)
            sent = pipeline.transmit(self.data, self.indices, rows.rows(batch), grid.sensor, path, rng)
            return _received(pipeline, sent, grid)

        size = batch_size(self.link.model, self.link.settings)
        batches = map_batches(run, np.arange(len(rows)), size, track, f"Twin at {self.channel.snr_db:g} dB")
        return Simulation(self.link, grid, rows, *_joined(*zip(*batches, strict=True)))


def replayed(pipeline: Pipeline, grid: Grid, rows: Table, batches: Iterable[Transmission]) -> Simulation:
    """The same table from captures of `rows` that were made on air. `grid` has one setting of the sensor."""
    received = threaded_map(lambda sent: _received(pipeline, sent, grid), batches)
    return Simulation(pipeline.link, grid, rows, *_joined(*zip(*received, strict=True)))


def _received(pipeline: Pipeline, sent: Transmission, grid: Grid) -> tuple[Transmission, Reception]:
    heard = pipeline.receive(sent.capture, grid)
    entries = np.searchsorted(grid.decide, heard.scores).astype(np.uint8)
    # The example is a view, which would keep all of the batch's signals in memory.
    kept = replace(sent, capture=Capture(np.zeros(0), sent.capture.lost), example=None)
    return kept, replace(heard, scores=entries)


def _joined(sent: Sequence[Transmission], heard: Sequence[Reception]) -> tuple[Transmission, Reception]:
    """Batches as one, with their frames and decodings numbered through."""

    def renumbered(numbers: list[np.ndarray], counts: list[int]) -> np.ndarray:
        return np.concatenate(
            [own + first for own, first in zip(numbers, np.cumsum([0, *counts]), strict=False)], 1
        )

    return Transmission(
        Capture(np.zeros(0), np.concatenate([own.capture.lost for own in sent])),
        np.concatenate([own.starts for own in sent]),
        renumbered([own.frames for own in sent], [len(own.starts) for own in sent]),
        np.concatenate([own.onsets for own in sent]),
    ), Reception(
        Acquired(*(np.concatenate(field, 1) for field in zip(*(own.acquired for own in heard), strict=True))),
        renumbered([own.decodings for own in heard], [own.scores.shape[1] for own in heard]),
        np.concatenate([own.scores for own in heard], 1),
        np.concatenate([own.listening for own in heard], 1),
        None if heard[0].disagreement is None else np.hstack([own.disagreement for own in heard]),  # type: ignore[misc]
    )


@kernel
def _needed(frames: np.ndarray, decodings: np.ndarray, entries: np.ndarray, labels: np.ndarray) -> np.ndarray:
    needed = np.empty((len(frames), len(decodings), len(entries), len(labels)), np.uint8)
    for s, w, e in np.ndindex(needed.shape[:3]):
        for row, frame in enumerate(frames[s]):
            needed[s, w, e, row] = entries[e, decodings[w, frame], labels[row]]
    return needed


@kernel
def _energy(frames: np.ndarray, decodings: np.ndarray, idle: np.ndarray, listening: np.ndarray) -> np.ndarray:
    total = np.zeros((len(frames), len(decodings), len(listening)))
    for s, w, e in np.ndindex(total.shape):
        for frame in frames[s]:
            total[s, w, e] += idle[w, frame] + listening[e, decodings[w, frame]]
    return total


@kernel
def _tally(
    frames: np.ndarray, decodings: np.ndarray, entries: np.ndarray, labels: np.ndarray, decides: int
) -> tuple[np.ndarray, np.ndarray]:
    """Count true classes, and all classes, by their `entries`."""
    shape = len(frames), len(decodings), len(entries)
    covered, members = np.zeros((*shape, decides + 1), np.int64), np.zeros((*shape, decides + 1), np.int64)
    for s, w, e in np.ndindex(shape):
        for row, frame in enumerate(frames[s]):
            own = entries[e, decodings[w, frame]]
            covered[s, w, e, own[labels[row]]] += 1
            for entry in own:
                members[s, w, e, entry] += 1
    return covered, members
