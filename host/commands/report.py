"""`testbed report`: a finished run as one HTML file, and its figures for publication."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from host.files import ensure_folder, write_whole
from host.progress import log
from host.reporting import answers, battery, candidates, frame, levels, packet, scores
from host.reporting.charts import Chart, can_draw, render, require_format, styled
from host.reporting.evidence import Evidence, gather
from host.reporting.page import render_page
from host.runs.finished import Finished
from host.runs.run import RunLike, report_name
from host.tables import write_csv
from testbed.batches import Track, untracked
from testbed.errors import InputError

# In the page's order. A function's name is that of its files, and it gives None where it does not apply.
CHARTS: tuple[Callable[[Evidence], Chart | None], ...] = (
    levels.levels,
    candidates.pareto,
    candidates.twin_against_air,
    frame.timeline,
    packet.packet,
    scores.scores,
    answers.wake_ups,
    answers.set_sizes,
    answers.coverage,
    answers.reliability,
    battery.battery,
)


@dataclass(frozen=True)
class Report:
    """The HTML file, and every figure and table that was saved."""

    file: Path
    figures: list[Path]


def report(
    run: RunLike,
    figures: str | Path | None = None,
    *,
    format: str = "pdf",
    out: str | Path | None = None,
    track: Track = untracked,
) -> Report:
    """Rebuild a run's report from its folder alone, as `out` or beside the certificate.

    `run` is a finished run's folder, or one of its certificate files. Given a folder of `figures`, each is
    also saved there in `format` (pdf, svg or png), with its numbers as CSV.
    Raises `InputError` for a run that is incomplete, damaged or of a newer format.
    """
    require_format(format)
    # Any other name could be that of a run's own file.
    if out is not None and (Path(out).suffix not in (".html", ".htm") or Path(out).is_dir()):
        raise InputError(f"--out names the report's file, so it must end in .html, but it is {out}.")
    finished = Finished.open(run)
    evidence = gather(finished, track)
    file = finished.folder.path / report_name(finished.name) if out is None else Path(out)
    ensure_folder(file.parent)
    if figures is not None:
        ensure_folder(Path(figures))
    if figures is not None and format != "svg" and not can_draw("".join(evidence.class_names)):
        log.warning("The figures' font lacks letters of the classes' names. --format svg shows them all.")
    saved: list[Path] = []
    with styled():
        charts, pictures, failed = _draw(evidence)
        write_whole(file, render_page(evidence, charts, pictures, failed))
        if figures is not None:
            for name, chart in charts.items():
                picture, table = Path(figures, f"{name}.{format}"), Path(figures, f"{name}.csv")
                write_whole(picture, pictures[name] if format == "svg" else render(chart.figure, format))
                write_csv(table, chart.header, chart.rows)
                saved += [picture, table]
    return Report(file, saved)


def _draw(evidence: Evidence) -> tuple[dict[str, Chart], dict[str, bytes], list[str]]:
    """Each chart that applies, its SVG, and the names of those that could not be drawn."""
    charts, pictures, failed = {}, {}, []
    for draw in CHARTS:
        name = draw.__name__
        try:
            if chart := draw(evidence):
                pictures[name], charts[name] = render(chart.figure, "svg"), chart
        except Exception as error:  # A user's part may store anything, and that must not cost the page.
            log.warning(f"The report leaves out its figure {name}, which could not be drawn: {error!r}.")
            failed.append(name)
    return charts, pictures, failed
