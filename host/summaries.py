"""Results in words that need no paper."""

import shlex
import textwrap
from decimal import ROUND_CEILING, Context, Decimal
from typing import TYPE_CHECKING

from host.calibration import Calibration, resume_command
from host.records import Certificate, Joules
from host.scope import percent

if TYPE_CHECKING:
    from host.checkup import Checkup
    from host.evaluation import Evaluation
    from host.sounding import Sounded

WIDTH, MARGIN = 100, 12


def summarise_plan(result: Calibration) -> str:
    plan, budget = result.plan, result.plan.budget
    return _rows(
        ("Plan", f"{len(plan.candidates)} candidates on {plan.samples:,} {plan.data}. Nothing was sent."),
        ("Frames", f"At most {budget.frames:,}"),
        ("Airtime", f"At most {budget.airtime_seconds:,.1f} s of bursts, without the time to load them"),
        ("Disk", f"At most {budget.disk_bytes / 1e6:,.1f} MB of batches"),
        ("To send", resume_command(result.run)),
    )


def summarise_certificate(certificate: Certificate, file: object, report: object = None) -> str:
    levels, measured = certificate.thresholds, certificate.measured
    rows = [("Link", certificate.scope)]
    if certificate.certified:
        stop = "none" if levels.stop is None else f"{levels.stop:g}"
        decide = rounded_up(levels.decide)
        rows += [
            (
                "Certified",
                f"The true class is in the answer in at least {percent(1 - certificate.alpha)} of frames, "
                f"with {percent(1 - certificate.delta)} confidence.",
            ),
            (
                "Thresholds",
                f"sense  {levels.sense:<8g} the sensor transmits once its change statistic is above this",
            ),
            ("", f"wake   {levels.wake:<8g} the receiver wakes at this level, where a unit path reads 1"),
            (
                "",
                f"decide {decide:<8g} a class is in the answer up to this log-loss (rounded up, which is safe)",
            ),
            ("", f"stop   {stop:<8} the receiver switches off once a class leads by this many spikes"),
            ("Measured", _answers(measured.loss, measured.set_size)),
            ("Energy", _energy(measured.energy, certificate.always_on_energy, certificate.joules)),
            ("Wake-ups", _wake_ups(certificate.wake_ups)),
        ]
    else:
        cause = refusal(certificate)
        rows.append(("Result", f"NOT CERTIFIED. {cause} The thresholds never wake and answer every class."))
    lost = f" The radio lost {certificate.frames_lost:,}, counted as errors." * bool(certificate.frames_lost)
    if certificate.frames_discarded:
        lost += f" {certificate.frames_discarded:,} were repeats after faults of the transport."
    sent = (
        f"{certificate.frames_on_air:,} frames tested {len(certificate.tested)} candidates by the "
        f"{certificate.method} method (radio {certificate.radio}, NPU {certificate.npu}).{lost}"
    )
    rows += [("Sent", sent), ("Stored", str(file))] + [("Report", str(report))] * (report is not None)
    return _rows(*rows)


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


def summarise_evaluation(result: "Evaluation") -> str:
    covered = (
        "" if result.certified_link else " This is not the certified link, so the promise does not apply."
    )
    lost = f" The radio lost {result.frames_lost:,}, counted as errors." * bool(result.frames_lost)
    return _rows(
        ("Link", result.link + covered),
        ("Samples", f"{result.samples:,} unseen {result.data}.{lost}"),
        (
            "Measured",
            f"{_answers(result.loss, result.set_size)} The promise is at most {percent(result.alpha)} missed.",
        ),
        ("Top-1", f"{result.accuracy:.1%}"),
        ("Energy", _energy(result.energy, result.always_on_energy, result.joules)),
        ("Wake-ups", _wake_ups(result.wake_ups)),
    )


def summarise_checkup(result: "Checkup") -> str:
    marks = {"ok": "", "note": "Note: ", "failed": "FAILED: "}
    rows = [(check.name, marks[check.status] + check.finding) for check in result.checks]
    return _rows(*rows, ("Result", "All is well." if result.ok else "Something needs changing."))


def summarise_sounding(result: "Sounded") -> str:
    lost = f" {result.lost:,} more frames were lost." * bool(result.lost)
    return _rows(
        ("Measured", f"{result.links:,} impulse responses, as heard by {result.receiver}.{lost}"),
        (
            "Paths",
            f"Usually {result.paths}, with an RMS delay spread of {1e9 * result.delay_spread_seconds:.0f} ns. "
            f"Paths within one chip, {1e9 * result.chip_seconds:.0f} ns, count as one.",
        ),
        ("To use", f"testbed calibrate --channel none --twin-channel {shlex.quote(str(result.file))}"),
    )


def _answers(loss: float, set_size: float) -> str:
    return f"{loss:.1%} of answers missed the true class, and they held {set_size:.2f} classes on average."


def _energy(energy: float, always_on: int, joules: Joules | None) -> str:
    text = f"The main receiver is on for {energy:.1f} steps of {always_on}: {energy / always_on:.0%} of always-on."
    if joules:
        text += (
            f" With the wake-up receiver: {joules.certified:.3g} J a frame, against {joules.always_on:.3g} J."
        )
    return text


def _wake_ups(shares: dict[str, float]) -> str:
    words = {"on_time": "on time", "false": "after a false alarm", "not_sent": "never sensed"}
    return ", ".join(f"{share:.1%} {words.get(name, name)}" for name, share in shares.items())


def _rows(*rows: tuple[str, str]) -> str:
    """Sentences are wrapped. Commands and paths are not, so that they can be copied."""
    wrapper = textwrap.TextWrapper(WIDTH - MARGIN, break_long_words=False, break_on_hyphens=False)
    bodies = (wrapper.wrap(text) if text.endswith(".") else [text] for _, text in rows)
    return "\n".join(
        title.ljust(MARGIN) + ("\n" + " " * MARGIN).join(body)
        for (title, _), body in zip(rows, bodies, strict=True)
    )
