"""Sentences that the terminal's summaries, the report and the exports share."""

import math
from collections.abc import Mapping
from typing import Any

from host.runs.records import Certificate, Joules
from testbed.calibration.explaining import Outcome
from testbed.calibration.goals import is_share, percent
from testbed.calibration.procedures import is_informative
from testbed.thresholds import Thresholds

UNITS = {"latency": "{:.0f} ms", "energy": "{:.1f} steps", "set_size": "{:.2f} classes"}
EXPLORATION = (
    "This is an exploration on shared captures. Calibrate afresh with these parts before you rely on it."
)
WAKE_UP_WORDS = {"on_time": "on time", "false": "after a false alarm", "not_sent": "never sensed"}


def count_samples(samples: int, blocks: int, data: str) -> str:
    return f"{samples:,} {data}" if samples == blocks else f"{samples:,} clips of {blocks:,} {data}"


def some_of(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def is_success(certificate: Certificate) -> bool:
    """Format 1 also certified thresholds that answer with nearly every class."""
    measured = certificate.measured
    return certificate.certified and is_informative(measured.loss, measured.set_size, certificate.classes)


def promise(certificate: Certificate) -> str:
    share, confidence = percent(1 - certificate.alpha), percent(1 - certificate.delta)
    where = (
        "frames"
        if certificate.blocks == certificate.samples
        else "a recording's clips, on average over recordings"
    )
    if people := certificate.people:
        where = (
            f"a person's frames, on average over {'new ' * (people.covers == 'new')}people"
            if people.are_blocks
            else f"{where}, for the people who were recorded"
        )
    text = f"The true class is in the answer in at least {share} of {where}, with {confidence} confidence."
    if others := sum(own.certified for own in certificate.promises) - 1:
        text += f" The same confidence covers {others} more promise{'s' * (others > 1)}, all at once."
    return text


def refusal(certificate: Certificate) -> str:
    """Why there is nothing to rely on, and what to try."""
    if certificate.certified:
        size = certificate.measured.set_size
        return f"The answers hold {size:.1f} of {certificate.classes} classes, which says little. Check the link."
    return certificate.refusal or "No candidate passed at less than the cost of answering every class."


def show_value(name: str, value: float | None) -> str:
    """A promise's limit or measured value, in its unit."""
    if value is None:
        return "none"
    return f"{value:.1%}" if is_share(name) else UNITS.get(name, "{:.3g}").format(value)


def show_limit(name: str, limit: float) -> str:
    return percent(limit) if is_share(name) else f"{limit:g} {UNITS.get(name, ' ').split(' ')[1]}".strip()


def promise_verdict(outcome: Outcome) -> str:
    if outcome.certified:
        return "certified"
    if outcome.samples_needed:
        return f"NOT certified: it needs {outcome.samples_needed:,} samples"
    if not outcome.failed:
        return "not certified"
    return "FAILED" + (f": {show_limit(outcome.name, outcome.nearest)} would pass" if outcome.nearest else "")


def show_threshold(thresholds: Thresholds, name: str) -> str:
    """With every digit, so that the value gives the certified answers."""
    value = getattr(thresholds, name)
    return "none" if value is None else str(value).removesuffix(".0").replace("inf", "∞")


def describe_answers(loss: float, set_size: float) -> str:
    return f"{loss:.1%} of answers missed the true class, and they held {set_size:.2f} classes on average."


def describe_extremes(result: Any) -> str:
    """What the averages of a certificate or an evaluation hide."""
    if not result.class_loss:
        return "This certificate does not record each class's loss. `testbed report` shows it."
    worst = max(result.class_loss, key=result.class_loss.get)
    unknown = "" if result.unknown is None else f" ({result.unknown:.1%} unknown, the others unheard)"
    return (
        f"The worst class is {worst}, missed in {result.class_loss[worst]:.1%} of its frames. "
        f"{result.empty:.1%} of answers were empty{unknown}, and {result.every_class:.1%} named every class."
    )


def describe_subjects(losses: Mapping[str, float], most: int = 24) -> str:
    """Each person's loss, the worst first."""
    worst = sorted(losses, key=losses.__getitem__, reverse=True)
    return f"Each one's loss: {some_of([f'{name} {losses[name]:.1%}' for name in worst], most)}."


def describe_energy(energy: float, always_on: int, joules: Joules | None, wasted: float = 0.0) -> str:
    text = f"The main receiver is on for {energy:.1f} steps of {always_on}: {energy / always_on:.0%} of always-on."
    if not math.isclose(wasted, 0, abs_tol=0.05):
        text += f" False wake-ups between events add {wasted:.1f} steps to each."
    if joules:
        text += (
            f" With the wake-up receiver: {joules.certified:.3g} J a frame, against {joules.always_on:.3g} J."
        )
    return text


def describe_wake_ups(shares: Mapping[str, float]) -> str:
    return ", ".join(f"{share:.1%} {WAKE_UP_WORDS.get(name, name)}" for name, share in shares.items())


def describe_lost(frames: int) -> str:
    """A sentence to append, or nothing if no frame was lost."""
    return f" The radio lost {frames:,}, counted as errors." if frames else ""
