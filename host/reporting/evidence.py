"""All that a report shows, read from a run's folder and checked against its certificate."""

import bisect
import math
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, datetime, timezone

import numpy as np

from host.calibration.sending import Sender
from host.reporting.intervals import twin_intervals
from host.runs.finished import Finished
from host.runs.rounds import Rounds
from host.runs.run import TWIN
from testbed.batches import Track
from testbed.calibration.procedures import Verdict
from testbed.pipeline import Example
from testbed.table import Means, Table
from testbed.thresholds import DECIDE, Thresholds
from testbed.timeline import Timeline
from testbed.twin import Estimates


@dataclass(frozen=True)
class Evidence:
    """A finished run, with one of its tested candidates in detail.

    predicted: for each tested candidate, a λd of the twin's grid and the twin's means there.
    intervals: as `twin_intervals` gives them.
    shown: that candidate's position. It is the chosen one, or else the closest (in format 1, the first).
    frames: its table at `thresholds`, with every row. nominal: the rows that hold a signal at the nominal level.
    clips: whether some samples share a recording. date: of the last frame, in UTC.
    """

    run: Finished
    twin: Estimates
    predicted: list[tuple[float, Means]]
    intervals: np.ndarray | None
    shown: int
    thresholds: Thresholds
    class_names: list[str]
    frames: Table
    nominal: Table
    clips: bool
    date: date
    example: Example | None
    timeline: Timeline | None

    def has_own(self, role: str) -> bool:
        """Whether that part was the user's, so that nothing is known of how it works."""
        return role in self.run.config.parts

    def units(self) -> str:
        """What is independent among the nominal frames, bursts apart."""
        people = self.run.plan.people
        return "people" if people and people.are_blocks else "recordings" if self.clips else "samples"

    def class_limit(self) -> float | None:
        """The limit on each class's loss, if one was tested."""
        promises = self.run.certificate.promises
        return next(
            (own.limit for own in promises if own.name == "each_class" and not own.samples_needed), None
        )


def gather(run: Finished, track: Track) -> Evidence:
    """It takes no data set, radio, Lava or part of the user's own."""
    certificate, tested = run.certificate, run.certificate.tested
    if certificate.certified:
        shown = [verdict.thresholds for verdict in tested].index(certificate.thresholds)
    else:
        shown = certificate.shown or 0
    thresholds, twin = tested[shown].thresholds, run.folder.twin()

    # `paper` has a round for each candidate, and `replay` one round for all.
    paper = run.config.method == "paper"
    with ExitStack() as stack:
        sender = Sender(run.folder, run.config, run.plan, None, stack, track)
        done = sender.round(shown, [thresholds]) if paper else sender.round(0, run.plan.candidates)
    place = 0 if paper else shown
    try:
        predicted = [
            _predicted(twin, verdict, None if paper else done.tables[n]) for n, verdict in enumerate(tested)
        ]
        intervals = twin_intervals(run, twin.grid.decide, done.tables)
    except (LookupError, ValueError) as error:
        raise run.damaged("it lacks this run's candidates", TWIN) from error
    table = done.tables[place].at(thresholds[DECIDE])
    for stored in [tested[shown].measured] + [certificate.measured] * certificate.certified:
        if not all(
            math.isclose(getattr(stored, name), table.mean(name)) for name in ("loss", "energy", "set_size")
        ):
            raise run.damaged("its measurements are not those that the stored batches give")
    if not certificate.certified and certificate.shown_decide is not None:
        thresholds = thresholds | {DECIDE: certificate.shown_decide}
        table = table.at(certificate.shown_decide)
    return Evidence(
        run=run,
        twin=twin,
        predicted=predicted,
        intervals=intervals,
        shown=shown,
        thresholds=thresholds,
        class_names=run.folder.model().shape.class_list,
        frames=table,
        nominal=table.rows(table["nominal"]),
        clips=run.plan.blocks < run.plan.samples,
        date=certificate.date or _last_day(sender.rounds, len(tested) - 1 if paper else 0),
        example=done.example,
        timeline=done.timelines[place] if done.example else None,
    )


def _last_day(rounds: Rounds, number: int) -> date:
    ended = rounds.read_batch(number, rounds.batches - 1)["span"][1]
    return datetime.fromtimestamp(ended, timezone.utc).date()


def _predicted(twin: Estimates, verdict: Verdict, table: Table | None) -> tuple[float, Means]:
    """At the candidate's own λd, or else at whichever neighbour on the twin's grid changes its `table` least.

    Scores tie, so one of the two can give very different sets. The twin's own results have no say in the choice.
    """
    decide, decides = verdict.thresholds[DECIDE], twin.grid.decide
    if table is None or decide in decides:
        index = decides.index(decide)
    else:
        above, size = bisect.bisect(decides, decide), verdict.measured.set_size
        neighbours = max(above - 1, 0), min(above, len(decides) - 1)
        index = min(neighbours, key=lambda n: abs(table.at(decides[n]).mean("set_size") - size))
    return decides[index], twin.means((*twin.grid.place(verdict.thresholds), index))
