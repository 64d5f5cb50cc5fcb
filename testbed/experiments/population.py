"""Frames that went through the pipeline once, and from which any number of calibrations can be drawn."""

from collections.abc import Sequence

import numpy as np

from testbed.batches import Track, batch_size, generator, map_batches
from testbed.data.dataset import Dataset
from testbed.outcomes import Means, Outcomes, Thresholds
from testbed.pipeline import Pipeline
from testbed.protocols import Radio


class Population:
    """Each of the recordings `indices`, sent `draws` times with a new onset, sensor noise, channel and noise.

    Every frame is received with each of `settings`, whose λd is ignored. Row `draw · recordings + r` is
    recording r. Rows drawn uniformly with replacement are independent samples of this table, so a
    threshold's true risk for them is exactly its loss on the whole table.

    key: the seed and stream of its random numbers.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        radio: Radio,
        data: Dataset,
        indices: np.ndarray,
        draws: int,
        settings: Sequence[Thresholds],
        key: tuple[int, ...],
        track: Track,
        description: str,
    ) -> None:
        distinct = sorted(set(map(_without_decide, settings)))
        sense = np.array([setting.sense for setting in distinct])
        self.recordings, self.draws, self.classes = len(indices), draws, pipeline.model.shape.classes
        self.labels = np.tile(data.labels[indices], draws)
        shape = len(distinct), draws, len(indices)
        table = Outcomes(
            np.empty((*shape, self.classes)), np.empty(shape, np.int64), np.empty(shape, np.int8)
        )

        def send(number: int, positions: np.ndarray) -> None:
            events = data.read(indices[positions])
            for draw in range(draws):
                sent = pipeline.transmit(events, sense, radio, generator(*key, number, draw))
                for row, outcomes in enumerate(pipeline.replay(sent, distinct)):
                    for stored, field in zip(table, outcomes, strict=True):
                        stored[row, draw, positions] = field

        size = batch_size(pipeline.model.shape, pipeline.link)
        list(map_batches(send, np.arange(len(indices)), size, track, description))
        self._outcomes = {
            setting: Outcomes(*(np.reshape(field[row], (-1, *field.shape[3:])) for field in table))
            for row, setting in enumerate(distinct)
        }
        self._truths: dict[Thresholds, Means] = {}

    def outcomes(self, setting: Thresholds, rows: np.ndarray | slice = slice(None)) -> Outcomes:
        return Outcomes(*(field[rows] for field in self._outcomes[_without_decide(setting)]))

    def truth(self, thresholds: Thresholds) -> Means:
        """The averages over the whole table."""
        if thresholds not in self._truths:
            self._truths[thresholds] = Means.of(
                self.outcomes(thresholds).measure(self.labels, thresholds.decide)
            )
        return self._truths[thresholds]


class Repeat:
    """One calibration's data: `samples` recordings of a population, drawn with replacement.

    Whenever they are sent, each meets one of its stored draws at random. `key` is the seed and stream.
    """

    def __init__(self, population: Population, samples: int, key: tuple[int, ...]) -> None:
        self.population, self.samples, self._key = population, samples, key
        self._recordings = generator(*key).integers(population.recordings, size=samples)
        self.labels = population.labels[self._recordings]

    def send(self, setting: Thresholds, round_number: int) -> Outcomes:
        """The outcomes in one pass over the samples. Settings of the same round share their frames."""
        draws = generator(*self._key, round_number).integers(self.population.draws, size=self.samples)
        return self.population.outcomes(setting, draws * self.population.recordings + self._recordings)


def _without_decide(thresholds: Thresholds) -> Thresholds:
    return Thresholds(thresholds.sense, thresholds.wake, stop=thresholds.stop)
