"""The two ways to test the twin's candidates on air."""

import math
from typing import NamedTuple

import numpy as np

from host.bench.opening import Bench
from host.calibration.inputs import require_enough
from host.calibration.sending import Arrays, Sender
from host.config import Config
from testbed.calibration.bounds import allowed_errors, hoeffding
from testbed.calibration.replay import certify, cheapest
from testbed.calibration.sequence import Tested, choose_in_sequence
from testbed.data.events import Events
from testbed.link.signals import Capture
from testbed.outcomes import Measured, Outcomes, Thresholds
from testbed.pipeline import Example, Transmission


class Result(NamedTuple):
    """One candidate on air."""

    thresholds: Thresholds
    measured: Measured
    passed: bool


def by_paper(sender: Sender, config: Config, candidates: list[Thresholds]) -> tuple[list[Result], int | None]:
    """Algorithm 1: every sample afresh for each candidate in turn, until one fails Hoeffding's test.

    Returns those that were tested, and which of them is chosen.
    """
    require_enough(config, sender.independent, len(sender.labels), len(candidates))
    allowed = allowed_errors(hoeffding, sender.independent, config.alpha, config.delta)
    results: list[Result] = []

    def send_next() -> Tested:
        number = len(results)
        thresholds = candidates[number]

        def send(bench: Bench, events: Events, rng: np.random.Generator) -> tuple[Arrays, Example | None]:
            sent = bench.pipeline.transmit(events, np.array([thresholds.sense]), bench.radio, rng)
            (outcomes,) = bench.pipeline.replay(sent, [thresholds])
            return outcomes._asdict() | {"lost": outcomes.lost}, sent.example

        title = f", candidate {number + 1} of {len(candidates)}"
        batches = sender.round(number, send, stored_outcomes, title)
        measured = Outcomes.join(batches).measure(sender.labels, thresholds.decide, sender.blocks)
        results.append(Result(thresholds, measured, measured.errors <= allowed))
        return Tested(measured.errors, measured.objective(config.gamma))

    return results, choose_in_sequence((send_next() for _ in candidates), allowed)


def by_replay(sender: Sender, config: Config, settings: list[Thresholds]) -> tuple[list[Result], int | None]:
    """Capture every sample once, replay each setting on the captures, and set its λd by the binomial test.

    Returns all of them, and which is chosen: None if answering every class would cost no more.
    """
    require_enough(config, sender.independent, len(sender.labels), len(settings))
    sense = np.array([setting.sense for setting in settings])
    pipeline = sender.replaying_pipeline()

    def send(bench: Bench, events: Events, rng: np.random.Generator) -> tuple[Arrays, Example | None]:
        sent = bench.pipeline.transmit(events, sense, bench.radio, rng)
        capture = {"chips": sent.capture.chips, "lost": sent.capture.lost}
        return capture | {"starts": sent.starts, "frames": sent.frames}, sent.example

    def use(arrays: Arrays) -> list[Outcomes]:
        return pipeline.replay(stored_transmission(arrays), settings)

    outcomes = list(map(Outcomes.join, zip(*sender.round(0, send, use, ""), strict=True)))
    trials = [own.trial(sender.labels, config.gamma, sender.blocks) for own in outcomes]
    levels = certify(trials, config.alpha, config.delta)
    results = []
    for setting, own, level in zip(settings, outcomes, levels, strict=True):
        measured = own.measure(sender.labels, level, sender.blocks)
        results.append(Result(setting._replace(decide=level), measured, passed=level < math.inf))
    return results, cheapest(trials, levels, fallback=config.gamma * sender.model.shape.classes)


def stored_outcomes(arrays: Arrays) -> Outcomes:
    """A batch of `paper`."""
    return Outcomes(*(arrays[name] for name in Outcomes._fields))


def stored_transmission(arrays: Arrays) -> Transmission:
    """A batch of `replay`."""
    return Transmission(Capture(arrays["chips"], arrays["lost"]), arrays["starts"], arrays["frames"])
