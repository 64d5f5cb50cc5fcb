"""A sweep file: a bench file with a `[sweep]` table of lists, whose combinations are the points."""

import copy
import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

from host.bench_file import NAMED_TABLES, anchored, override, read_bench
from host.config import Config
from host.tables import dotted
from testbed.errors import InputError

MAX_POINTS = 10_000
TRAINING_TABLES = ("architecture", "training")
EXAMPLE = "channel.snr_db = [0, 5, 10]"


class Point(NamedTuple):
    """The swept `values` by dotted name, as the file gives them, and the whole configuration."""

    values: dict[str, Any]
    config: Config


def describe(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def read_points(file: Path) -> list[Point]:
    """Every combination, the last list changing fastest."""
    if not file.is_file():
        raise InputError(f"There is no file {file}. Give a TOML bench file with a [sweep] table.")
    bench = read_bench(file.absolute())
    axes = _axes(file, bench.pop("sweep", None))
    if (count := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise InputError(f"{file} has {count:,} points; the limit is {MAX_POINTS:,}. Shorten its lists.")
    # Every NPU gives the same spikes, and this one needs no worker started for each point.
    bench = {"npu": "native"} | bench
    points = []
    for combination in itertools.product(*axes.values()):
        values, settings = dict(zip(axes, combination, strict=True)), copy.deepcopy(bench)
        try:
            for name, value in values.items():
                _put(settings, name, value)
            points.append(Point(values, override(anchored(settings, file.parent), {}, folder=file.parent)))
        except InputError as error:
            raise InputError(f"At {describe(values)}: {error}") from error
    return points


def _axes(file: Path, table: Any) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for written, values in dotted(table) if isinstance(table, dict) else ():
        name = f"{written}.name" if written in NAMED_TABLES else written
        if not isinstance(values, list) or not values or any(isinstance(v, dict | list) for v in values):
            raise InputError(
                f"In [sweep], {written} must be a list of one or more plain values, such as {EXAMPLE}, "
                f"but it is {values!r}. A setting that stays fixed goes above [sweep]."
            )
        if name in axes:
            raise InputError(f"[sweep] lists {name} twice. Remove one list.")
        if name.split(".")[0] in TRAINING_TABLES:
            raise InputError(f"{name} only affects `testbed train`. Train the models, and sweep over model.")
        if repeated := [value for index, value in enumerate(values) if value in values[:index]]:
            raise InputError(
                f"In [sweep], {written} has {repeated[0]!r} twice. Remove one; decimals need a point. "
                "To repeat a point, sweep over seed."
            )
        axes[name] = values
    if not axes:
        raise InputError(f"{file} has nothing to sweep. Add a [sweep] table with a list such as {EXAMPLE}.")
    return axes


def _put(settings: dict[str, Any], name: str, value: Any) -> None:
    *tables, key = name.split(".")
    for table in tables:
        settings = settings.setdefault(table, {})
        if not isinstance(settings, dict):
            raise InputError(f"There is no setting {name}, because {table} is not a table.")
    settings[key] = value
