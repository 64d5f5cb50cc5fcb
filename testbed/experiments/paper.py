"""What the paper's figures 5, 6 and 7 compare."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from testbed.calibration.bounds import allowed_errors, hoeffding
from testbed.candidates import PAPER_GRID, fine_grid, paper_candidates, replay_level, replay_settings
from testbed.experiments.schemes import (
    ALWAYS_ON_GRID,
    LTT_SEQUENCE,
    Goal,
    by_replay,
    in_sequence,
    split_conformal,
)
from testbed.experiments.study import Case, Repeated, Study
from testbed.outcomes import ALWAYS_ON, Means, Thresholds
from testbed.settings import ChannelSettings, LinkSettings
from testbed.twin import Estimates, Twin

GOAL = Goal(alpha=0.2, delta=0.05, gamma=10.0)  # Of figures 5 and 7.
ALPHAS = (0.05, 0.1, 0.15, 0.2)
GAMMAS = (5.0, 10.0, 20.0)
TWIN_PATHS = (1, 2, 4, 6, 12)
TDL, CANYON = ChannelSettings(name="tdl-a"), ChannelSettings(name="street-canyon")

TOP_TWO, CONFORMAL, LTT = "conventional top-2", "split conformal", "plain LTT"
DT_LTT, ALWAYS_ON_DT_LTT, REPLAY = "DT-LTT", "always-on DT-LTT", "replay"
MATCHED = "matched"


class Replay(NamedTuple):
    """The receiver of `--method replay`, its samples on air, and how many settings it tests."""

    link: LinkSettings
    samples: int
    shortlist: int


class Candidate(NamedTuple):
    """A point of figure 5. `order` is its place on the twin's front, from 1. `on_air` is None if untested."""

    thresholds: Thresholds
    twin: Means
    twin_objective: float
    order: int | None
    on_air: Means | None
    on_air_objective: float | None
    passed: bool | None
    chosen: bool


@dataclass(frozen=True)
class Figures:
    """Figure 5's `grid` and `passing_loss`, ψ (35) in whole errors, then the cases of figures 6 and 7."""

    grid: list[Candidate]
    passing_loss: float
    over_alpha: list[Repeated]
    over_paths: list[Repeated]


def run_experiments(study: Study, replay: Replay) -> Figures:
    """The paper's schemes use its receiver and all of the study's samples; `replay` uses its own."""
    link, samples = LinkSettings(), len(study.on_air)
    estimates = study.twin(link, TDL).estimate(PAPER_GRID, study.track)
    matched = study.run(link, TDL, _paper_cases(study, estimates))
    goals = [GOAL._replace(alpha=alpha) for alpha in ALPHAS]
    matched += study.run(replay.link, TDL, _replay_cases(study, replay, study.twin(replay.link, TDL), goals))

    channels: dict[int | str, ChannelSettings] = {
        paths: TDL.model_copy(update={"paths": paths}) for paths in TWIN_PATHS
    }
    ours, theirs = [], []
    for paths, channel in (channels | {MATCHED: CANYON}).items():
        front = paper_candidates(study.twin(link, channel).estimate(PAPER_GRID, study.track), GOAL.gamma)
        theirs.append(Case(DT_LTT, GOAL, front, in_sequence, samples, paths))
        (case,) = _replay_cases(study, replay, study.twin(replay.link, channel), [GOAL])
        ours.append(case._replace(twin_paths=paths))
    mismatched = study.run(link, CANYON, theirs) + study.run(replay.link, CANYON, ours)

    shown = next(own for own in matched if (own.case.scheme, own.case.goal) == (DT_LTT, GOAL))
    allowed = allowed_errors(hoeffding, samples, GOAL.alpha, GOAL.delta)
    return Figures(_first_calibration(estimates, shown, allowed), allowed / samples, matched, mismatched)


def _paper_cases(study: Study, estimates: Estimates) -> list[Case]:
    """The benchmarks get no more rounds on air than DT-LTT has candidates."""
    samples, fronts = len(study.on_air), {gamma: paper_candidates(estimates, gamma) for gamma in GAMMAS}
    rounds = len(fronts[GOAL.gamma])
    always_on = study.twin(LinkSettings(), TDL).estimate(ALWAYS_ON_GRID, study.track)
    cases = []
    for alpha in ALPHAS:
        goal = GOAL._replace(alpha=alpha)
        cases += [
            Case(TOP_TWO, goal, [ALWAYS_ON], None, 0),
            Case(CONFORMAL, goal, [ALWAYS_ON], split_conformal, samples),
            Case(LTT, goal, LTT_SEQUENCE[:rounds], in_sequence, samples),
            Case(
                ALWAYS_ON_DT_LTT, goal, paper_candidates(always_on, goal.gamma)[:rounds], in_sequence, samples
            ),
            *(
                Case(DT_LTT, goal._replace(gamma=gamma), fronts[gamma], in_sequence, samples)
                for gamma in GAMMAS
            ),
        ]
    return cases


def _replay_cases(study: Study, replay: Replay, twin: Twin, goals: list[Goal]) -> list[Case]:
    estimates, cases = twin.estimate(fine_grid(study.model.shape.classes), study.track), []
    for goal in goals:
        level = replay_level(replay.samples, goal.alpha, goal.delta, replay.shortlist)
        settings = replay_settings(twin, estimates, goal.gamma, level, replay.shortlist)
        cases.append(Case(REPLAY, goal, settings, by_replay, replay.samples))
    return cases


def _first_calibration(estimates: Estimates, repeated: Repeated, allowed: int) -> list[Candidate]:
    front, choice = repeated.case.candidates, repeated.choices[0]
    tested = dict(zip(front, choice.tested, strict=False))
    tables = np.broadcast_arrays(
        estimates.loss, estimates.energy, estimates.set_size, estimates.objective(GOAL.gamma)
    )
    grid = []
    for index, (loss, energy, set_size, objective) in enumerate(np.reshape(tables, (4, -1)).T.tolist()):
        thresholds = estimates.thresholds(index)
        measured = tested.get(thresholds)
        grid.append(
            Candidate(
                thresholds,
                Means(loss, energy, set_size),
                objective,
                order=front.index(thresholds) + 1 if thresholds in front else None,
                on_air=Means.of(measured) if measured else None,
                on_air_objective=measured.objective(GOAL.gamma) if measured else None,
                passed=measured.errors <= allowed if measured else None,
                chosen=thresholds == choice.thresholds,
            )
        )
    return grid
