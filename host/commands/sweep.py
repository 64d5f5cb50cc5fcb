"""`testbed sweep`: check every point, run those that are not stored yet, and write the table and the plot."""

import shutil
import uuid
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator
from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from host.bench.loaders import Loaders
from host.config import Config
from host.files import ensure_folder
from host.progress import log
from host.reporting.charts import FORMATS, require_format
from host.runs.folder import RecordFolder, holds_files, make_folder
from host.sweeping.cluster import ClusterWorkers
from host.sweeping.grid import Point, describe, read_points
from host.sweeping.local import LocalWorkers
from host.sweeping.plot import plot_sweep
from host.sweeping.points import PointResult, check_point, run_in, run_on_worker
from host.sweeping.scheduling import run_groups
from host.sweeping.sharing import PURE_RADIOS, cached_loaders, twin_of
from host.sweeping.table import tidy_row
from host.tables import write_csv
from testbed.batches import Track, untracked
from testbed.errors import BenchError, InputError
from testbed.kernels import usable_cores

POINTS, RUNS, SCRATCH, TABLE, PLOT = "points", "runs", ".scratch", "results.csv", "results.{}"
DIED = "Its worker died twice. It may have run out of memory: use fewer --workers."


@dataclass(frozen=True)
class Sweep:
    """A sweep's files, and the `rows` of its table. `reused` points came from an earlier command."""

    table: Path
    plot: Path
    rows: list[dict[str, Any]]
    reused: int


def sweep(
    file: str | Path,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    format: str = "png",
    track: Track = untracked,
) -> Sweep:
    """Calibrate and evaluate every point of a sweep file, into `out` or `runs/sweep-NAME`.

    Points that `out` already holds are not run again, unless they failed. The others run on `workers`
    local cores, by default all, or on the Dask cluster at `scheduler`. Local workers import the calling
    script, so call this under `if __name__ == "__main__":`. The plot's `format` is png, pdf or svg.
    A failed point is a row whose `status` is "failed". Raises `InputError`, before anything runs, if any
    point is invalid, and `BenchError` if the cluster or the disk fails.
    """
    require_format(format)
    if workers is not None and (scheduler is not None or workers < 1):
        raise InputError("--workers counts local cores. Give 1 or more, or leave it out with --scheduler.")
    points, loaders = read_points(Path(file)), cached_loaders()
    keys = [_checked(point, loaders) for point in track(points, len(points), "Checking the points")]
    folder = RecordFolder(make_folder(Path("runs", f"sweep-{Path(file).stem}") if out is None else out))
    if not folder.has(POINTS) and holds_files(folder.path):
        raise InputError(f"{folder.path} is not empty, and is not a sweep's folder. Choose another --out.")
    with folder.locked():
        ensure_folder(folder.path / POINTS)
        # They may be of another grid, and must not pass for this one's if it is interrupted.
        for name in (TABLE, *map(PLOT.format, FORMATS)):
            (folder.path / name).unlink(missing_ok=True)
        outcomes = _stored(folder, keys)
        reused = sum(key in outcomes for key in keys)
        due = {key: point.config for key, point in zip(keys, points, strict=True) if key not in outcomes}
        log.info(f"The sweep is stored in {folder.path}. {reused:,} of its {len(points):,} points are done.")
        with closing(_run(due, folder.path, loaders, workers, scheduler)) as finished:
            for key, outcome in track(finished, len(due), "Points"):
                folder.write(f"{POINTS}/{key}.json", outcome)
                outcomes[key] = outcome
                if outcome.error:
                    log.warning(f"Failed at {describe(points[keys.index(key)].values)}: {outcome.error}")
        rows = [tidy_row(point, key, outcomes[key]) for key, point in zip(keys, points, strict=True)]
        blank = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
        rows = [blank | row for row in rows]  # Points differ in their thresholds, and a failed one has none.
        write_csv(folder.path / TABLE, list(blank), (row.values() for row in rows))
        plot = folder.path / PLOT.format(format)
        plot_sweep(plot, list(points[0].values), rows)
    return Sweep(folder.path / TABLE, plot, rows, reused)


def _checked(point: Point, loaders: Loaders) -> str:
    try:
        return check_point(point.config, loaders)
    except InputError as error:
        raise InputError(f"At {describe(point.values)}: {error}") from error


def _stored(folder: RecordFolder, keys: list[str]) -> dict[str, PointResult]:
    """The points that have a result. One whose file is missing or damaged is run again."""
    found = {}
    for key in keys:
        with suppress(InputError):
            found[key] = folder.read(f"{POINTS}/{key}.json", PointResult)
    return {key: outcome for key, outcome in found.items() if outcome.error is None}


def _run(
    due: dict[str, Config], folder: Path, loaders: Loaders, workers: int | None, scheduler: str | None
) -> Generator[tuple[str, PointResult], None, None]:
    pure = {
        key: config for key, config in due.items() if config.radio in PURE_RADIOS and not config.nodes.npu
    }
    scratch = (folder / SCRATCH).absolute()
    shutil.rmtree(scratch, ignore_errors=True)  # A sweep that was killed leaves one run for each worker.
    if pure:
        ensure_folder(scratch)
        try:
            yield from _on_workers(pure, scratch, workers, scheduler)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    # A radio serves one point at a time. What it measured cannot be computed again, so its runs are kept.
    for key, config in due.items():
        if key not in pure:
            yield key, run_in(folder / RUNS / key, config, loaders)


def _on_workers(
    due: dict[str, Config], scratch: Path, workers: int | None, scheduler: str | None
) -> Iterator[tuple[str, PointResult]]:
    sweep_id, cores = uuid.uuid4().hex, usable_cores()[:workers]
    groups: dict[Hashable, list[tuple[str, str, Config]]] = defaultdict(list)
    for key, config in due.items():
        groups[twin_of(config)].append((sweep_id, key, config))
    pool: LocalWorkers | ClusterWorkers = (
        LocalWorkers(cores, min(len(cores), len(due)), scratch)
        if scheduler is None
        else ClusterWorkers(scheduler)
    )
    with closing(pool):
        for (_, key, config), call in run_groups(run_on_worker, groups.values(), pool):
            try:
                outcome = call.result()
            except BrokenProcessPool:
                outcome = PointResult.failed(config, BenchError(DIED))
            except CancelledError:
                outcome = PointResult.failed(config, BenchError("The cluster's scheduler dropped it."))
            except Exception as error:
                outcome = PointResult.failed(config, error)
            yield key, outcome
