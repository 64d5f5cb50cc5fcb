"""Figures of one candidate over all samples: how it woke, what it answered, and how sure it was."""

import numpy as np

from host.reporting.charts import BLUE, GREY, ORANGE, RED, Chart, in_integers, in_percent, legend, panels
from host.reporting.evidence import Evidence
from testbed.calibration.diagnostics import BINS, class_coverage, temperature_scaling
from testbed.calibration.goals import percent
from testbed.table import WAKE_UPS

MAX_NAMED_CLASSES, MAX_NAME_LENGTH = 40, 16  # That an axis has room for.
WAKE_UP_WORDS = {
    "on_time": "On time",
    "false": "After a false alarm",
    "late": "Late",
    "missed": "Missed",
    "not_sent": "Never sensed",
}


def wake_ups(evidence: Evidence) -> Chart:
    table, samples = evidence.nominal, len(evidence.nominal)
    frames = np.bincount(table["wake_ups"], minlength=len(WAKE_UPS))
    figure, (axes,) = panels(1.9, left=1.5, top=0.1)
    bars = axes.barh(range(len(frames)), frames / samples, color=BLUE)
    axes.bar_label(bars, [f"{count / samples:.1%} ({count:,})" for count in frames], padding=4)
    axes.set_yticks(range(len(frames)), [WAKE_UP_WORDS[name] for name in WAKE_UPS])
    axes.set(xlim=(0, 1.25), ylim=(len(frames) - 0.4, -0.6), xlabel="Share of frames")
    in_percent(axes.xaxis)
    axes.set_xticks(np.linspace(0, 1, 6))

    caption = (
        "On time: the receiver woke and found the pilots. After a false alarm: so it did, but noise had woken it "
        "before. Late: the correlator first fired after the wake-up signal, and the pilots were not found. Missed: "
        "they were not found for any other reason. Never sensed: the sensor did not transmit."
    )
    if table["lost"].any():
        caption += f" The {table['lost'].sum():,} frames that the radio lost are among the last three."
    rows = list(zip(WAKE_UPS, frames, frames / samples, strict=True))
    return Chart("Wake-up outcomes", caption, figure, ("outcome", "frames", "share"), rows)


def set_sizes(evidence: Evidence) -> Chart:
    sets = evidence.nominal["sets"]
    frames = np.bincount(sets.sum(axis=1), minlength=sets.shape[1] + 1)
    sizes, shares = np.flatnonzero(frames), frames / len(sets)
    figure, (axes,) = panels(2.2, top=0.15)
    bars = axes.bar(sizes, shares[sizes], color=[BLUE if size else RED for size in sizes])
    if len(frames) <= 16:
        axes.bar_label(bars, [f"{count:,}" for count in frames[sizes]], padding=2)
    axes.set(xlim=(-0.6, len(frames) - 0.4), ylim=(0, 1.14 * shares.max()), ylabel="Share of frames")
    axes.set_xlabel("Classes in the answer")
    in_integers(axes.xaxis)
    in_percent(axes.yaxis)

    caption = (
        f"Answers held {sets.sum(axis=1).mean():.2f} classes on average. {frames[0]:,} of {len(sets):,} "
        f"({shares[0]:.1%}) were empty, and each of those is an error. A frame that gave no spikes has equal scores, "
        "so its answer is every class or none."
    )
    rows = list(zip(range(len(frames)), frames, shares, strict=True))
    return Chart("Set sizes", caption, figure, ("set_size", "frames", "share"), rows)


def coverage(evidence: Evidence) -> Chart:
    sets = evidence.nominal["sets"]
    own, classes = class_coverage(sets, evidence.nominal["label"]), np.arange(sets.shape[1])
    target, worst = 1 - evidence.run.certificate.alpha, np.nanargmin(own.share)
    names, independent = evidence.class_names, not evidence.clips
    named = names != list(map(str, classes))
    on_axis = named and len(names) <= MAX_NAMED_CLASSES

    figure, (axes,) = panels(3.0, bottom=0.37) if on_axis else panels(2.4)
    if independent:
        axes.vlines(classes, own.low, own.high, color=BLUE, lw=1)
    label = "measured, with 95% interval" if independent else "measured"
    axes.plot(classes, own.share, "o", color=BLUE, clip_on=False, label=label)
    axes.axhline(target, color=GREY, ls="--", lw=1, label=f"1 − α = {percent(target)}")
    axes.set(xlabel="True class", ylabel="Coverage", ylim=(max(np.nanmin([*own.low, target]) - 0.03, 0), 1))
    if on_axis:
        axes.set_xticks(classes, map(_tick, names), rotation=45, ha="right", rotation_mode="anchor")
    else:
        in_integers(axes.xaxis)
        axes.set_xlabel("True class" + ", by its row in the figure's CSV, from 0" * named)
    in_percent(axes.yaxis)
    legend(axes)

    caption = (
        "How often the answer held the true class. The line is for the average over all classes, so one class "
        f"may fall below the line. The lowest is class {names[worst]}, at {own.share[worst]:.1%} of "
        f"{own.samples[worst]:,} "
    )
    if independent:
        caption += "samples. Intervals are Clopper-Pearson's, each for its class alone."
    else:
        caption += "clips. There are no intervals, because clips of one recording are not independent."
    bounds = (own.low, own.high) if independent else ([None] * len(names),) * 2
    rows = list(zip(names, own.samples, own.share, *bounds, strict=True))
    return Chart("Coverage per class", caption, figure, ("class", "samples", "coverage", "low", "high"), rows)


def _tick(name: str) -> str:
    """A class's name, short enough for an axis and without characters that SVG cannot hold."""
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    return name if len(name) <= MAX_NAME_LENGTH else name[: MAX_NAME_LENGTH - 1] + "…"


def reliability(evidence: Evidence) -> Chart | None:
    # With each recording's clips together, the half that judges has other recordings than the half that fits.
    table = evidence.nominal.rows(np.argsort(evidence.nominal["block"], kind="stable"))
    if (scaling := temperature_scaling(table["scores"], table["label"])) is None:
        return None
    figure, all_axes = panels(3.1, columns=2, top=0.35, wspace=0.25)
    sides = ("before", 1.0, scaling.before, ORANGE), ("after", scaling.temperature, scaling.after, BLUE)
    rows: list[list[object]] = []
    for axes, (name, temperature, own, colour) in zip(all_axes, sides, strict=True):
        axes.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1)
        area = 20 + 300 * own.samples / own.samples.sum()
        axes.scatter(own.confidence, own.accuracy, area, colour, edgecolors="white", clip_on=False, zorder=3)
        axes.set(xlim=(0, 1.03), ylim=(0, 1.06), xlabel="Confidence in the leading class")
        axes.set_title(f"{name.capitalize()} scaling: T = {temperature:.2f}, ECE {own.error:.1%}")
        in_percent(axes.xaxis)
        in_percent(axes.yaxis)
        rows += [[name, temperature, own.error, *row] for row in zip(*own, strict=True)]
    all_axes[0].set_ylabel("Top-1 accuracy")

    caption = (
        f"Whether the decoder's softmax can be read as a probability. The temperature T was fitted on "
        f"{scaling.fitted_on:,} samples, and both panels show the other {scaling.before.samples.sum():,}, in {BINS} "
        "bins; a larger dot holds more of them. The expected calibration error (ECE) is their mean distance from "
        "the diagonal. Lost frames are left out. The thresholds use unscaled scores, and the promise does not "
        "depend on this figure."
    )
    header = "scaling", "temperature", "ece", "samples", "confidence", "accuracy"
    return Chart("Reliability", caption, figure, header, rows)
