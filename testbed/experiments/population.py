"""Frames that went through the pipeline once, and from which any number of calibrations can be drawn."""

from collections.abc import Sequence

import numpy as np

from testbed.batches import Track, batch_size, generator, map_batches
from testbed.data.dataset import Dataset
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.table import Means, Table
from testbed.thresholds import DECIDE, Thresholds


class Population:
    """A schedule's `rows`, each sent `draws` times with a new onset, sensor noise, channel and noise.

    Every frame is received with each of `settings`, whose λd is ignored. Row `draw · len(rows) + r` is
    the schedule's row r. Rows drawn uniformly with replacement are independent samples of this table, so a
    threshold's true risk for them is exactly its loss on the whole table.

    key: the seed and stream of its random numbers.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        path: RadioPath,
        data: Dataset,
        indices: np.ndarray,
        rows: Table,
        draws: int,
        settings: Sequence[Thresholds],
        key: tuple[int, ...],
        track: Track,
        description: str,
    ) -> None:
        link, distinct = pipeline.link, list(dict.fromkeys(setting.undecided() for setting in settings))
        self.rows, self.draws, sensor = rows, draws, link.grid_of(distinct).sensor
        firsts = np.arange(draws)[:, None] * len(rows)
        planned = rows.rows(np.tile(np.arange(len(rows)), draws)).columns
        self._tables = {setting: Table(planned) for setting in distinct}

        def send(number: int, batch: np.ndarray) -> tuple[np.ndarray, list[Table]]:
            own, drawn = rows.rows(batch), []
            for draw in range(draws):
                sent = pipeline.transmit(data, indices, own, sensor, path, generator(*key, number, draw))
                drawn.append(pipeline.replay(sent, own, distinct))
            return (firsts + batch).ravel(), list(map(Table.join, zip(*drawn, strict=True)))

        size = batch_size(link.model, link.settings, data)
        for places, tables in map_batches(send, np.arange(len(rows)), size, track, description):
            for whole, table in zip(self._tables.values(), tables, strict=True):
                for name in table.columns.keys() - planned.keys():
                    if name not in whole.columns:
                        whole.columns[name] = np.empty(
                            (len(whole), *table[name].shape[1:]), table[name].dtype
                        )
                    whole.columns[name][places] = table[name]
        self._truths: dict[Thresholds, Means] = {}

    def table(self, thresholds: Thresholds) -> Table:
        return self._tables[thresholds.undecided()].at(thresholds[DECIDE])

    def truth(self, thresholds: Thresholds) -> Means:
        """The averages over the whole table."""
        if thresholds not in self._truths:
            self._truths[thresholds] = self.table(thresholds).means()
        return self._truths[thresholds]


class Repeat:
    """One calibration's frames: for each row of the schedule `planned`, one like it from a population.

    Samples are drawn with replacement, and keep their recording from level to level and from round to round.
    Whenever one is sent, it meets one of its stored draws at random. `key` is the seed and stream.
    """

    def __init__(self, population: Population, planned: Table, key: tuple[int, ...]) -> None:
        self._population, self._planned, self._key, self.frames = population, planned, key, 0
        stored, rng = population.rows, generator(*key)
        recordings = rng.integers(stored["sample"].max() + 1, size=planned["sample"].max() + 1)
        self._rows, silent = np.empty(len(planned), np.int64), ~planned["signal"]
        for level in np.unique(planned["level_db"]):
            here, there = (own["signal"] & (own["level_db"] == level) for own in (planned, stored))
            by_sample = np.flatnonzero(there)[np.argsort(stored["sample"][there])]
            self._rows[here] = by_sample[recordings[planned["sample"][here]]]
        self._rows[silent] = rng.choice(np.flatnonzero(~stored["signal"]), np.count_nonzero(silent))

    def send(self, number: int, settings: Sequence[Thresholds]) -> list[Table]:
        """A `testbed.calibration.procedures.Send`. Settings of the same round share their frames."""
        population, self.frames = self._population, self.frames + len(self._rows)
        draws = generator(*self._key, number).integers(population.draws, size=len(self._rows))
        rows = draws * len(population.rows) + self._rows
        fixed = {name: self._planned[name] for name in ("block", "weight")}
        return [
            Table(population.table(setting).rows(rows).columns | fixed, setting[DECIDE])
            for setting in settings
        ]
