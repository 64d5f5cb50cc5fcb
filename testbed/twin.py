"""The digital twin: the table of a whole grid of thresholds, from one pass over its own samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from testbed.batches import Stream, Track, batch_size, generator, map_batches, untracked
from testbed.data.dataset import Dataset
from testbed.kernels import inner_kernel, threaded_map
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
        heard, needed = self.heard, np.empty((*self.grid.shape, len(self.rows)), np.uint8)
        _needed(self.sent.frames, heard.decodings, heard.readings, heard.scores, self.rows["label"], needed)
        return needed

    @cached_property
    def estimates(self) -> Estimates:
        heard, nominal = self.heard, np.flatnonzero(self.rows["nominal"])
        shape, places = self.grid.shape, (self.sent.frames, heard.decodings, heard.readings)

        def energy(rows: np.ndarray) -> np.ndarray:
            total = np.zeros(shape)
            steps = (own.astype(float) for own in (heard.acquired.idle, heard.listening))
            _add_energy(*places, rows, *steps, total)
            return total[..., None] / max(len(rows), 1)

        counts = np.zeros((2, *shape, len(self.grid.decide) + 1), np.int64)
        _tally(*places, nominal, self.needed, *_histograms(heard.scores), counts)
        covered, members = np.cumsum(counts, axis=-1)[..., :-1]
        loss, wasted = (len(nominal) - covered) / len(nominal), energy(np.flatnonzero(self.rows["silent"]))
        return Estimates(self.grid, loss, energy(nominal), members / len(nominal), wasted)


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
        decoded once for each distinct place of the pilots, and scored once for each distinct stop and all λd."""
        pipeline = Pipeline(self.link, native_npu(self.link.model), self.scene)
        channel = self.link.channel(self.channel)
        path = RadioPath(channel.only(self.links) if self.links else channel)
        rows = schedule(self.data.labels[self.indices], None, self.levels_db, self.silent)

        def run(number: int, batch: np.ndarray) -> tuple[Transmission, Reception]:
            rng = generator(self.seed, Stream.TWIN, number)
            sent = pipeline.transmit(self.data, self.indices, rows.rows(batch), grid.sensor, path, rng)
            return _received(pipeline, sent, grid)

        size = batch_size(self.link.model, self.link.settings, self.data)
        batches = map_batches(run, np.arange(len(rows)), size, track, f"Twin at {self.channel.snr_db:g} dB")
        return Simulation(self.link, grid, rows, *_joined(batches))


def replayed(pipeline: Pipeline, grid: Grid, rows: Table, batches: Iterable[Transmission]) -> Simulation:
    """The same table from captures of `rows` that were made on air. `grid` has one setting of the sensor."""
    received = threaded_map(lambda sent: _received(pipeline, sent, grid), batches)
    return Simulation(pipeline.link, grid, rows, *_joined(received))


def _received(pipeline: Pipeline, sent: Transmission, grid: Grid) -> tuple[Transmission, Reception]:
    heard = pipeline.receive(sent.capture, grid)
    entries = np.searchsorted(grid.decide, heard.scores).astype(np.uint8)
    # The example is a view, which would keep all of the batch's signals in memory.
    kept = replace(sent, capture=Capture(np.zeros(0), sent.capture.lost), example=None)
    return kept, replace(heard, scores=entries)


def _joined(batches: Iterable[tuple[Transmission, Reception]]) -> tuple[Transmission, Reception]:
    """Batches as one, with their frames, decodings and readings numbered through."""
    sent, heard, entries = list[Transmission](), list[Reception](), bytearray()
    for own, received in batches:
        entries += received.scores.tobytes()  # With many classes, there is no room to hold them twice.
        sent.append(own)
        heard.append(replace(received, scores=received.scores[:0].copy()))

    def renumbered(numbers: list[np.ndarray], counts: list[int]) -> np.ndarray:
        return np.hstack([own + first for own, first in zip(numbers, np.cumsum([0, *counts]), strict=False)])

    return Transmission(
        Capture(np.zeros(0), np.concatenate([own.capture.lost for own in sent])),
        np.concatenate([own.starts for own in sent]),
        renumbered([own.frames for own in sent], [len(own.starts) for own in sent]),
        np.concatenate([own.onsets for own in sent]),
    ), Reception(
        Acquired(*(np.concatenate(field, 1) for field in zip(*(own.acquired for own in heard), strict=True))),
        renumbered([own.decodings for own in heard], [own.readings.shape[1] for own in heard]),
        renumbered([own.readings for own in heard], [len(own.listening) for own in heard]),
        np.concatenate([own.listening for own in heard]),
        np.frombuffer(entries, np.uint8).reshape(-1, heard[0].scores.shape[1]),
        None if heard[0].disagreement is None else np.hstack([own.disagreement for own in heard]),  # type: ignore[misc]
    )


def _histograms(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each reading's distinct `entries` with their counts, uint16 [pair, 2], and the bounds of each one's pairs."""
    pairs = np.empty(
        (len(entries) * min(entries.shape[1], 256), 2), np.uint16
    )  # Untouched pages cost no memory.
    bounds = np.zeros(len(entries) + 1, np.int64)
    _count_entries(entries, np.zeros(256, np.uint16), pairs, bounds)
    return pairs, bounds


@inner_kernel
def _count_entries(entries: np.ndarray, seen: np.ndarray, pairs: np.ndarray, bounds: np.ndarray) -> None:
    size = 0
    for reading in range(len(entries)):
        for entry in entries[reading]:
            if not seen[entry]:
                pairs[size, 0], size = entry, size + 1
            seen[entry] += 1
        for pair in range(bounds[reading], size):
            pairs[pair, 1], seen[pairs[pair, 0]] = seen[pairs[pair, 0]], 0
        bounds[reading + 1] = size


@inner_kernel
def _needed(
    frames: np.ndarray,
    decodings: np.ndarray,
    readings: np.ndarray,
    entries: np.ndarray,
    labels: np.ndarray,
    needed: np.ndarray,
) -> None:
    for s, w, e in np.ndindex(needed.shape[:3]):
        for row, frame in enumerate(frames[s]):
            needed[s, w, e, row] = entries[readings[e, decodings[w, frame]], labels[row]]


@inner_kernel
def _add_energy(
    frames: np.ndarray,
    decodings: np.ndarray,
    readings: np.ndarray,
    rows: np.ndarray,
    idle: np.ndarray,
    listening: np.ndarray,
    total: np.ndarray,
) -> None:
    for s, w, e in np.ndindex(total.shape):
        for row in rows:
            frame = frames[s, row]
            total[s, w, e] += idle[w, frame] + listening[readings[e, decodings[w, frame]]]


@inner_kernel
def _tally(
    frames: np.ndarray,
    decodings: np.ndarray,
    readings: np.ndarray,
    rows: np.ndarray,
    needed: np.ndarray,
    pairs: np.ndarray,
    bounds: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Count by their entries: true classes in `counts[0]`, and all classes in `counts[1]`."""
    for s, w, e in np.ndindex(needed.shape[:3]):
        for row in rows:
            reading = readings[e, decodings[w, frames[s, row]]]
            counts[0, s, w, e, needed[s, w, e, row]] += 1
            for pair in range(bounds[reading], bounds[reading + 1]):
                counts[1, s, w, e, pairs[pair, 0]] += pairs[pair, 1]
