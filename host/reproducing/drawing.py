"""The three figures."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from testbed.experiments import paper
from testbed.experiments.paper import ALPHAS, CANYON, GAMMAS, GOAL, TDL, Figures
from testbed.experiments.study import Case, Repeated, Study

LOSS, ENERGY, SET_SIZE = "Expected loss", "Energy (receiver-on steps)", "Set size / C"
# Okabe and Ito's colours, with markers, so that schemes can be told apart in any print.
STYLES = {
    paper.TOP_TWO: ("#000000", "x"),
    paper.CONFORMAL: ("#999999", "P"),
    paper.LTT: ("#E69F00", "s"),
    paper.ALWAYS_ON_DT_LTT: ("#CC79A7", "D"),
    f"{paper.DT_LTT}, γ = {GAMMAS[0]:g}": ("#56B4E9", "v"),
    f"{paper.DT_LTT}, γ = {GAMMAS[1]:g}": ("#0072B2", "o"),
    f"{paper.DT_LTT}, γ = {GAMMAS[2]:g}": ("#009E73", "^"),
    f"{paper.REPLAY}, γ = {GOAL.gamma:g}": ("#D55E00", "*"),
}
USES_TWIN_AND_WAKES = (paper.DT_LTT, paper.REPLAY)
GROUP_WIDTH = 0.84


def figures(found: Figures, study: Study) -> dict[str, Figure]:
    """By file name. Each says in its title what it was measured on."""
    goal = f"α = {GOAL.alpha:g}, δ = {GOAL.delta:g}, γ = {GOAL.gamma:g}"
    boxes = f"Boxes: quartiles and range over {study.repeats:,} calibrations; the marker is the median."
    classes = study.model.shape.classes
    drawn = {
        "figure5": (_operation(found), TDL, f"One calibration by DT-LTT with a matched twin, {goal}."),
        "figure6": (
            _over_alpha(found.over_alpha, classes),
            TDL,
            f"Matched twin, δ = {GOAL.delta:g}. {boxes}",
        ),
        "figure7": (_over_paths(found.over_paths, classes), CANYON, f"{goal}. {boxes}"),
    }
    for figure, channel, title in drawn.values():
        link = f"Emulated link: {channel.name}, {channel.paths} paths, {channel.snr_db:g} dB."
        figure.suptitle(f"{title}\n{link} Data: {study.data.description}.", fontsize=10)
        for panel in figure.axes:
            panel.grid(axis="y", alpha=0.3)
    return {name: figure for name, (figure, *_) in drawn.items()}


def _operation(found: Figures) -> Figure:
    figure = Figure((10, 4.2), layout="constrained")
    twin, air = figure.subplots(1, 2)
    for label, style, on_front in (("others of the grid", "k.", False), ("Pareto front", "r.", True)):
        own = [point for point in found.grid if (point.order is not None) == on_front]
        twin.plot(
            [p.twin.objective(GOAL.gamma) for p in own],
            [p.twin.loss for p in own],
            style,
            label=f"{label} ({len(own)})",
        )
    tested = [
        (p.on_air.passed, p.chosen, (p.on_air.measured.objective(GOAL.gamma), p.on_air.measured.loss))
        for p in found.grid
        if p.on_air
    ]
    for label, style, size, places in (
        ("passed", "r.", 6, [place for passed, _, place in tested if passed]),
        ("failed, which ends the test", "kx", 7, [place for passed, _, place in tested if not passed]),
        ("chosen", "b*", 13, [place for _, chosen, place in tested if chosen]),
    ):
        if places:
            air.plot(*zip(*places, strict=True), style, markersize=size, label=f"{label} ({len(places)})")
    air.axhline(found.passing_loss, color="0.4", linestyle="--", label="ψ, the highest loss that passes")
    for panel, title in ((twin, "(a) Pre-selection in the twin"), (air, "(b) Calibration on air")):
        panel.set(title=title, xlabel="Energy + γ · set size", ylabel="Estimated loss")
        panel.legend(loc="best")
    return figure


def _over_alpha(cases: list[Repeated], classes: int) -> Figure:
    figure = Figure((11, 7.4), layout="constrained")
    (others, ours), (energy, size) = figure.subplots(2, 2)
    others.sharey(ours)
    places = [own.case.goal.alpha for own in cases]
    for panel, wakes in ((others, False), (ours, True)):
        shown = [own for own in cases if (own.case.scheme in USES_TWIN_AND_WAKES) == wakes]
        _boxes(panel, shown, [own.case.goal.alpha for own in shown], "loss")
    _shade([others, ours], ALPHAS)
    _boxes(energy, cases, places, "energy")
    _boxes(size, cases, places, "set_size", classes)
    titles = "(a) Loss of the benchmarks", "(b) Loss of DT-LTT and replay", "(c) Energy", "(d) Set size"
    for panel, title, label in zip(figure.axes, titles, (LOSS, LOSS, ENERGY, SET_SIZE), strict=True):
        panel.set(title=title, xlabel="Reliability target α", ylabel=label)
    _legend(figure, cases)
    return figure


def _over_paths(cases: list[Repeated], classes: int) -> Figure:
    figure = Figure((12, 4.3), layout="constrained")
    loss, energy, size = figure.subplots(1, 3)
    places = [own.case.twin_paths for own in cases]
    _boxes(loss, cases, places, "loss")
    _shade([loss], [GOAL.alpha] * len(set(places)))
    _boxes(energy, cases, places, "energy")
    _boxes(size, cases, places, "set_size", classes)
    titles = "(a) Loss", "(b) Energy", "(c) Set size"
    for panel, title, label in zip(figure.axes, titles, (LOSS, ENERGY, SET_SIZE), strict=True):
        panel.set(title=title, xlabel=f"Paths in the twin's {TDL.name}", ylabel=label)
    _legend(figure, cases)
    return figure


def _name(case: Case) -> str:
    return f"{case.scheme}, γ = {case.goal.gamma:g}" if case.scheme in USES_TWIN_AND_WAKES else case.scheme


def _boxes(panel: Axes, cases: list[Repeated], places: Sequence[object], measure: str, per: int = 1) -> None:
    """A group of boxes at each distinct place, a box for each scheme."""
    groups = list(dict.fromkeys(places))
    schemes: dict[str, dict[int, list[float]]] = defaultdict(dict)
    for own, place in zip(cases, places, strict=True):
        schemes[_name(own.case)][groups.index(place)] = [getattr(one, measure) / per for one in own.truth]
    width = GROUP_WIDTH / len(schemes)
    for number, (name, values) in enumerate(schemes.items()):
        colour, marker = STYLES[name]
        positions = [group + (number + 0.5) * width - GROUP_WIDTH / 2 for group in values]
        lines: dict[str, Any] = {
            f"{part}props": {"color": colour} for part in ("box", "whisker", "cap", "median")
        }
        drawn = panel.boxplot(
            list(values.values()), positions=positions, widths=0.8 * width, whis=(0, 100), **lines
        )
        # Most calibrations choose the same thresholds, and a box with no height is hard to see.
        medians = [line.get_ydata()[0] for line in drawn["medians"]]
        panel.plot(positions, medians, marker, color=colour, markersize=4)
    panel.set_xticks(range(len(groups)), map(str, groups))
    panel.set_xlim(-0.5, len(groups) - 0.5)
    for edge in range(1, len(groups)):
        panel.axvline(edge - 0.5, color="0.8", linewidth=0.6)
    panel.set_ylim(0, 1.06 * panel.dataLim.y1)


def _shade(panels: list[Axes], alphas: Sequence[float]) -> None:
    """Losses above each group's α."""
    top = 1.12 * max(*alphas, *(panel.dataLim.y1 for panel in panels))
    for panel in panels:
        panel.bar(range(len(alphas)), [top - alpha for alpha in alphas], 1, alphas, color="0.92", zorder=0)
        panel.set_ylim(-0.03 * top, top)


def _legend(figure: Figure, cases: list[Repeated]) -> None:
    names = dict.fromkeys(_name(own.case) for own in cases)
    handles = [Line2D([], [], color=STYLES[name][0], marker=STYLES[name][1], label=name) for name in names]
    handles.append(Line2D([], [], color="0.92", linewidth=8, label="loss above α"))
    figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False)
