"""The digital twin: estimates (27) to (29) for a whole grid of thresholds, in one pass over the samples."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from testbed.batches import Stream, Track, batch_size, generator, map_batches, untracked
from testbed.data.dataset import Dataset
from testbed.kernels import kernel
from testbed.link.channel import link_channel
from testbed.networks.engine import Engine
from testbed.networks.model import Model
from testbed.outcomes import Thresholds
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings
from testbed.sim import SimRadio


class Grid(NamedTuple):
    """Ascending float64 values of λs, λw, λe and λd."""

    sense: np.ndarray
    wake: np.ndarray
    stop: np.ndarray
    decide: np.ndarray


@dataclass(frozen=True)
class Estimates:
    """Means over the twin's samples. loss, set_size: [λs, λw, λe, λd]. energy: [λs, λw, λe, 1], in steps."""

    grid: Grid
    loss: np.ndarray
    energy: np.ndarray
    set_size: np.ndarray

    def objective(self, gamma: float) -> np.ndarray:
        """The second term of (26), [λs, λw, λe, λd]."""
        return self.energy + gamma * self.set_size

    def narrowed(self, axis: str, index: int) -> "Estimates":
        """These estimates with one value left on the grid's `sense`, `wake` or `stop` axis."""
        tables = (
            table.take([index], Grid._fields.index(axis)) for table in (self.loss, self.energy, self.set_size)
        )
        return Estimates(self.grid._replace(**{axis: getattr(self.grid, axis)[[index]]}), *tables)

    def thresholds(self, flat_index: int) -> Thresholds:
        """The candidate at this position of the flattened `loss`."""
        place = np.unravel_index(flat_index, self.loss.shape)
        return Thresholds(
            **{name: float(axis[i]) for name, axis, i in zip(Grid._fields, self.grid, place, strict=True)}
        )

    def near(self, thresholds: Thresholds) -> tuple[float, list[float]]:
        """The grid's first λd at or above that of `thresholds`, or its last, and the loss, energy and set size there.

        The other three thresholds must be on the grid. Scores tie too often to interpolate λd.
        """
        place = [
            getattr(self.grid, name).tolist().index(getattr(thresholds, name)) for name in Grid._fields[:3]
        ]
        index = np.searchsorted(self.grid.decide[:-1], thresholds.decide)
        at = (*place, index)
        means = self.loss[at], self.energy[(*place, 0)], self.set_size[at]
        return float(self.grid.decide[index]), list(map(float, means))


@dataclass(frozen=True)
class Twin:
    """The pipeline with the `sim` radio and the `native` engine, on samples of its own."""

    model: Model
    link: LinkSettings
    channel: ChannelSettings
    data: Dataset
    indices: np.ndarray
    seed: int

    def estimate(self, grid: Grid, track: Track = untracked) -> Estimates:
        """Candidates share everything that they can: a sample is encoded and sent once per distinct start
        step, decoded once per distinct pilot position, and scored once for all λd."""
        pipeline = Pipeline(self.model, self.link, Engine(self.model))
        radio = SimRadio(link_channel(self.channel, self.model.shape))

        def tally(number: int, batch: np.ndarray) -> tuple[np.ndarray, ...]:
            rng = generator(self.seed, Stream.TWIN, number)
            sent = pipeline.transmit(self.data.read(batch), grid.sense, radio, rng)
            heard = pipeline.receive(sent.capture, grid.wake, grid.stop)
            entries = np.searchsorted(grid.decide, heard.scores)
            per_frame = heard.decodings, heard.gate.idle, heard.listening
            return _tally(sent.frames, *per_frame, entries, self.data.labels[batch], len(grid.decide))

        size, totals = batch_size(self.model.shape, self.link), [np.zeros((), np.int64)] * 3
        for counts in map_batches(tally, self.indices, size, track, f"Twin at {self.channel.snr_db:g} dB"):
            totals = list(map(np.add, totals, counts))
        covered, energy, members = (np.cumsum(total, axis=-1) for total in totals)
        samples = len(self.indices)
        return Estimates(
            grid, (samples - covered[..., :-1]) / samples, energy / samples, members[..., :-1] / samples
        )


@kernel
def _tally(
    frames: np.ndarray,
    decodings: np.ndarray,
    idle: np.ndarray,
    listening: np.ndarray,
    entries: np.ndarray,
    labels: np.ndarray,
    decides: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count true classes, steps and all classes by `entries`, the first λd whose set holds a class."""
    shape = len(frames), len(decodings), len(listening)
    covered, members = np.zeros((*shape, decides + 1), np.int64), np.zeros((*shape, decides + 1), np.int64)
    energy = np.zeros((*shape, 1), np.int64)
    for s, w, e in np.ndindex(shape):
        for sample, frame in enumerate(frames[s]):
            decoding = decodings[w, frame]
            covered[s, w, e, entries[e, decoding, labels[sample]]] += 1
            energy[s, w, e, 0] += idle[w, frame] + listening[e, decoding]
            for label in range(entries.shape[2]):
                members[s, w, e, entries[e, decoding, label]] += 1
    return covered, energy, members
