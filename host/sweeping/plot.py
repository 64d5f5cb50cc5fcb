"""A sweep's plot: loss, energy and set size against one swept setting, with a line for each of the others."""

from collections import Counter, defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drivers.pluto.unit import EMULATED, UNVERIFIED
from host.files import write_whole
from host.reporting.charts import render, styled
from host.sweeping.grid import describe

MEASURES = {
    "loss": "Loss (miscoverage)",
    "energy": "Energy (receiver-on steps)",
    "set_size": "Classes in a set",
}
NAMES = {"alpha": "α (promised loss)", "delta": "δ", "gamma": "γ (steps for a class)"}
UNITS = {
    "db": "dB",
    "hz": "Hz",
    "us": "µs",
    "ms": "ms",
    "m": "m",
    "seconds": "s",
    "steps": "steps",
    "chips": "chips",
}
EMULATED_RADIOS = ("sim", "loopback", "virtual-pluto")
MARKERS = "os^"
MAX_LINES = 30  # Ten colours for each marker.
MAX_TICKS = 12


def plot_sweep(path: Path, axes: list[str], rows: list[dict[str, Any]]) -> None:
    """Plot the certified `rows` over the first numeric one of `axes`. A line joins the medians over seeds."""
    with styled():
        write_whole(path, render(_figure(axes, rows), path.suffix[1:]))


def _figure(axes: list[str], rows: list[dict[str, Any]]) -> Figure:
    varied = [name for name in axes if name != "seed" and len({row[name] for row in rows}) > 1]
    numeric = [name for name in varied if all(type(row[name]) in (int, float) for row in rows)]
    across = (numeric or varied or axes)[0]
    values = list(dict.fromkeys(row[across] for row in rows))
    place = {value: value if numeric else index for index, value in enumerate(values)}
    lines: dict[str, dict[float, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row["status"] == "certified":
            others = describe({name: row[name] for name in varied if name != across})
            lines[others][place[row[across]]].append(row)
    named = "" not in lines and 0 < len(lines) <= MAX_LINES
    figure = Figure((11, 3.8 + 0.12 * len(lines) * named), layout="constrained")
    for panel, (measure, label) in zip(figure.subplots(1, 3), MEASURES.items(), strict=True):
        for number, (name, line) in enumerate(lines.items()):
            colour, places = f"C{number % 10}", sorted(line)
            columns = measure, f"{measure}_low", f"{measure}_high"
            dots = [(x, *(row[column] for column in columns)) for x in places for row in line[x]]
            xs, means, lows, highs = zip(*dots, strict=True)
            panel.plot(xs, means, ".", color=colour, alpha=0.5)
            panel.vlines(xs, lows, highs, color=colour, alpha=0.5, lw=1)
            medians = [median(row[measure] for row in line[x]) for x in places]
            style = MARKERS[number // 10 % len(MARKERS)] + "-" * bool(numeric)
            panel.plot(places, medians, style, color=colour, markersize=4, label=name)
        if measure == "loss":
            _mark_alpha(panel, sorted({row["alpha"] for row in rows}), across == "alpha")
        if len(values) <= MAX_TICKS or not numeric:
            panel.set_xticks(list(place.values()), [str(value)[-20:] for value in values])
            panel.tick_params("x", labelrotation=0 if numeric else 30)
        panel.set(xlabel=axis_name(across), ylabel=label, ylim=(0, 1.05 * panel.get_ylim()[1]))
        panel.grid(alpha=0.3)
    if named:
        figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(plot_title(rows, "seed" in axes and across != "seed"), fontsize=10)
    return figure


def axis_name(setting: str) -> str:
    """A setting's name ends with its unit."""
    name, _, suffix = setting.rpartition("_")
    if suffix in UNITS:
        setting = f"{name} ({UNITS[suffix]})"
    return NAMES.get(setting, setting.replace("_", " ").replace(".", ": ").replace("snr", "SNR"))


def _mark_alpha(panel: Axes, alphas: list[float], swept: bool) -> None:
    style: dict[str, Any] = {"color": "grey", "ls": "--", "lw": 1}
    if swept:
        panel.plot(alphas, alphas, **style)
    else:
        for alpha in alphas:
            panel.axhline(alpha, **style)
    panel.set_title("Dashed: α", loc="right", fontsize=9, color="grey")


def plot_title(rows: list[dict[str, Any]], seeds: bool) -> str:
    links = dict.fromkeys(_radio(row) for row in rows if row["test_link"])
    data = " and ".join(dict.fromkeys(row["test_data"] for row in rows if row["test_data"])) or "nothing"
    mixed = len({row.get("link.name") for row in rows}) > 1
    left_out = Counter(row["status"] for row in rows if row["status"] != "certified")
    return (
        f"Evaluated on {data}. Radio: {', '.join(links) or 'none'}."
        + "\nBars are 95% confidence intervals."
        + " Medians over seeds, with a dot for each." * seeds
        + "\nA step's time on air depends on the link, so their energies may be in different units." * mixed
        + "".join(f"\nNot shown: {count} of {len(rows)} points, {why}." for why, count in left_out.items())
    )


def _radio(row: dict[str, Any]) -> str:
    """The `pluto` radio, too, can reach an emulator, or carry emulated fading."""
    radio, link = row["radio"], row["test_link"]
    if radio in EMULATED_RADIOS or EMULATED in link:
        return f"{radio} (emulated)"
    if radio != "pluto" or UNVERIFIED in link:
        return f"{radio} (may be emulated)"
    return radio if link.startswith("No fading") else f"{radio} (emulated fading)"
