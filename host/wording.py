"""Sentences that the terminal's summaries, the report and the exports share."""

from decimal import ROUND_CEILING, Context, Decimal

from host.runs.records import Certificate, Joules


def percent(share: float) -> str:
    """Without rounding, since a promise is made of it."""
    return f"{100 * share:.10g}%"


def count_samples(samples: int, blocks: int, data: str) -> str:
    return f"{samples:,} {data}" if samples == blocks else f"{samples:,} clips of {blocks:,} {data}"


def some_of(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def promise(certificate: Certificate) -> str:
    share, confidence = percent(1 - certificate.alpha), percent(1 - certificate.delta)
    where = (
        "frames"
        if certificate.blocks == certificate.samples
        else "a recording's clips, on average over recordings"
    )
    return f"The true class is in the answer in at least {share} of {where}, with {confidence} confidence."


def refusal(certificate: Certificate) -> str:
    """Why nothing was certified, and what to try."""
    if any(verdict.passed for verdict in certificate.tested):
        return (
            "No candidate that passed costs less than answering every class. Check the link, or raise α or γ."
        )
    return "No candidate passed the test on air. Check the link, use more samples, or raise α."


def rounded_up(decide: float) -> Decimal:
    """λd for print. Scores tie, so one rounded down could lose many true classes."""
    return Context(prec=5, rounding=ROUND_CEILING).create_decimal(decide)


def describe_answers(loss: float, set_size: float) -> str:
    return f"{loss:.1%} of answers missed the true class, and they held {set_size:.2f} classes on average."


def describe_energy(energy: float, always_on: int, joules: Joules | None) -> str:
    text = f"The main receiver is on for {energy:.1f} steps of {always_on}: {energy / always_on:.0%} of always-on."
    if joules:
        text += (
            f" With the wake-up receiver: {joules.certified:.3g} J a frame, against {joules.always_on:.3g} J."
        )
    return text


def describe_lost(frames: int) -> str:
    """A sentence to append, or nothing if no frame was lost."""
    return f" The radio lost {frames:,}, counted as errors." if frames else ""
