"""Figures of one candidate over all samples: how it woke, what it answered, and how sure it was."""

import numpy as np

from host.reporting.charts import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    RED,
    Chart,
    as_label,
    in_integers,
    in_percent,
    legend,
    panels,
    room_for,
)
from host.reporting.evidence import Evidence
from testbed.calibration.diagnostics import BINS, class_coverage, temperature_scaling
from testbed.calibration.goals import percent
from testbed.table import WAKE_UPS

MAX_NAMED_CLASSES, MAX_COUNTED_BARS, MAX_BARS = 20, 11, 60  # That an axis has room for.
WAKE_UP_LABELS = {
    "on_time": "On time",
    "false": "After a\nfalse alarm",
    "late": "Late",
    "missed": "Missed",
    "not_sent": "Never sensed",
}


def wake_ups(evidence: Evidence) -> Chart:
    table, samples = evidence.nominal, len(evidence.nominal)
    frames = np.bincount(table["wake_ups"], minlength=len(WAKE_UPS))
    figure, (axes,) = panels(2.1, left=1.0, top=0.05)
    bars = axes.barh(range(len(frames)), frames / samples, color=BLUE)
    axes.bar_label(bars, [f"{count / samples:.1%} ({count:,})" for count in frames], padding=4)
    axes.set_yticks(range(len(frames)), [WAKE_UP_LABELS[name] for name in WAKE_UPS])
    axes.set(xlim=(0, 1.55), ylim=(len(frames) - 0.4, -0.6), xlabel="Share of frames")
    in_percent(axes.xaxis)
    axes.set_xticks([0, 0.5, 1])
    axes.spines["bottom"].set_bounds(0, 1)

    caption = (
        "On time: the receiver woke and found the pilots. After a false alarm: so it did, but noise had woken it "
        "before. Late: the wake-up receiver first fired after the wake-up signal, and the pilots were not found. "
        "Missed: they were not found for any other reason. Never sensed: the sensor did not transmit."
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
    colours, largest = [BLUE if size else RED for size in sizes], max(sizes[-1], min(sets.shape[1], 4))
    if largest > MAX_BARS:  # They would be too thin to see.
        axes.vlines(sizes, 0, shares[sizes], colours, lw=2)
    else:
        bars = axes.bar(sizes, shares[sizes], color=colours)
        if largest < MAX_COUNTED_BARS:
            axes.bar_label(bars, [f"{count:,}" for count in frames[sizes]], padding=2, fontsize=8.5)
    room = max(0.6, largest / 50)
    axes.set(xlim=(-room, largest + room), ylim=(0, 1.14 * shares.max()), ylabel="Share of frames")
    axes.set_xlabel(f"Classes in the answer, of {sets.shape[1]:,}")
    in_integers(axes.xaxis, 12 if largest < MAX_COUNTED_BARS else 6)
    in_percent(axes.yaxis)

    caption = (
        f"Answers held {sets.sum(axis=1).mean():.2f} classes on average. {frames[0]:,} of {len(sets):,} "
        f"({shares[0]:.1%}) were empty, and each of those is an error. {frames[-1]:,} named every class."
    )
    rows = list(zip(range(len(frames)), frames, shares, strict=True))
    return Chart("Set sizes", caption, figure, ("set_size", "frames", "share"), rows)


def coverage(evidence: Evidence) -> Chart:
    sets = evidence.nominal["sets"]
    own, classes = class_coverage(sets, evidence.nominal["label"]), np.arange(sets.shape[1])
    target, worst = 1 - evidence.run.certificate.alpha, np.nanargmin(own.share)
    names, independent = evidence.class_names, evidence.units() == "samples"
    named = names != list(map(str, classes))
    on_axis = named and len(names) <= MAX_NAMED_CLASSES

    ticks, limit, few = list(map(as_label, names)), evidence.class_limit(), len(names) <= MAX_BARS
    below = 0.2 + room_for(ticks) if on_axis else 0.5
    figure, (axes,) = panels(2.1 + below, top=0.5, bottom=below / (2.1 + below))
    if independent:
        axes.vlines(classes, own.low, own.high, color=BLUE if few else PALE, lw=1)
    label = "measured, 95% interval" if independent else "measured"
    axes.plot(classes, own.share, "o", color=BLUE, ms=5 if few else 2, clip_on=False, label=label)
    axes.axhline(target, color=GREY, ls="--", lw=1, label=f"1 − α = {percent(target)}")
    if limit:
        axes.axhline(1 - limit, color=ORANGE, ls=":", label=f"each class: {percent(1 - limit)}")
    lowest = np.nanmin([*own.low, target, 1 - (limit or 0)])
    axes.set(ylabel="Coverage", ylim=(max(lowest - 0.03, 0), 1))
    axes.margins(x=max(0.5 / len(names), 0.02))
    if on_axis:
        axes.set_xticks(classes, ticks, rotation=90)
    else:
        in_integers(axes.xaxis, 10 if len(names) <= 10 else 6)
        axes.set_xlabel("True class" + ", by its row in the CSV, from 0" * named)
    in_percent(axes.yaxis)
    legend(axes, 2)

    caption = (
        "How often the answer held the true class, at the nominal level. α limits the average over all classes, "
        f"so one class may fall below its line. The lowest is class {names[worst]}, at {own.share[worst]:.1%} of "
        f"{own.samples[worst]:,} "
    )
    if independent:
        caption += "samples. Intervals are Clopper-Pearson's, each for its class alone."
    else:
        caption += f"samples. There are no intervals, because only whole {evidence.units()} are independent."
    bounds = (own.low, own.high) if independent else ([None] * len(names),) * 2
    rows = list(zip(names, own.samples, own.share, *bounds, strict=True))
    return Chart("Coverage per class", caption, figure, ("class", "samples", "coverage", "low", "high"), rows)


def reliability(evidence: Evidence) -> Chart | None:
    if evidence.has_own("score"):  # Only a log-loss stands for a probability.
        return None
    # With each recording's clips together, the half that judges has other recordings than the half that fits.
    table = evidence.nominal.rows(np.argsort(evidence.nominal["block"], kind="stable"))
    if (scaling := temperature_scaling(table["scores"], table["label"])) is None:
        return None
    figure, (axes,) = panels(3.0, left=0.7, top=0.5)
    axes.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1)
    sides = (
        ("before", 1.0, scaling.before, ORANGE, "s"),
        ("after", scaling.temperature, scaling.after, BLUE, "o"),
    )
    rows: list[list[object]] = []
    for name, temperature, own, colour, marker in sides:
        area = 20 + 150 * own.samples / own.samples.sum()
        axes.scatter(
            own.confidence, own.accuracy, area, colour, marker=marker, edgecolors="white", clip_on=False
        )
        label = f"{name} scaling: T = {temperature:.2f}, ECE {own.error:.1%}"
        axes.plot([], [], marker, color=colour, label=label)
        rows += [[name, temperature, own.error, *row] for row in zip(*own, strict=True)]
    axes.set(
        xlim=(0, 1.04), ylim=(0, 1.06), xlabel="Confidence in the leading class", ylabel="Top-1 accuracy"
    )
    in_percent(axes.xaxis)
    in_percent(axes.yaxis)
    legend(axes, 1)

    caption = (
        f"Whether the decoder's softmax can be read as a probability. The temperature T was fitted on "
        f"{scaling.fitted_on:,} samples, and the dots show the other {scaling.before.samples.sum():,}, in {BINS} "
        "bins; a larger dot holds more of them. The expected calibration error (ECE) is their mean distance from "
        "the diagonal. Frames with no scores are left out. The thresholds use unscaled scores, and no test "
        "depends on this figure."
    )
    header = "scaling", "temperature", "ece", "samples", "confidence", "accuracy"
    return Chart("Reliability", caption, figure, header, rows)
