"""Figures of all tested candidates: what the twin expected, and what the air gave."""

import numpy as np

from host.calibration.inputs import p_value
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
from host.wording import percent
from testbed.calibration.bounds import allowed_errors
from testbed.calibration.pareto import pareto_front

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
    loss, cost = twin.loss.ravel(), twin.objective(certificate.gamma).ravel()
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

    rows: list[list[object]] = [["twin", None, *twin.thresholds(i), loss[i], cost[i]] for i in front]
    rows += [
        [word, number, *verdict.thresholds.thresholds(), *point]
        for number, (word, verdict, point) in enumerate(zip(words, certificate.tested, air, strict=True), 1)
    ]
    caption = (
        f"The line is the least cost at each loss that the twin found among {loss.size:,} combinations of thresholds, "
        f"on {evidence.run.plan.twin_samples:,} samples of its own. The marks are the candidates as measured on air. "
        + explanation
    )
    header = "point", "candidate", "sense", "wake", "decide", "stop", "loss", "cost"
    return Chart("The twin's Pareto front, and the candidates on air", caption, figure, header, rows)


def _pass_mark(evidence: Evidence) -> tuple[float, str]:
    """The highest loss that is sure to pass the run's test, and that in words."""
    certificate, plan = evidence.run.certificate, evidence.run.plan
    tests = 1 if certificate.method == "paper" else len(certificate.tested)
    test = p_value(evidence.run.config, plan.blocks, plan.samples)
    allowed = allowed_errors(test, plan.blocks, certificate.alpha, certificate.delta / tests)
    clips = evidence.blocks is not None
    words = (
        f"The pass mark is {allowed:,} errors in {plan.blocks:,} {'recordings' if clips else 'samples'}: "
        "far enough below α that chance is an unlikely explanation."
    )
    if clips:
        words += " A recording's error is the share of its clips that were missed."
        if certificate.method == "replay":
            words += " A higher loss can pass too, if the errors are spread over many recordings."
    return allowed / plan.blocks, words


def twin_against_air(evidence: Evidence) -> Chart:
    certificate, config = evidence.run.certificate, evidence.run.config
    decides, *sides = zip(*evidence.compared, strict=True)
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
        caption += (
            " λd was set on air, so both are read at the next λd up on the twin's grid, and may differ a little "
            "from the table."
        )
    header = ["candidate", "verdict", "decide"]
    header += [f"{name}_{source}" for name in QUANTITIES for source in ("twin", "air")]
    values = np.dstack([predicted, air]).reshape(len(air), -1)
    rows = [[*row[:3], *row[3]] for row in zip(numbers, verdicts(evidence), decides, values, strict=True)]
    return Chart("Twin against air", caption, figure, header, rows)
