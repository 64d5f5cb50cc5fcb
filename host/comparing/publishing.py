"""A comparison for a paper: its figure, and its table as CSV and LaTeX."""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from host.comparing.rows import HEADER, MEASURES, Estimate, Row
from host.files import ensure_folder, write_whole
from host.reporting.charts import BLUE, RED, as_label, in_percent, render, styled
from host.tables import write_csv

NAME = "compare"
PLAIN = "run", "link", "method", "alpha", "frames_on_air", "equipment"
LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "α": r"$\alpha$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "\n": " "}
)


def publish(folder: Path, rows: list[Row], notes: list[str], kind: str) -> list[Path]:
    """`notes` go under the LaTeX table and the figure, so that they travel with the numbers."""
    table, latex, picture = (folder / f"{NAME}.{suffix}" for suffix in ("csv", "tex", kind))
    ensure_folder(folder)
    numbers = [(name, part) for name in MEASURES for part in Estimate.model_fields]
    header = [*PLAIN, *(f"{name}_{part}".removesuffix("_mean") for name, part in numbers)]
    cells = [
        [getattr(row, name) for name in PLAIN]
        + [getattr(row.measured.get(name), part, None) for name, part in numbers]
        for row in rows
    ]
    write_csv(table, header, cells)
    write_whole(latex, _latex(rows, notes).encode(errors="backslashreplace"))
    with styled():
        write_whole(picture, render(_figure(rows, notes), kind))
    return [table, latex, picture]


def _latex(rows: list[Row], notes: list[str]) -> str:
    lines = HEADER, *(row.cells() for row in rows)
    header, *body = (" & ".join(cell.translate(LATEX) for cell in cells) + r" \\" for cells in lines)
    table = [r"\begin{tabular}{llrrlll}", r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join([*table, "", r"{\footnotesize " + " ".join(notes).translate(LATEX) + r"\par}", ""])


def _figure(rows: list[Row], notes: list[str]) -> Figure:
    lines = textwrap.wrap(" ".join(notes), 135)
    figure = Figure((7.2, 0.9 + 0.28 * len(rows) + 0.13 * len(lines)), layout="constrained")
    all_axes = figure.subplots(1, len(MEASURES), sharey=True)
    for axes, (name, label) in zip(all_axes, MEASURES.items(), strict=True):
        for place, row in enumerate(rows):
            if own := row.measured.get(name):
                axes.plot([own.low, own.high], [place, place], color=BLUE)
                axes.plot(own.mean, place, "o", color=BLUE, markersize=4)
        axes.set_xlabel(label)
        axes.grid(axis="x", alpha=0.3)
    loss = all_axes[0]
    loss.plot([row.alpha for row in rows], range(len(rows)), "|", color=RED, markersize=16, label="α")
    loss.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, borderpad=0.3, markerscale=0.5)
    in_percent(loss.xaxis, 4)
    loss.set_yticks(
        range(len(rows)), [as_label(row.run) + " (not certified)" * (not row.measured) for row in rows]
    )
    loss.set_ylim(len(rows) - 0.5, -0.5)
    for axes in all_axes:
        axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=7)
    return figure
