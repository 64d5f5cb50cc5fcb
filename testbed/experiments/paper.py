"""What the paper's figures 5, 6 and 7 compare."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from testbed.calibration.goals import SINGLE, list_promises
from testbed.calibration.procedures import Goal, InSequence, Replay, Verdict
from testbed.calibration.promises import Promise
from testbed.candidates import paper_candidates, replay_candidates
from testbed.experiments.schemes import LTT_SEQUENCE, SplitConformal
from testbed.experiments.study import Case, Repeated, Study, Target
from testbed.links import Link
from testbed.schedule import schedule
from testbed.settings import ChannelSettings, LinkSettings
from testbed.table import Means
from testbed.thresholds import Thresholds
from testbed.twin import Estimates, Twin

GOAL = Target(alpha=0.2, delta=0.05, gamma=10.0)  # Of figures 5 and 7.
ALPHAS = (0.05, 0.1, 0.15, 0.2)
GAMMAS = (5.0, 10.0, 20.0)
TWIN_PATHS = (1, 2, 4, 6, 12)
TDL, CANYON = ChannelSettings(name="tdl-a"), ChannelSettings(name="street-canyon")

TOP_TWO, CONFORMAL, LTT = "conventional top-2", "split conformal", "plain LTT"
DT_LTT, ALWAYS_ON_DT_LTT, REPLAY = "DT-LTT", "always-on DT-LTT", "replay"
MATCHED = "matched"


SHORTLIST = 8


class Candidate(NamedTuple):
    """A point of figure 5. `order` is its place on the twin's front, from 1. `on_air` is None if untested."""

    thresholds: Thresholds
    twin: Means
    order: int | None
    on_air: Verdict | None
    chosen: bool


@dataclass(frozen=True)
class Figures:
    """Figure 5's `grid` and `passing_loss`, ψ (35) in whole errors, then the cases of figures 6 and 7."""

    grid: list[Candidate]
    passing_loss: float
    over_alpha: list[Repeated]
    over_paths: list[Repeated]


def run_experiments(study: Study, replay_samples: int) -> Figures:
    """The paper's schemes use its link and all of the study's samples; `replay` uses the `ideal` link."""
    paper, ideal = (study.link(LinkSettings(name=name)) for name in ("paper", "ideal"))
    samples, estimates = len(study.on_air), _estimates(study, paper, TDL)
    matched = study.run(paper, TDL, _paper_cases(study, paper, estimates))
    goals = [GOAL._replace(alpha=alpha) for alpha in ALPHAS]
    matched += study.run(ideal, TDL, _replay_cases(study, study.twin(ideal, TDL), replay_samples, goals))

    channels: dict[int | str, ChannelSettings] = {
        paths: TDL.model_copy(update={"paths": paths}) for paths in TWIN_PATHS
    }
    ours, theirs = [], []
    for paths, channel in (channels | {MATCHED: CANYON}).items():
        front = paper_candidates(_estimates(study, paper, channel), GOAL.gamma)
        theirs.append(Case(DT_LTT, GOAL, front, _in_sequence(GOAL), samples, paths))
        (case,) = _replay_cases(study, study.twin(ideal, channel), replay_samples, [GOAL])
        ours.append(case._replace(twin_paths=paths))
    mismatched = study.run(paper, CANYON, theirs) + study.run(ideal, CANYON, ours)

    shown = next(own for own in matched if (own.case.scheme, own.case.goal) == (DT_LTT, GOAL))
    passing = _in_sequence(GOAL).goal.promises[0].pass_mark(schedule(np.zeros(samples, np.int64)), GOAL.delta)
    return Figures(_first_calibration(estimates, shown), passing, matched, mismatched)


def _in_sequence(target: Target) -> InSequence:
    """Algorithm 1, which takes the cheapest candidate that passes however large its sets."""
    return InSequence(
        Goal((Promise("loss", "", target.alpha, by_hoeffding=True),), target.delta, target.gamma)
    )


def _estimates(study: Study, link: Link, channel: ChannelSettings, always_on: bool = False) -> Estimates:
    grid = link.grid(coarse=True)
    grid = replace(grid, receiver=link.grid_of([link.always_on()]).receiver) if always_on else grid
    return study.twin(link, channel).simulate(grid, study.track).estimates


def _paper_cases(study: Study, link: Link, estimates: Estimates) -> list[Case]:
    """The benchmarks get no more rounds on air than DT-LTT has candidates."""
    samples, fronts = len(study.on_air), {gamma: paper_candidates(estimates, gamma) for gamma in GAMMAS}
    rounds, cases = len(fronts[GOAL.gamma]), []
    always_on = paper_candidates(_estimates(study, link, TDL, always_on=True), GOAL.gamma)[:rounds]
    for alpha in ALPHAS:
        goal = GOAL._replace(alpha=alpha)
        sequence, priced = _in_sequence(goal), [goal._replace(gamma=gamma) for gamma in GAMMAS]
        cases += [
            Case(TOP_TWO, goal, [link.always_on()], None, 0),
            Case(CONFORMAL, goal, [link.always_on()], SplitConformal(sequence.goal), samples),
            Case(LTT, goal, LTT_SEQUENCE[:rounds], sequence, samples),
            Case(ALWAYS_ON_DT_LTT, goal, always_on, sequence, samples),
            *(Case(DT_LTT, own, fronts[own.gamma], _in_sequence(own), samples) for own in priced),
        ]
    return cases


def _replay_cases(study: Study, twin: Twin, samples: int, targets: list[Target]) -> list[Case]:
    """With the paper's one promise, so that like is compared with like."""
    link, cases = twin.link, []
    simulation = twin.simulate(link.grid(), study.track)
    rows = schedule(study.data.labels[study.on_air[:samples]])
    for target in targets:
        promises = list_promises(
            SINGLE, target.alpha, link.model.shape, link.settings, rows, target.delta, {}
        )
        procedure = Replay(Goal(promises, target.delta, target.gamma, link.model.shape.classes))
        settings = replay_candidates(twin, simulation, procedure, rows, SHORTLIST)
        cases.append(Case(REPLAY, target, settings, procedure, samples))
    return cases


def _first_calibration(estimates: Estimates, repeated: Repeated) -> list[Candidate]:
    front, choice = repeated.case.candidates, repeated.choices[0]
    tested = dict(zip(front, choice.tested, strict=False))
    points = (
        (estimates.grid.setting(place), estimates.means(place)) for place in np.ndindex(estimates.loss.shape)
    )
    return [
        Candidate(
            own,
            means,
            front.index(own) + 1 if own in front else None,
            tested.get(own),
            own == choice.thresholds,
        )
        for own, means in points
    ]
