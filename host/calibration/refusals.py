"""Why nothing was certified and what to try, from what the run recorded."""

from collections.abc import Sequence

import numpy as np

from host.config import Config
from host.runs.records import People
from testbed.calibration.explaining import Outcome
from testbed.calibration.goals import is_at_every_level
from testbed.calibration.procedures import Verdict
from testbed.table import WAKE_UPS, Table


def explain_refusal(
    config: Config,
    verdicts: Sequence[Verdict],
    table: Table,
    promises: Sequence[Outcome],
    people: People | None,
) -> str:
    """`table` and `promises` are those of the candidate that came closest."""
    passed = [verdict for verdict in verdicts if verdict.passed]
    if any(verdict.informative for verdict in passed):
        return (
            f"At γ = {config.gamma:g}, no candidate that passed costs less than never waking and answering every "
            "class. Raise γ."
        )
    failed = [promise for promise in promises if promise.failed]
    found = (
        "Only thresholds that answer with most of the classes passed, and those say next to nothing."
        if passed
        else "No candidate passed the test on air."
    )
    if people and people.are_blocks:
        found += (
            f" The test had {people.count:,} people to go by: record more, or certify for these alone, with "
            'people = "these" in [promise].'
        )
    if not failed:
        return f"{found} {_cause(config, table, None)}"
    misses = [own for own in failed if is_at_every_level(own.name)]
    worst = max(misses, key=lambda own: (own.measured or 0) / own.limit, default=failed[0])
    nearest = (
        "no limit would have passed"
        if worst.nearest is None
        else f"a limit of {worst.nearest:g} would have passed"
    )
    more = f", and {len(failed) - 1} more" * (len(failed) > 1)
    return f"{found} The closest failed the promise {worst.name}, where {nearest}{more}. {_cause(config, table, worst)}"


def _cause(config: Config, table: Table, failed: Outcome | None) -> str:
    """The largest source of errors, at the level where the errors are most."""
    if failed and not is_at_every_level(failed.name):
        if failed.name == "phantoms":
            return "The receiver answered frames that held no signal. Look for a busier background, or a neighbour."
        if failed.name == "outliers":
            return "Train the model with such outliers (`testbed train --outliers`), or raise outlier_limit or α."
        return "Raise that limit."
    losses = table.loss_by("level_db", table["signal"])
    level = 0.0 if failed and failed.name == "loss" else max(losses, key=losses.__getitem__)
    rows = table["signal"] & (table["level_db"] == level)
    lost, kinds, where = table["lost"][rows], table["wake_ups"][rows], f" at {level:+g} dB" * bool(level)
    unsent = (kinds == WAKE_UPS.index("not_sent")) & ~lost
    unheard = np.isin(kinds, [WAKE_UPS.index("late"), WAKE_UPS.index("missed")]) & ~lost
    wrong = ~(table["right"][rows] | unheard | unsent | lost)
    causes = {
        "The radio lost {} of the frames, and each counts as an error. Look for interference, and run "
        "`testbed doctor`.": lost.mean(),
        "The sensor never fired for {} of the samples. Check step_us, start_us and noise_rate against the data, "
        "which `testbed inspect` describes.": unsent.mean(),
        "The receiver missed the wake-up or the pilots of {} of the frames"
        + where
        + ". The signal is too weak: "
        "raise the SNR" + ", or lower margin_db" * bool(level) + ".": unheard.mean(),
        "The link was heard, but {} of the frames"
        + where
        + " were decoded wrongly. Use a better model or more "
        "samples, or raise α.": wrong.mean(),
    }
    # No threshold can make up for lost frames, so they come first if they take much of α.
    sentence = next(iter(causes)) if lost.mean() > config.alpha / 2 else max(causes, key=causes.__getitem__)
    if causes[sentence] < config.alpha / 4:
        return (
            "The link itself looks sound, and the test needs more room. Use more samples, or raise the limit."
        )
    return sentence.format(f"{causes[sentence]:.0%}")
