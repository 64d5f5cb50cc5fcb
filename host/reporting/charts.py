"""What the report's figures share: their look, and the numbers that go with each."""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from testbed.errors import InputError

# Okabe and Ito's colours. Markers differ too, for print in grey.
BLUE, ORANGE, GREEN, RED, GREY, PALE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#666666", "#d5e8f3"
FORMATS = "pdf", "svg", "png"
WIDTH = 3.9  # Inches: it can be read on a phone, and suits one column of a paper.
MAX_LABEL = 16  # Letters of a user's name for something.
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Placing titles automatically is slow.
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "lines.linewidth": 1.3,
    "lines.markersize": 5,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "testbed",
    "text.parse_math": False,  # A class may have dollar signs in its name.
}
UNDATED: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}
_drawing = threading.Lock()  # Matplotlib's settings are global.


@dataclass(frozen=True)
class Chart:
    """A figure, its caption, and a table of the numbers that it shows."""

    title: str
    caption: str
    figure: Figure
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def render(figure: Figure, kind: str) -> bytes:
    """A file of this format. The same figure always gives the same bytes."""
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `host.commands.report` says it once.
        figure.savefig(picture, format=kind, metadata=UNDATED.get(kind), dpi=200)
    return picture.getvalue()


def require_format(kind: str) -> None:
    if kind not in FORMATS:
        raise InputError(f"There is no figure format {kind!r}. Choose {', '.join(FORMATS)}.")


@contextmanager
def styled() -> Iterator[None]:
    """Matplotlib's defaults and `STYLE`, whatever the user's own settings."""
    with _drawing, mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(STYLE)
        yield


def can_draw(text: str) -> bool:
    """Whether the figures' own font has every letter. Text in an SVG stays text, so the reader's fonts serve."""
    font = font_manager.get_font(font_manager.findfont(STYLE["font.sans-serif"][0]))
    return all(font.get_char_index(ord(letter)) for letter in text)


def panels(
    height: float, rows: int = 1, columns: int = 1, left: float = 0.72, top: float = 0.4, **grid: Any
) -> tuple[Figure, list[Axes]]:
    """Margins are in inches, and fixed: Matplotlib's own layout would double the time to draw."""
    figure = Figure(figsize=(WIDTH, height))
    margins = {
        "left": left / WIDTH,
        "right": 1 - 0.15 / WIDTH,
        "bottom": 0.5 / height,
        "top": 1 - top / height,
    }
    all_axes = list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | grid).flat)
    for axes in all_axes:
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return figure, all_axes


def strips(titles: Sequence[str], height: float = 0.95, shared: bool = True) -> tuple[Figure, list[Axes]]:
    """Panels above one another, each `height` inches with its title. If `shared`, only the last has an x-axis."""
    gap = 0.3 if shared else 0.65
    total = height * len(titles) - gap + 0.75
    figure, all_axes = panels(total, len(titles), left=0.5, top=0.25, hspace=gap / (height - gap))
    for axes, title in zip(all_axes, titles, strict=True):
        axes.set_title(title, pad=4)
        axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.xaxis.labelpad = 2
        if shared and axes is not all_axes[-1]:
            axes.set_xticks([])
    return figure, all_axes


def legend(axes: Axes, columns: int = 3) -> None:
    """Above the figure, where it hides nothing. Each row takes 0.2 inches of the top margin."""
    axes.figure.legend(
        *axes.get_legend_handles_labels(), loc="upper center", ncols=columns, borderaxespad=0.2
    )


def key(axes: Axes) -> None:
    """The legend of one of `strips`, in the line of its title."""
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        tight = {"borderaxespad": 0.1, "borderpad": 0, "handlelength": 1.1, "columnspacing": 0.7}
        axes.legend(handles, labels, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(handles), **tight)


def as_label(name: str) -> str:
    """A user's name for something, short enough for a figure and without characters that SVG cannot hold."""
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    half = MAX_LABEL // 2  # Names often differ only at their ends.
    return name if len(name) <= MAX_LABEL else f"{name[:half]}…{name[1 - half :]}"


def room_for(labels: Sequence[str]) -> float:
    """Inches that the longest of these labels may take."""
    return 0.085 * max(map(len, labels))


def in_percent(axis: Any, most: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def in_integers(axis: Any, most: int = 12) -> None:
    axis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
