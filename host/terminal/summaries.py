"""Results in words that need no paper."""

import shlex
from typing import TYPE_CHECKING

from host.commands.calibrate import Calibration
from host.runs.records import Certificate
from host.runs.run import Run
from host.terminal.rows import titled_rows
from host.wording import (
    count_samples,
    describe_answers,
    describe_energy,
    describe_lost,
    percent,
    promise,
    refusal,
    rounded_up,
)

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
        ("Disk", f"At most {budget.disk_bytes / 1e6:,.1f} MB of batches"),
        ("To send", Run(result.run).resume_command),
    )


def summarise_certificate(certificate: Certificate, file: object, report: object = None) -> str:
    levels, measured = certificate.thresholds, certificate.measured
    rows = [("Link", certificate.scope)]
    if certificate.certified:
        stop = "none" if levels.stop is None else f"{levels.stop:g}"
        decide = rounded_up(levels.decide)
        rows += [
            ("Certified", promise(certificate)),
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
            ("Measured", describe_answers(measured.loss, measured.set_size)),
            ("Energy", describe_energy(measured.energy, certificate.always_on_energy, certificate.joules)),
            ("Wake-ups", _wake_ups(certificate.wake_ups)),
        ]
    else:
        cause = refusal(certificate)
        rows.append(("Result", f"NOT CERTIFIED. {cause} The thresholds never wake and answer every class."))
    lost = describe_lost(certificate.frames_lost)
    if certificate.frames_discarded:
        lost += f" {certificate.frames_discarded:,} were repeats after faults of the transport."
    sent = (
        f"{certificate.frames_on_air:,} frames tested {len(certificate.tested)} candidates by the "
        f"{certificate.method} method (radio {certificate.radio}, NPU {certificate.npu}).{lost}"
    )
    rows += [("Sent", sent), ("Stored", str(file))] + [("Report", str(report))] * (report is not None)
    return titled_rows(*rows)


def summarise_evaluation(result: "Evaluation") -> str:
    if not result.certified:
        verdict = "The run certified nothing, so these are the thresholds that never wake."
    elif not result.certified_link:
        verdict = "This is not the certified link, so the promise does not apply."
    elif result.above_alpha:
        verdict = (
            f"NOT KEPT on these samples: chance does not explain a loss so far above {percent(result.alpha)}. "
            f"Either they differ from the {result.calibrated_on} that were calibrated on, or those were not "
            "independent and unseen, as clips of one recording and edited training samples are not."
        )
    else:
        verdict = (
            f"At most {percent(result.alpha)} missed, for samples like the {result.calibrated_on} that were "
            "calibrated on. Other samples can read higher, by chance or because they were collected differently."
        )
    samples = count_samples(result.samples, result.recordings, f"unseen {result.data}")
    return titled_rows(
        ("Link", result.link),
        ("Samples", f"{samples}.{describe_lost(result.frames_lost)}"),
        ("Measured", describe_answers(result.loss, result.set_size)),
        ("Promise", verdict),
        ("Top-1", f"{result.accuracy:.1%}"),
        ("Energy", describe_energy(result.energy, result.always_on_energy, result.joules)),
        ("Wake-ups", _wake_ups(result.wake_ups)),
    )


def summarise_checkup(result: "Checkup") -> str:
    marks = {"ok": "", "note": "Note: ", "failed": "FAILED: "}
    rows = [(check.name, marks[check.status] + check.finding) for check in result.checks]
    return titled_rows(*rows, ("Result", "All is well." if result.ok else "Something needs changing."))


def summarise_sounding(result: "Sounded") -> str:
    lost = f" {result.lost:,} more frames were lost." * bool(result.lost)
    return titled_rows(
        ("Measured", f"{result.links:,} impulse responses, as heard by {result.receiver}.{lost}"),
        (
            "Paths",
            f"Usually {result.paths}, with an RMS delay spread of {1e9 * result.delay_spread_seconds:.0f} ns. "
            f"Paths within one chip, {1e9 * result.chip_seconds:.0f} ns, count as one.",
        ),
        ("To use", f"testbed calibrate --channel none --twin-channel {shlex.quote(str(result.file))}"),
    )


def summarise_dry_run(result: "DryRun") -> str:
    operations, fit = result.synaptic_operations, result.loihi
    layers = ", ".join(f"{name.replace('_', ' ')} {mean:,.1f}" for name, mean in result.layer_spikes.items())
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
        ("Spikes", f"Per sample: {layers}."),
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


def _wake_ups(shares: dict[str, float]) -> str:
    words = {"on_time": "on time", "false": "after a false alarm", "not_sent": "never sensed"}
    return ", ".join(f"{share:.1%} {words.get(name, name)}" for name, share in shares.items())
