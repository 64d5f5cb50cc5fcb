"""`testbed compare`: several finished runs in one table and one figure."""

from pathlib import Path
from typing import Any

from host.comparing.differences import differences, unfairness
from host.comparing.publishing import publish
from host.comparing.rows import Row, row_of
from host.reporting.charts import require_format
from host.runs.finished import Finished
from host.runs.records import Record
from host.runs.run import CERTIFICATE, RunLike
from testbed.batches import Track, untracked
from testbed.errors import InputError

MOST_RUNS = 100
METHOD = "Means over each run's own frames at the nominal level, with 95% confidence intervals."


class Comparison(Record):
    """`differences` has each run's value of every setting that differs. `warnings` say why comparing may be unfair."""

    rows: list[Row]
    differences: dict[str, list[Any]]
    notes: list[str]
    warnings: list[str]
    files: list[Path]


def compare(
    *runs: RunLike, out: str | Path | None = None, format: str = "pdf", track: Track = untracked
) -> Comparison:
    """Set finished runs, or their certificate files, side by side. It needs no data set and no radio.

    Given a folder `out`, it writes the table there as CSV and LaTeX, and the figure in `format` (pdf, svg or png).
    """
    require_format(format)
    if not 2 <= len(runs) <= MOST_RUNS:
        raise InputError(f"Give from 2 to {MOST_RUNS} runs to compare, and not {len(runs)}.")
    finished = [Finished.open(run) for run in runs]
    rows = [row_of(name, run, track) for name, run in zip(_names(finished), finished, strict=True)]
    differing = differences(finished)
    notes, warnings = [METHOD, *_equipment(rows)], unfairness(finished, differing)
    files = [] if out is None else publish(Path(out), rows, notes + warnings, format)
    return Comparison(rows=rows, differences=differing, notes=notes, warnings=warnings, files=files)


def _names(runs: list[Finished]) -> list[str]:
    """The shortest ends of their paths that tell them apart."""
    paths = [(run.folder.path.absolute() / (run.name * (run.name != CERTIFICATE))).parts for run in runs]
    lengths = range(1, max(map(len, paths)) + 1)
    length = next(n for n in lengths if len({own[-n:] for own in paths}) == len(set(paths)))
    return [str(Path(*own[-length:])) for own in paths]


def _equipment(rows: list[Row]) -> list[str]:
    kinds = dict.fromkeys(row.equipment for row in rows)
    if len(kinds) == 1:
        return list(kinds)
    return [f"{', '.join(row.run for row in rows if row.equipment == kind)}: {kind}" for kind in kinds]
