"""The numbers behind the figures, as rows. docs/paper.md explains the columns."""

from typing import Any

from testbed.experiments.paper import GOAL, TOP_TWO, Candidate, Figures
from testbed.experiments.study import Case, Repeated
from testbed.table import Means

Row = dict[str, Any]


def tables(found: Figures) -> dict[str, list[Row]]:
    """By file name: a row for each point of figure 5, for each calibration of 6 and 7, and for each box."""
    boxes = {6: found.over_alpha, 7: found.over_paths}
    return {
        "figure5": list(map(_candidate, found.grid)),
        **{f"figure{n}": [row for own in cases for row in _calibrations(own)] for n, cases in boxes.items()},
        "summary": [{"figure": n} | _summary(own) for n, cases in boxes.items() for own in cases],
    }


def _candidate(point: Candidate) -> Row:
    measured = point.on_air.measured if point.on_air else None
    return {
        **{name: getattr(point.thresholds, name) for name in ("sense", "wake", "decide")},
        **_named("twin_", point.twin),
        "twin_objective": point.twin.objective(GOAL.gamma),
        "order": point.order,
        **_named("on_air_", measured),
        "on_air_objective": measured and measured.objective(GOAL.gamma),
        "passed": point.on_air and point.on_air.passed,
        "chosen": point.chosen,
    }


def _calibrations(own: Repeated) -> list[Row]:
    unused = {"decide": None} if own.case.scheme == TOP_TWO else {}
    return [
        {
            **_case(own.case),
            "repeat": repeat,
            **dict(choice.thresholds) | unused,
            **_named("", truth),
            **_named("test_", test),
            "frames_on_air": choice.frames,
        }
        for repeat, (choice, truth, test) in enumerate(zip(own.choices, own.truth, own.test, strict=True))
    ]


def _summary(own: Repeated) -> Row:
    truth, test, frames = own.medians()
    return {
        **_case(own.case),
        "repeats": len(own.choices),
        "violations": own.violations,
        "secure": own.secure,
        **_named("median_", truth),
        **_named("median_test_", test),
        "median_frames_on_air": frames,
    }


def _case(case: Case) -> Row:
    return {"scheme": case.scheme, **case.goal._asdict(), "twin_paths": case.twin_paths}


def _named(prefix: str, averages: Means | None) -> Row:
    return {prefix + name: getattr(averages, name, None) for name in ("loss", "energy", "set_size")}
