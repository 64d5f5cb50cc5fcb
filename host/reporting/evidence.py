"""All that a report shows, read from a run's folder and checked against its certificate."""

import math
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from host.calibration.sending import Sender
from host.runs.finished import Finished
from host.runs.run import TWIN
from testbed.batches import Track
from testbed.pipeline import Example
from testbed.table import Means, Table
from testbed.thresholds import DECIDE, Thresholds
from testbed.timeline import Timeline
from testbed.twin import Estimates


@dataclass(frozen=True)
class Evidence:
    """A finished run, with one of its tested candidates in detail.

    predicted: for each tested candidate, a λd of the twin's grid and the twin's means there.
    shown: that candidate's position. It is the chosen one, or else the one that came closest.
    frames: its table at `thresholds`, with every row. nominal: the rows that hold a signal at the nominal level.
    clips: whether some samples share a recording.
    """

    run: Finished
    twin: Estimates
    predicted: list[tuple[float, Means]]
    shown: int
    thresholds: Thresholds
    class_names: list[str]
    frames: Table
    nominal: Table
    clips: bool
    example: Example | None
    timeline: Timeline | None


def gather(run: Finished, track: Track) -> Evidence:
    """It takes no data set, radio, Lava or part of the user's own."""
    certificate, tested = run.certificate, run.certificate.tested
    if certificate.certified:
        shown = [verdict.thresholds for verdict in tested].index(certificate.thresholds)
    else:
        shown = certificate.shown or 0
    thresholds, twin = tested[shown].thresholds, run.folder.twin()
    try:
        predicted = [_predicted(twin, verdict.thresholds, verdict.measured.loss) for verdict in tested]
    except (LookupError, ValueError) as error:
        raise run.damaged("it lacks this run's candidates", TWIN) from error

    # `paper` has a round for each candidate, and `replay` one round for all.
    paper = run.config.method == "paper"
    with ExitStack() as stack:
        sender = Sender(run.folder, run.config, run.plan, None, stack, track)
        done = sender.round(shown, [thresholds]) if paper else sender.round(0, run.plan.candidates)
    place = 0 if paper else shown
    table = done.tables[place].at(thresholds[DECIDE])
    for stored in [tested[shown].measured] + [certificate.measured] * certificate.certified:
        if not all(
            math.isclose(getattr(stored, name), table.mean(name)) for name in ("loss", "energy", "set_size")
        ):
            raise run.damaged("its measurements are not those that the stored batches give")
    if not certificate.certified and certificate.shown_decide is not None:
        thresholds, table = (
            thresholds | {DECIDE: certificate.shown_decide},
            table.at(certificate.shown_decide),
        )
    return Evidence(
        run=run,
        twin=twin,
        predicted=predicted,
        shown=shown,
        thresholds=thresholds,
        class_names=run.folder.model().shape.class_list,
        frames=table,
        nominal=table.rows(table["nominal"]),
        clips=run.plan.blocks < run.plan.samples,
        example=done.example,
        timeline=done.timelines[place] if done.example else None,
    )


def _predicted(twin: Estimates, thresholds: Thresholds, loss: float) -> tuple[float, Means]:
    """At the candidate's own λd if the twin tried it, or else where the twin's loss is nearest to `loss`.

    Scores tie, so the next λd on the grid can give very different sets.
    """
    place, decides = twin.grid.place(thresholds), twin.grid.decide
    tried = thresholds[DECIDE] in decides
    index = decides.index(thresholds[DECIDE]) if tried else int(np.abs(twin.loss[place] - loss).argmin())
    return decides[index], twin.means((*place, index))
