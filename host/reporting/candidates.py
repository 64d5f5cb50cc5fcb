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
    key,
    legend,
    panels,
    strips,
)
from host.reporting.evidence import Evidence
from host.wording import is_success
from testbed.calibration.goals import percent
from testbed.calibration.pareto import pareto_front
from testbed.calibration.procedures import Verdict, is_informative
from testbed.calibration.promises import Promise

MARKERS = {
    "passed": ("o", BLUE, 5),
    "failed": ("X", RED, 7),
    "useless": ("v", GREY, 6),
    "chosen": ("*", GREEN, 13),
}
QUANTITIES = {"loss": "Loss", "energy": "Energy, steps", "set_size": "Set size, classes"}


def verdicts(evidence: Evidence) -> list[str]:
    """For each tested candidate, a key of `MARKERS`. One that passed by naming most classes is useless."""
    certificate = evidence.run.certificate

    def word(place: int, verdict: Verdict) -> str:
        if not verdict.passed:
            return "failed"
        measured = verdict.measured  # Format 1 did not judge it.
        if not (
            verdict.informative and is_informative(measured.loss, measured.set_size, certificate.classes)
        ):
            return "useless"
        return "chosen" if certificate.certified and place == evidence.shown else "passed"

    return [word(*tested) for tested in enumerate(certificate.tested)]


def explain_choice(evidence: Evidence) -> str:
    """How the candidates fared, and why the winner won."""
    certificate, words = evidence.run.certificate, verdicts(evidence)
    gamma, useless = certificate.gamma, words.count("useless")
    text = f"Of the {len(words)} tested, {len(words) - words.count('failed') or 'none'} passed."
    if useless:
        text += f" But {useless} did so only by answering with most of the classes, which is useless."
    if "chosen" not in words:
        return text
    won = certificate.measured
    wasted = f" + {won.wasted:.2f} wasted" * (won.wasted > 0)
    text += (
        f" Candidate {evidence.shown + 1} won because it costs the least of {'the others' if useless else 'those'}: "
        f"{won.energy:.2f} steps{wasted} + {gamma:g} × {won.set_size:.3f} classes = {won.objective(gamma):.2f}."
    )
    costs = [verdict.measured.objective(gamma) for verdict in certificate.tested]
    if others := [place for place, word in enumerate(words) if word == "passed"]:
        second = min(others, key=costs.__getitem__)
        text += f" The next is candidate {second + 1}, at {costs[second]:.2f}."
    return text


def pareto(evidence: Evidence) -> Chart:
    certificate, twin, words = evidence.run.certificate, evidence.twin, verdicts(evidence)
    config, names = evidence.run.config, [own.name for own in evidence.run.plan.thresholds]
    idle_frames = config.promise.idle_frames(evidence.run.folder.model().shape, config.link)
    loss, cost = twin.loss.ravel(), twin.objective(certificate.gamma, idle_frames).ravel()
    front = pareto_front(loss, cost)
    air = np.array([(v.measured.loss, v.measured.objective(certificate.gamma)) for v in certificate.tested])

    figure, (axes,) = panels(3.2, top=0.5)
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
        + "The line heeds only the loss at the nominal level, and they must keep the other promises too. "
        * (len(certificate.promises) > 1)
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
    unit = "bursts" if plan.in_bursts else evidence.units()
    words = (
        f"The pass mark is {allowed:,} errors in {blocks:,} {unit}: "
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

    figure, all_axes = strips(list(QUANTITIES.values()), 1.05)
    intervals = np.dstack([predicted] * 2) if evidence.intervals is None else evidence.intervals
    for axes, twin, own, (low, high) in zip(
        all_axes, predicted.T, air.T, intervals.transpose(1, 2, 0), strict=True
    ):
        if is_success(certificate):
            axes.axvspan(
                evidence.shown + 0.55, evidence.shown + 1.45, color=GREEN, alpha=0.15, lw=0, label="chosen"
            )
        if evidence.intervals is not None:
            axes.vlines(numbers, low, high, color=ORANGE, alpha=0.3, lw=7, label="interval")
        axes.plot(numbers, twin, "_", color=ORANGE, ms=10, mew=1.8, clip_on=False, label="twin")
        axes.plot(numbers, own, "o", color=BLUE, ms=4, clip_on=False, label="on air")
        top = 1.15 * (max(*twin, *own, *high) or 1)
        axes.set(xlim=(0.4, len(air) + 0.6), ylim=(0, top))
    all_axes[-1].set_xlabel("Candidate")
    in_integers(all_axes[-1].xaxis, 9)
    in_percent(all_axes[0].yaxis, 3)
    key(all_axes[0])

    snr_db = config.twin_channel.snr_db if (level := evidence.run.plan.twin_snr_db) is None else level
    caption = (
        f"The same thresholds in the twin, which assumed {config.twin_channel.name} at "
        f"{snr_db:g} dB, and on air. The two used different samples. A twin that is wrong costs "
        "energy or airtime, but does not weaken the test."
    )
    if config.method == "replay":
        caption += " λd was set on air, so the twin is read at a neighbouring λd that it tried."
    header = ["candidate", "verdict", "decide_twin"]
    header += [f"{name}_{source}" for name in QUANTITIES for source in ("twin", "air")]
    values = np.dstack([predicted, air]).reshape(len(air), -1)
    if evidence.intervals is not None:
        caption += _explain_intervals(air, intervals, bool(config.like))
        header += [f"{name}_{end}" for name in QUANTITIES for end in ("low", "high")]
        values = np.hstack([values, intervals.reshape(len(air), -1)])
    rows = [[*row[:3], *row[3]] for row in zip(numbers, verdicts(evidence), decides, values, strict=True)]
    return Chart("Twin against air", caption, figure, header, rows)


def _explain_intervals(air: np.ndarray, intervals: np.ndarray, like: bool) -> str:
    """`air` is [candidate, quantity], and `intervals` has low and high on a third axis."""
    source = (
        "the twin and the runs that it learned from"
        if like
        else "the channels that the twin thought possible"
    )
    text = f" A bar spans {source}, and their sampling error."
    outside = (air < intervals[..., 0]) | (air > intervals[..., 1])
    if not outside.any():
        return f"{text} The air fell inside every one."
    where = "; ".join(
        f"in {name.replace('_', ' ')} for candidate{'s' * (len(own) > 1)} {', '.join(map(str, own + 1))}"
        for name, own in zip(QUANTITIES, map(np.flatnonzero, outside.T), strict=True)
        if len(own)
    )
    return (
        f"{text} The air fell outside them {where}. The test is still valid, but a twin that knew this site might "
        "find better thresholds: measure the path with testbed sound, or correct twin_channel."
    )
