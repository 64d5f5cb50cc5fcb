"""The figure of how one frame's scores became its answer."""

import math

import numpy as np
from matplotlib.ticker import MaxNLocator

from host.reporting.charts import BLUE, GREEN, GREY, RED, Chart, as_label, legend, panels, room_for
from host.reporting.evidence import Evidence
from host.wording import show_threshold
from testbed.thresholds import DECIDE

MAX_CLASSES = 12


def scores(evidence: Evidence) -> Chart | None:
    if evidence.example is None:
        return None
    table, row, names = evidence.frames, evidence.example.row, evidence.class_names
    own, label, answered = table["scores"][row], table["label"][row], table["sets"][row]
    if not np.isfinite(own).any():
        return None
    lowest = np.argsort(own, kind="stable")[:MAX_CLASSES]
    drawn = lowest if label in lowest else np.append(lowest[:-1], label)
    ticks, places = [as_label(names[one]) for one in drawn], np.arange(len(drawn))

    figure, (axes,) = panels(1.2 + 0.17 * len(drawn), left=0.45 + room_for(ticks), top=0.5)
    for inside, words, face in ((True, "in the answer", BLUE), (False, "left out", "white")):
        if (which := answered[drawn] == inside).any():
            axes.plot(own[drawn][which], places[which], "o", color=BLUE, mfc=face, label=words)
    true = places[drawn == label].item()
    axes.axhspan(true - 0.5, true + 0.5, color=GREEN, alpha=0.15, lw=0, label="true class")
    decide = show_threshold(evidence.thresholds, DECIDE)
    if math.isfinite(level := evidence.thresholds[DECIDE]):
        axes.axvline(level, color=RED, ls="--", lw=1, label=f"λd = {decide}")
    axes.set_yticks(places, ticks)
    axes.set(ylim=(len(drawn) - 0.5, -0.5), ylabel="Class")
    axes.set_xlabel("Score" if evidence.has_own("score") else "Score: log-loss")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color=GREY, alpha=0.15)
    legend(axes, 2)

    caption = (
        f"The answer is every class whose score is at most λd, which is {decide}. The lower a score, the likelier "
        f"the class. The true class, {names[label]}, scored {own[label]:.5g}."
    )
    if len(drawn) < len(names):
        caption += f" Of the {len(names):,} classes, it and those with the lowest scores are drawn."
    rows = [(name, own[one], level, int(answered[one]), int(one == label)) for one, name in enumerate(names)]
    header = "class", "score", "decide", "in_answer", "true_class"
    return Chart("That frame's scores against λd", caption, figure, header, rows)
