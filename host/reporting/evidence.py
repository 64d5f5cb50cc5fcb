"""All that a report shows, read from a run's folder and checked against its certificate."""

import math
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from host.calibration.methods import stored_outcomes, stored_transmission
from host.calibration.sending import Sender
from host.runs.finished import Finished
from host.runs.records import Averages
from host.runs.run import TWIN
from testbed.batches import Track
from testbed.networks.engine import Engine
from testbed.outcomes import Outcomes, Thresholds
from testbed.pipeline import Pipeline
from testbed.timeline import Timeline, follow
from testbed.twin import Estimates, Grid


@dataclass(frozen=True)
class Evidence:
    """A finished run, with one of its tested candidates in detail.

    shown: that candidate's position. It is the chosen one, or the cheapest to pass, or else the first.
    compared: for each tested candidate, a λd of the twin's grid, and the means there in the twin and on air.
    blocks: [sample], each clip's recording, or None where the samples are independent.
    """

    run: Finished
    twin: Estimates
    compared: list[tuple[float, Averages, Averages]]
    shown: int
    thresholds: Thresholds
    class_names: list[str]
    labels: np.ndarray
    blocks: np.ndarray | None
    outcomes: Outcomes
    timeline: Timeline | None


def gather(run: Finished, track: Track) -> Evidence:
    """Read the batches one at a time. It takes no data set, radio or Lava."""
    certificate, config, tested = run.certificate, run.config, run.certificate.tested
    if certificate.certified:
        shown = [verdict.thresholds for verdict in tested].index(certificate.thresholds)
    else:
        costs = [v.measured.objective(certificate.gamma) if v.passed else math.inf for v in tested]
        shown = costs.index(min(costs))
    settings = [verdict.thresholds.thresholds() for verdict in tested]
    thresholds = settings[shown]

    arrays = run.folder.read_arrays(TWIN)
    try:
        twin = Estimates(Grid(*map(arrays.pop, Grid._fields)), **arrays)
        predicted = [twin.near(setting) for setting in settings]
    except (LookupError, TypeError, ValueError) as error:
        raise run.damaged("it lacks this run's candidates", TWIN) from error

    sender = Sender(run.folder, config, run.plan, None, ExitStack(), track)
    pipeline = Pipeline(sender.model, config.link, Engine(sender.model))
    # `paper` has a round for each candidate, and `replay` one round with a λs for each.
    number, row = (shown, 0) if config.method == "paper" else (0, shown)

    if config.method == "paper":
        outcomes = Outcomes.join(sender.round(number, None, stored_outcomes, ", for the report"))
        on_air = [verdict.measured for verdict in tested]
    else:
        batches = sender.round(
            number,
            None,
            lambda batch: pipeline.replay(stored_transmission(batch), settings),
            ", for the report",
        )
        replayed = list(map(Outcomes.join, zip(*batches, strict=True)))
        outcomes = replayed[shown]
        on_air = [
            Averages.of(own.measure(sender.labels, decide, sender.blocks))
            for own, (decide, _) in zip(replayed, predicted, strict=True)
        ]
    measured = outcomes.measure(sender.labels, thresholds.decide, sender.blocks)
    if Averages.of(measured) != tested[shown].measured or (
        certificate.certified and Averages.of(measured) != certificate.measured
    ):
        raise run.damaged("its measurements are not those that the stored batches give")
    example = sender.example(number)
    return Evidence(
        run=run,
        twin=twin if config.link.stop_early else twin.narrowed("stop", -1),
        compared=[
            (decide, Averages(loss=loss, energy=energy, set_size=size), air)
            for (decide, (loss, energy, size)), air in zip(predicted, on_air, strict=True)
        ],
        shown=shown,
        thresholds=thresholds,
        class_names=sender.model.shape.class_list,
        labels=sender.labels,
        blocks=sender.blocks,
        outcomes=outcomes,
        timeline=None if example is None else follow(pipeline, example, row, thresholds),
    )
