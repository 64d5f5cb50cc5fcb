"""The figure of loss against the signal's level."""

import numpy as np

from host.reporting.charts import BLUE, GREY, ORANGE, Chart, in_percent, legend, panels
from host.reporting.evidence import Evidence
from host.wording import is_success
from testbed.calibration.goals import percent

MAX_TICKS = 9  # If evenly spaced.


def levels(evidence: Evidence) -> Chart | None:
    """No line joins the points, since nothing is known between the levels that were sent."""
    table, certificate, limit = evidence.frames, evidence.run.certificate, evidence.class_limit()
    losses = table.loss_by("level_db", table["signal"])
    if len(losses) < 2:
        return None
    rows = []
    for level, loss in losses.items():
        sent = table["signal"] & (table["level_db"] == level)
        by_class = table.loss_by("label", sent)
        label = max(by_class, key=by_class.__getitem__)
        costs = table.mean("set_size", sent), table.mean("energy", sent)
        rows.append(
            (level, np.count_nonzero(sent), loss, *costs, evidence.class_names[label], by_class[label])
        )
    decibels, worst = np.array(list(losses)), [row[-1] for row in rows]

    figure, (axes,) = panels(2.9, top=0.5)
    axes.plot(decibels, list(losses.values()), "o", color=BLUE, clip_on=False, zorder=3, label="all classes")
    axes.plot(decibels, worst, "^", color=ORANGE, clip_on=False, label="worst class")
    axes.axhline(certificate.alpha, color=BLUE, ls="--", lw=1, label=f"α = {percent(certificate.alpha)}")
    if limit:
        axes.axhline(limit, color=ORANGE, ls=":", label=f"its limit, {percent(limit)}")
    highest, span, margin = max(*worst, certificate.alpha, limit or 0), np.ptp(decibels), -decibels[0]
    if margin > 0:
        arrow = {"arrowstyle": "|-|, widthA=0.3, widthB=0.3", "color": GREY, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", (0, 1.12 * highest), (-margin, 1.12 * highest), arrowprops=arrow)
        words = "margin" if is_success(certificate) else "margin asked for"
        axes.text(-margin, 1.19 * highest, f"{words}: {margin:.3g} dB", color=GREY)
    axes.set(xlim=(decibels[0] - span / 8, decibels[-1] + span / 8), ylim=(0, 1.32 * highest))
    axes.set(xlabel="Signal against the nominal level, dB", ylabel="Loss")
    if np.diff(decibels).min() >= span / MAX_TICKS:
        axes.set_xticks(decibels, [f"{level:+.3g}" if level else "0" for level in decibels])
    in_percent(axes.yaxis)
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(1.32 * highest, 1)])
    legend(axes, 2)

    caption = (
        f"Every sample was sent at each of these {len(losses)} levels, and received with the same thresholds. "
        "Nothing was measured between or beyond them."
    )
    if margin > 0 and is_success(certificate):
        weakest = table["signal"] & (table["level_db"] == -margin)
        caption += (
            f" A weak signal can cost larger answers instead of loss: they held {table.mean('set_size'):.2f} classes "
            f"at the nominal level, and {table.mean('set_size', weakest):.2f} at {-margin:+.3g} dB."
        )
    if (asked := evidence.run.config.promise).distances_m:
        places = ", ".join(f"{level:+.3g} dB{where}" for level, where in asked.levels().items() if level)
        caption += f" By the stated path loss, the level is nominal at {asked.reference_m:g} m, and {places}."
    header = "level_db", "frames", "loss", "set_size", "energy", "worst_class", "worst_class_loss"
    return Chart("Loss against level", caption, figure, header, rows)
