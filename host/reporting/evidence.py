"""All that a report shows, read from a run's folder and checked against its certificate."""

import math
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from host.finished import Finished
from host.methods import stored_outcomes, stored_transmission
from host.records import Averages
from host.runs import TWIN
from host.sending import Arrays, Sender
from testbed.batches import Track
from testbed.networks.engine import Engine
from testbed.outcomes import Measured, Outcomes, Thresholds
from testbed.pipeline import Pipeline, Transmission
from testbed.timeline import Timeline, follow
from testbed.twin import Estimates, Grid


@dataclass(frozen=True)
class Evidence:
    """A finished run, with one of its tested candidates in detail.

    shown: that candidate's position. It is the chosen one, or the cheapest to pass, or else the first.
    predicted: [candidate, loss/energy/set size, low/high], the twin's bounds for each that was tested.
    """

    run: Finished
    twin: Estimates
    predicted: np.ndarray
    shown: int
    thresholds: Thresholds
    labels: np.ndarray
    outcomes: Outcomes
    measured: Measured
    timeline: Timeline | None


def gather(run: Finished, track: Track) -> Evidence:
    """Read the shown candidate's batches one at a time. It takes no data set, radio or Lava."""
    certificate, config, tested = run.certificate, run.config, run.certificate.tested
    if certificate.certified:
        shown = [verdict.thresholds for verdict in tested].index(certificate.thresholds)
    else:
        costs = [v.measured.objective(certificate.gamma) if v.passed else math.inf for v in tested]
        shown = costs.index(min(costs))
    thresholds = tested[shown].thresholds.thresholds()

    arrays = run.folder.read_arrays(TWIN)
    try:
        twin = Estimates(Grid(*map(arrays.pop, Grid._fields)), **arrays)
        predicted = np.array([twin.around(verdict.thresholds.thresholds()) for verdict in tested])
    except (LookupError, TypeError, ValueError) as error:
        raise run.damaged("it lacks this run's candidates", TWIN) from error

    sender = Sender(run.folder, config, run.plan, None, ExitStack(), track)
    pipeline = Pipeline(sender.model, config.link, Engine(sender.model))
    # `paper` has a round for each candidate, and `replay` one round with a λs for each.
    number, row = (shown, 0) if config.method == "paper" else (0, shown)

    def use(arrays: Arrays) -> Outcomes:
        if config.method == "paper":
            return stored_outcomes(arrays)
        sent = stored_transmission(arrays)
        return pipeline.replay(Transmission(sent.capture, sent.starts, sent.frames[[row]]), [thresholds])[0]

    outcomes = Outcomes.join(sender.round(number, None, use, ", for the report"))
    measured = outcomes.measure(sender.labels, thresholds.decide)
    if Averages.of(measured) != tested[shown].measured or (
        certificate.certified and Averages.of(measured) != certificate.measured
    ):
        raise run.damaged("its measurements are not those that the stored batches give")
    example = sender.example(number)
    return Evidence(
        run=run,
        twin=twin if config.link.stop_early else twin.narrowed("stop", -1),
        predicted=predicted,
        shown=shown,
        thresholds=thresholds,
        labels=sender.labels,
        outcomes=outcomes,
        measured=measured,
        timeline=None if example is None else follow(pipeline, example, row, thresholds),
    )
