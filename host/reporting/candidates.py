"""Figures of all tested candidates: what the twin expected, and what the air gave."""

import numpy as np

from host.reporting.charts import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    Chart,
    in_integers,
    in_percent,
    legend,
    panels,
)
from host.reporting.evidence import Evidence
from testbed.calibration.goals import percent
from testbed.calibration.pareto import pareto_front
from testbed.calibration.promises import Promise

MARKERS = {"passed": ("o", BLUE, 5), "failed": ("X", RED, 7), "chosen": ("*", GREEN, 13)}
QUANTITIES = {"loss": "Loss", "energy": "Energy, receiver-on steps", "set_size": "Set size, classes"}


def verdicts(evidence: Evidence) -> list[str]:
    """For each tested candidate, a key of `MARKERS`."""
    certificate = evidence.run.certificate
    words = ["passed" if verdict.passed else "failed" for verdict in certificate.tested]
    if certificate.certified:
        words[evidence.shown] = "chosen"
    return words


def pareto(evidence: Evidence) -> Chart:
    certificate, twin, words = evidence.run.certificate, evidence.twin, verdicts(evidence)
    config, names = evidence.run.config, [own.name for own in evidence.run.plan.thresholds]
    idle_frames = config.promise.idle_frames(evidence.run.folder.model().shape, config.link)
    loss, cost = twin.loss.ravel(), twin.objective(certificate.gamma, idle_frames).ravel()
    front = pareto_front(loss, cost)
    air = np.array([(v.measured.loss, v.measured.objective(certificate.gamma)) for v in certificate.tested])

    figure, (axes,) = panels(3.2)
    axes.step(loss[front], cost[front], where="post", color=ORANGE, marker=".", ms=3, label="twin's front")
    for word, (marker, colour, size) in MARKERS.items():
        if (own := np.array(words) == word).any():
            axes.plot(*air[own].T, marker, color=colour, ms=size, clip_on=False, label=word)
    axes.axvline(certificate.alpha, color=GREY, ls="--", lw=1, label=f"α = {percent(certificate.alpha)}")
    mark, explanation = _pass_mark(evidence)
    axes.axvline(mark, color=GREY, ls=":", lw=1, label="pass mark")
    right = min(1.15 * max(2 * certificate.alpha, air[:, 0].max(), loss[front[0]]), 1.02)
    top = 1.3 * max(air[:, 1].max(), np.interp(certificate.alpha / 2, loss[front], cost[front]), 1)
    axes.set(xlim=(0, right), ylim=(0, top), xlabel="Loss: answers that miss the true class")
    axes.set_ylabel(f"Cost: energy + {certificate.gamma:g} × set size")
    in_percent(axes.xaxis)
    legend(axes)

    rows: list[list[object]] = [
        ["twin", None, *map(twin.thresholds(i).get, names), loss[i], cost[i]] for i in front
    ]
    rows += [
        [word, number, *map(verdict.thresholds.get, names), *point]
        for number, (word, verdict, point) in enumerate(zip(words, certificate.tested, air, strict=True), 1)
    ]
    caption = (
        f"The line is the least cost at each loss that the twin found among {loss.size:,} combinations of thresholds, "
        f"on {evidence.run.plan.twin_samples:,} samples of its own. The marks are the candidates as measured on air. "
        + explanation
    )
    header = "point", "candidate", *names, "loss", "cost"
    return Chart("The twin's Pareto front, and the candidates on air", caption, figure, header, rows)


def _pass_mark(evidence: Evidence) -> tuple[float, str]:
    """The highest loss that is sure to pass the run's test, and that in words."""
    certificate, plan = evidence.run.certificate, evidence.run.plan
    promise = Promise("loss", "", certificate.alpha, by_hoeffding=certificate.method == "paper")
    blocks = promise.blocks(evidence.frames)
    allowed = round(blocks * promise.pass_mark(evidence.frames, certificate.level))
    unit = "bursts" if plan.in_bursts else "recordings" if evidence.clips else "samples"
    words = (
        f"The pass mark of the promise on loss is {allowed:,} errors in {blocks:,} {unit}: "
        "far enough below α that chance is an unlikely explanation."
    )
    if unit != "samples":
        words += f" The error of one of those {unit} is the share of its frames that were missed."
        if certificate.method == "replay":
            words += f" A higher loss can pass too, if the errors are spread over many {unit}."
    return allowed / blocks, words


def twin_against_air(evidence: Evidence) -> Chart:
    certificate, config = evidence.run.certificate, evidence.run.config
    decides, means = zip(*evidence.predicted, strict=True)
    sides = means, [verdict.measured for verdict in certificate.tested]
    predicted, air = (
        np.array([[getattr(own, name) for name in QUANTITIES] for own in side]) for side in sides
    )
    numbers = np.arange(1, len(air) + 1)

    figure, all_axes = panels(2.7, columns=3, left=0.6, top=0.6, wspace=0.3)
    for axes, title, twin, own in zip(all_axes, QUANTITIES.values(), predicted.T, air.T, strict=True):
        if certificate.certified:
            axes.axvspan(
                evidence.shown + 0.55, evidence.shown + 1.45, color=GREEN, alpha=0.15, lw=0, label="chosen"
            )
        axes.plot(numbers, twin, "_", color=ORANGE, ms=10, mew=1.8, clip_on=False, label="twin")
        axes.plot(numbers, own, "o", color=BLUE, ms=4, clip_on=False, label="on air")
        top = 1.15 * (max(*twin, *own) or 1)
        axes.set(title=title, xlabel="Candidate", xlim=(0.4, len(air) + 0.6), ylim=(0, top))
        in_integers(axes.xaxis, 9)
    in_percent(all_axes[0].yaxis)
    legend(all_axes[0])

    caption = (
        f"The same thresholds in the twin, which assumed {config.twin_channel.name} at "
        f"{config.twin_channel.snr_db:g} dB, and on air. The two used different samples. A twin that is wrong costs "
        "energy or airtime, but does not weaken the promise."
    )
    if config.method == "replay":
        caption += " λd was set on air, so the twin is read at the λd where its loss is nearest to the air's."
    header = ["candidate", "verdict", "decide_twin"]
    header += [f"{name}_{source}" for name in QUANTITIES for source in ("twin", "air")]
    values = np.dstack([predicted, air]).reshape(len(air), -1)
    rows = [[*row[:3], *row[3]] for row in zip(numbers, verdicts(evidence), decides, values, strict=True)]
    return Chart("Twin against air", caption, figure, header, rows)
