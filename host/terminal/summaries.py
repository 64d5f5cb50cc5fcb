"""Results in words that need no paper."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from host.commands.calibrate import Calibration
from host.runs.run import Run
from host.terminal.rows import titled_rows
from host.wording import (
    EXPLORATION,
    count_samples,
    describe_answers,
    describe_energy,
    describe_extremes,
    describe_lost,
    describe_subjects,
    describe_wake_ups,
    is_success,
    promise,
    promise_verdict,
    refusal,
    show_limit,
    show_threshold,
    show_value,
    some_of,
)
from testbed.calibration.goals import percent

if TYPE_CHECKING:
    from host.commands.doctor import Checkup
    from host.commands.dry_run import DryRun
    from host.commands.evaluate import Evaluation
    from host.commands.sound import Sounded


def summarise_plan(result: Calibration) -> str:
    plan, budget = result.plan, result.plan.budget
    samples = count_samples(plan.samples, plan.blocks, plan.data)
    return titled_rows(
        ("Plan", f"{len(plan.candidates)} candidates on {samples}. Nothing was sent."),
        ("Frames", f"At most {budget.frames:,}"),
        ("Airtime", f"At most {budget.airtime_seconds:,.1f} s of bursts, without the time to load them"),
        ("Disk", f"At most {budget.disk_bytes / 1e6:,.1f} MB"),
        ("To send", Run(result.run).resume_command),
    )


def summarise_certificate(result: Calibration) -> str:
    certificate = result.certificate
    assert certificate is not None
    thresholds, measured = certificate.thresholds, certificate.measured
    rows = [("Link", certificate.scope)]
    verdicts = _promise_rows(certificate.promises, list(map(promise_verdict, certificate.promises)))
    if is_success(certificate):
        values = {own.name: show_threshold(thresholds, own.name) for own in result.plan.thresholds}
        names, digits = max(map(len, values)), max(map(len, values.values()))
        listed = [
            f"{own.name:{names}} {values[own.name]:{digits}}  {own.meaning}" for own in result.plan.thresholds
        ]
        energy = describe_energy(
            measured.energy, certificate.always_on_energy, certificate.joules, measured.wasted
        )
        rows += [
            ("EXPLORED" if certificate.exploration else "Certified", promise(certificate)),
            *verdicts,
            *_listed("Thresholds", listed),
            (
                "Measured",
                f"{describe_answers(measured.loss, measured.set_size)} {describe_extremes(certificate)}",
            ),
            *_people_rows(certificate.subject_loss),
            ("Energy", energy),
            ("Wake-ups", describe_wake_ups(certificate.wake_ups)),
            *certificate.conditions.items(),
        ]
    elif certificate.certified:
        rows.append(("Result", f"OF NO USE. {refusal(certificate)}"))
    else:
        rows += [
            ("Result", f"NOT CERTIFIED. {refusal(certificate)} The stored thresholds never wake."),
            *verdicts,
        ]
        rows += _people_rows(certificate.subject_loss)
        rows += [("Wake-ups", describe_wake_ups(certificate.wake_ups))] * bool(certificate.wake_ups)
    lost = describe_lost(certificate.frames_lost)
    if certificate.frames_discarded:
        lost += f" {certificate.frames_discarded:,} were repeats after faults of the transport."
    sent = (
        f"{certificate.frames_on_air:,} frames tested {len(certificate.tested)} candidates by the {certificate.method} "
        f"method (link {certificate.link}, radio {certificate.radio}, NPU {certificate.npu}).{lost}"
    )
    rows += [("Sent", sent), ("Stored", str(result.file))] + [("Report", str(result.report))] * bool(
        result.report
    )
    return titled_rows(*rows)


def summarise_evaluation(result: "Evaluation") -> str:
    if not result.certified:
        verdict = "The run certified nothing, so these are the thresholds that never wake."
    elif not result.certified_link:
        verdict = "This is not the certified link, level or background, so the promise does not apply."
    elif result.strangers:
        verdict = (
            f"The run is for the people that it was calibrated on, and not for {some_of(result.strangers)}, so the "
            "promise does not apply."
        )
    elif broken := [own.name for own in result.promises if own.certified and own.broken]:
        verdict = (
            f"NOT KEPT on these samples: chance does not explain {' and '.join(broken)} so far above the limit. "
            f"Either they differ from the {result.calibrated_on} that were calibrated on, or those were not "
            "independent and unseen, as clips of one recording and edited training samples are not."
        )
    else:
        verdict = (
            f"At most {percent(result.alpha)} missed, for samples like the {result.calibrated_on} that were "
            "calibrated on. Other samples can read higher, by chance or because they were collected differently."
        )
    words = [
        (
            "FAR ABOVE"
            if own.broken
            else "above, within chance"
            if own.measured > own.limit
            else "within the limit"
        )
        + ", not promised" * (not own.certified)
        for own in result.promises
    ]
    samples = count_samples(result.samples, result.recordings, f"unseen {result.data}")
    return titled_rows(
        ("Link", result.link),
        ("Background", result.background),
        ("Samples", f"{samples}.{describe_lost(result.frames_lost)}"),
        ("Measured", f"{describe_answers(result.loss, result.set_size)} {describe_extremes(result)}"),
        ("Promise", verdict + f" {EXPLORATION}" * result.exploration),
        *(_promise_rows(result.promises, words, "") if result.certified else []),
        *_outlier_rows(result),
        *_people_rows(result.subject_loss),
        *_confidence_rows(result),
        ("Top-1", f"{result.accuracy:.1%}"),
        ("Energy", describe_energy(result.energy, result.always_on_energy, result.joules)),
        ("Wake-ups", describe_wake_ups(result.wake_ups)),
    )


def summarise_checkup(result: "Checkup") -> str:
    marks = {"ok": "", "note": "Note: ", "failed": "FAILED: "}
    rows = [(check.name, marks[check.status] + check.finding) for check in result.checks]
    return titled_rows(*rows, ("Result", "All is well." if result.ok else "Something needs changing."))


def summarise_sounding(result: "Sounded") -> str:
    lost = f" {result.lost:,} more frames were lost." * bool(result.lost)
    ending = {
        None: "",
        True: " The last half did not change the shortlist, so that is enough.",
        False: " The shortlist was still changing, so the path may be too. Measure more with --links.",
    }[result.settled]
    file = shlex.quote(str(result.file))
    return titled_rows(
        ("Measured", f"{result.links:,} impulse responses, as heard by {result.receiver}.{lost}{ending}"),
        ("Level", f"An SNR of {result.snr_db:.1f} dB, from the receiver's own noise."),
        (
            "Paths",
            f"Usually {result.paths}, with an RMS delay spread of {1e9 * result.delay_spread_seconds:.0f} ns. "
            f"Paths within one chip, {1e9 * result.chip_seconds:.0f} ns, count as one.",
        ),
        ("To use", f"Calibrate on the same bench, with --channel none --twin-channel {file}"),
    )


def summarise_dry_run(result: "DryRun") -> str:
    operations, fit = result.synaptic_operations, result.loihi
    layers = ", ".join(f"{name.replace('_', ' ')} {mean:,.1f}" for name, mean in result.layer_spikes.items())
    graded = f" Those at the split have {result.spike_bits} bits." * (result.spike_bits > 1)
    compared = (
        f"{result.spikes:,} output spikes. This is the reference; choose another --npu to compare."
        if result.npu == "native"
        else f"{result.spike_mismatches:,} against native, in {result.spikes:,} output spikes."
    )
    rows = [
        ("Link", f"{result.link} The receiver is always on."),
        ("Samples", count_samples(result.samples, result.recordings, f"unseen {result.data}.")),
        ("NPU", f"{result.npu}, at {result.frames_per_second:,.1f} frames/s through both networks."),
        ("Top-1", f"{result.accuracy:.1%}"),
        ("Mismatches", compared),
        ("Spikes", f"Per sample: {layers}.{graded}"),
        (
            "Operations",
            f"Per sample: {operations['accumulates']:,.0f} effective accumulates and "
            f"{operations['multiply_accumulates']:,.0f} multiply-accumulates, of {operations['dense']:,.0f} dense.",
        ),
        (
            "Sparsity",
            f"{result.activation_sparsity:.1%} of activations and {result.connection_sparsity:.1%} of weights "
            "are zero.",
        ),
        ("Loihi 2", f"{'Fits, by estimate' if fit.fits else 'DOES NOT FIT'}: {fit.describe()}."),
    ]
    return titled_rows(*rows, *[("Raster", str(result.raster))] * bool(result.raster))


def _outlier_rows(result: "Evaluation") -> list[tuple[str, str]]:
    if not (own := result.outliers):
        return []
    shares = f"{own.unknown:.1%} were unknown and {own.unanswered:.1%} got no answer"
    return [("Outliers", f"Of {own.samples:,}, {shares}. The others were answered with a class.")]


def _confidence_rows(result: "Evaluation") -> list[tuple[str, str]]:
    words = (
        "The calibration error is {unscaled:.1%}. It is {temperature:.1%} after temperature scaling, "
        "{platt:.1%} after Platt scaling, and {isotonic:.1%} after isotonic regression."
    )
    return [("Confidence", words.format(**result.calibration_errors))] if result.calibration_errors else []


def _promise_rows(
    promises: Sequence[Any], verdicts: list[str], title: str = "Promises"
) -> list[tuple[str, str]]:
    cells = [("", "limit", "measured", "")] + [
        (own.name, show_limit(own.name, own.limit), show_value(own.name, own.measured), verdict)
        for own, verdict in zip(promises, verdicts, strict=True)
    ]
    name, limit, value = (max(len(row[column]) for row in cells) for column in range(3))
    return _listed(title, [f"{a:{name}}  {b:>{limit}}  {c:>{value}}  {d}".rstrip() for a, b, c, d in cells])


def _people_rows(losses: dict[str, float]) -> list[tuple[str, str]]:
    return [("People", describe_subjects(losses))] if losses else []


def _listed(title: str, lines: list[str]) -> list[tuple[str, str]]:
    return [("" if number else title, line) for number, line in enumerate(lines)]
