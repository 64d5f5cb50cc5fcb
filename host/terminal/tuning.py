"""A search in words."""

from host.commands.tune import Tuning
from host.terminal.rows import titled_rows
from host.terminal.summaries import summarise_certificate
from host.wording import is_success


def summarise_tuning(result: Tuning) -> str:
    """The certificate's summary, if there is one, and then the search's."""
    trials, (table, key) = result.trials, result.setting.split(".")
    searched = (
        "Searched",
        f"{len(trials)} trials sent {sum(trial.frames for trial in trials):,} frames. "
        f"{sum(not trial.safe for trial in trials)} of them read unsafe, and {result.allowed_unsafe} were allowed to.",
    )
    if not (result.calibration and result.certificate):
        advice = (
            "The search needs a start that works, so it stopped. Check the bench with `testbed doctor`, and"
        )
        stopped = (
            f"NOT TUNED. The start {result.setting} = {trials[-1]} {advice} tune again from a better --start."
        )
        return titled_rows(searched, ("Result", stopped))
    chosen = f"{key} = {result.value:.10g}"
    if is_success(result.certificate):
        verdict = (
            "Tuned",
            f"The certificate is for {chosen}, and its samples had no part in choosing that. To keep it, put it in "
            f"[{table}] in your bench file.",
        )
    else:
        verdict = (
            "NOT TUNED",
            f"The trials chose {chosen}, and it failed the test. Calibrate at a value nearer to the start, or tune "
            "again with more --trial-samples. Each further try spends δ again.",
        )
    return f"{summarise_certificate(result.calibration)}\n{titled_rows(searched, verdict)}"
