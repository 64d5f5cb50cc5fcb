"""The columns of a sweep's table. docs/sweeps.md explains them."""

import functools
from typing import Any

from host.sweeping.grid import Point
from host.sweeping.points import PointResult

# Where each column is found in a `PointResult`.
COLUMNS = {
    **{name: f"config.{name}" for name in ("method", "alpha", "delta", "gamma", "seed", "radio")},
    "status": "status",
    "untested_promises": "untested",
    **{name: f"evaluation.{name}" for name in ("loss", "energy", "set_size", "accuracy")},
    "joules": "evaluation.joules.certified",
    "test_samples": "evaluation.samples",
    "test_frames_lost": "evaluation.frames_lost",
    **{name: f"evaluation.{name}" for name in ("empty", "worst_class_loss")},
    "intervals": "evaluation.intervals",
    "thresholds": "certificate.thresholds",
    **{f"calibration_{name}": f"certificate.measured.{name}" for name in ("loss", "energy", "set_size")},
    "calibration_samples": "certificate.samples",
    "frames_on_air": "certificate.frames_on_air",
    "test_data": "evaluation.data",
    "test_link": "evaluation.link",
    "error": "error",
}


def tidy_row(point: Point, key: str, outcome: PointResult) -> dict[str, Any]:
    """The swept values, then `COLUMNS` with None for what the point lacks, then its thresholds and key."""
    found: dict[str, Any] = {
        name: functools.reduce(
            lambda record, field: record and getattr(record, field), place.split("."), outcome
        )
        for name, place in COLUMNS.items()
    }
    thresholds, intervals = found.pop("thresholds") or {}, found.pop("intervals") or {}
    for name in ("loss", "energy", "set_size"):
        found[f"{name}_low"], found[f"{name}_high"] = intervals.get(name, (None, None))
    return point.values | found | {name: getattr(thresholds, name) for name in thresholds} | {"point": key}
