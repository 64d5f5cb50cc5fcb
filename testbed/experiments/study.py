"""Repeated calibrations of several schemes on one link."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from testbed.batches import Stream, Track
from testbed.calibration.procedures import Procedure, Verdict
from testbed.data.dataset import Dataset
from testbed.experiments.population import Population, Repeat
from testbed.experiments.schemes import top_two
from testbed.kernels import threaded_map
from testbed.links import Link, fit_examples
from testbed.networks.model import Model
from testbed.networks.native import native_npu
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.schedule import schedule
from testbed.settings import ChannelSettings, LinkSettings
from testbed.table import Means
from testbed.thresholds import Thresholds
from testbed.twin import Twin

POPULATION, TEST_SET, REPEATS = range(3)  # Parts of `Stream.EXPERIMENT`.


class Target(NamedTuple):
    """α, δ and γ of (25)."""

    alpha: float
    delta: float
    gamma: float


class Case(NamedTuple):
    """A scheme at one place in a figure. Without a `procedure` it is the conventional top-2 system."""

    scheme: str
    goal: Target
    candidates: list[Thresholds]
    procedure: Procedure | None
    samples: int
    twin_paths: int | str | None = None


class Choice(NamedTuple):
    """What a calibration returned, the frames that it sent, and its verdicts."""

    thresholds: Thresholds
    frames: int
    tested: Sequence[Verdict] = ()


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
        return sum(set(choice.thresholds.values()) == {math.inf} for choice in self.choices)

    def medians(self) -> tuple[Means, Means, float]:
        """Over the calibrations: the true averages, those on the test set, and frames on air."""
        truth, test = (
            Means(**{name: np.median([getattr(one, name) for one in own]) for name in Means.model_fields})
            for own in (self.truth, self.test)
        )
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

    def link(self, settings: LinkSettings) -> Link:
        link = Link.of(self.model, settings)
        return link.with_fitted(link.fit(fit_examples(self.data, self.for_twin)))

    def twin(self, link: Link, channel: ChannelSettings) -> Twin:
        return Twin(link, channel, self.data, self.for_twin, self.seed)

    def run(self, link: Link, channel: ChannelSettings, cases: Sequence[Case]) -> list[Repeated]:
        """Calibrate each case `repeats` times. Repeat r draws the same recordings in every case of its size."""
        pipeline, path = Pipeline(link, native_npu(self.model)), RadioPath(link.channel(channel))
        settings = [link.secure(), *(candidate for case in cases for candidate in case.candidates)]
        key = self.seed, Stream.EXPERIMENT

        def table(data: Dataset, indices: np.ndarray, draws: int, part: int, title: str) -> Population:
            rows = schedule(data.labels[indices])
            return Population(
                pipeline, path, data, indices, rows, draws, settings, (*key, part), self.track, title
            )

        population = table(self.data, self.on_air, self.draws, POPULATION, f"Population, {channel.name}")
        test = table(self.test_data, self.test, 1, TEST_SET, f"Test set, {channel.name}")

        def repeated(case: Case) -> Repeated:
            if case.procedure is None:
                (always_on,) = case.candidates
                truths = ([top_two(own.table(always_on))] for own in (population, test))
                return Repeated(case, [Choice(always_on, 0)], *truths)
            planned, choices = schedule(np.zeros(case.samples, np.int64)), []
            for number in range(self.repeats):
                repeat = Repeat(population, planned, (*key, REPEATS, number))
                verdicts, best = case.procedure.run(case.candidates, repeat.send)
                chosen = link.secure() if best is None else verdicts[best].thresholds
                choices.append(Choice(chosen, repeat.frames, verdicts))
            truths = ([own.truth(choice.thresholds) for choice in choices] for own in (population, test))
            return Repeated(case, choices, *truths)

        return list(self.track(threaded_map(repeated, cases), len(cases), "Repeated calibrations"))
