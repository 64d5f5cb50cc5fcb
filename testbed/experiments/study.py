"""Repeated calibrations of several schemes on one link."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from testbed.batches import Stream, Track
from testbed.data.dataset import Dataset
from testbed.experiments.population import Population, Repeat
from testbed.experiments.schemes import Choice, Goal, top_two
from testbed.kernels import threaded_map
from testbed.link.channel import link_channel
from testbed.networks.engine import Engine
from testbed.networks.model import Model
from testbed.outcomes import SECURE, Means, Thresholds
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings
from testbed.sim import SimRadio
from testbed.twin import Twin

POPULATION, TEST_SET, REPEATS = range(3)  # Parts of `Stream.EXPERIMENT`.


class Case(NamedTuple):
    """A scheme at one place in a figure. Without `calibrate` it is the conventional top-2 system."""

    scheme: str
    goal: Goal
    candidates: list[Thresholds]
    calibrate: Callable[[Repeat, list[Thresholds], Goal], Choice] | None
    samples: int
    twin_paths: int | str | None = None


class Repeated(NamedTuple):
    """A case's calibrations, each with its averages over the population and over the test set."""

    case: Case
    choices: list[Choice]
    truth: list[Means]
    test: list[Means]

    @property
    def violations(self) -> int:
        """Calibrations whose true risk is above α."""
        return sum(averages.loss > self.case.goal.alpha for averages in self.truth)

    @property
    def secure(self) -> int:
        """Calibrations that ended in the secure solution."""
        return sum(choice.thresholds == SECURE for choice in self.choices)

    def medians(self) -> tuple[Means, Means, float]:
        """Over the calibrations: the true averages, those on the test set, and frames on air."""
        truth, test = (Means(*np.median(own, axis=0).tolist()) for own in (self.truth, self.test))
        return truth, test, float(np.median([choice.frames for choice in self.choices]))


@dataclass(frozen=True)
class Study:
    """What all experiments share. `for_twin` and `on_air` are disjoint indices into `data`."""

    model: Model
    data: Dataset
    for_twin: np.ndarray
    on_air: np.ndarray
    test_data: Dataset
    test: np.ndarray
    draws: int
    repeats: int
    seed: int
    track: Track

    def twin(self, link: LinkSettings, channel: ChannelSettings) -> Twin:
        return Twin(self.model, link, channel, self.data, self.for_twin, self.seed)

    def run(self, link: LinkSettings, channel: ChannelSettings, cases: Sequence[Case]) -> list[Repeated]:
        """Calibrate each case `repeats` times. Repeat r draws the same recordings in every case of its size."""
        pipeline = Pipeline(self.model, link, Engine(self.model))
        radio = SimRadio(link_channel(channel, self.model.shape))
        settings = [SECURE, *(candidate for case in cases for candidate in case.candidates)]
        key = self.seed, Stream.EXPERIMENT

        def table(data: Dataset, indices: np.ndarray, draws: int, part: int, title: str) -> Population:
            return Population(
                pipeline, radio, data, indices, draws, settings, (*key, part), self.track, title
            )

        population = table(self.data, self.on_air, self.draws, POPULATION, f"Population, {channel.name}")
        test = table(self.test_data, self.test, 1, TEST_SET, f"Test set, {channel.name}")

        def repeated(case: Case) -> Repeated:
            if case.calibrate is None:
                return Repeated(case, [Choice(case.candidates[0], 0)], [top_two(population)], [top_two(test)])
            repeats = (Repeat(population, case.samples, (*key, REPEATS, r)) for r in range(self.repeats))
            choices = [case.calibrate(repeat, case.candidates, case.goal) for repeat in repeats]
            truths = ([own.truth(choice.thresholds) for choice in choices] for own in (population, test))
            return Repeated(case, choices, *truths)

        return list(self.track(threaded_map(repeated, cases), len(cases), "Repeated calibrations"))
