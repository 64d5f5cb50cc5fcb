"""From a configuration to the frames that are planned, and the procedure that judges them."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from host.bench.radios import is_physical
from host.config import Config
from host.own_parts import own_losses
from testbed.calibration.blocks import betting
from testbed.calibration.bounds import hoeffding, require_samples, samples_needed
from testbed.calibration.goals import SINGLE, PromiseSettings, list_promises
from testbed.calibration.procedures import Goal, InSequence, Procedure, Replay, ReplayInOrder
from testbed.errors import InputError, TooFewSamples
from testbed.networks.settings import Architecture
from testbed.schedule import schedule
from testbed.table import Table

BURST_MARGIN = 4  # Times the fewest bursts that could pass at all.


def promised(config: Config, levels: bool = True) -> PromiseSettings:
    """Without `levels`, only what is promised of the nominal level."""
    if config.method == "replay":
        return config.promise if levels else config.promise.nominal_only()
    asked = config.promise.model_copy(update={"people": None})
    if asked not in (PromiseSettings(), SINGLE) or own_losses(config.parts):
        raise InputError(
            "--method paper makes the paper's one promise, α. Use replay, or leave out [promise]."
        )
    return SINGLE


def fewest_blocks(config: Config) -> int:
    """With fewer blocks of several frames, not even a loss of 0 could pass."""
    return samples_needed(hoeffding if config.method == "paper" else betting, config.alpha, _level(config))


def plan_frames(config: Config, labels: np.ndarray, recordings: np.ndarray, levels: bool = True) -> Table:
    """The schedule of these samples."""
    asked, level = promised(config, levels), _level(config)
    bursts = BURST_MARGIN * fewest_blocks(config) if is_physical(config) else None
    return schedule(labels, recordings, list(asked.levels()), asked.silent_frames(level), bursts)


def goal_of(config: Config, shape: Architecture, rows: Table, levels: bool = True) -> Goal:
    """What `config` promises of a schedule's `rows`."""
    asked, own = promised(config, levels), own_losses(config.parts)
    promises = list_promises(asked, config.alpha, shape, config.link, rows, _level(config), own)
    if config.method == "paper":
        promises = (replace(promises[0], by_hoeffding=True),)
    return Goal(promises, config.delta, config.gamma, shape.classes, asked.idle_frames(shape, config.link))


def procedure_of(config: Config, goal: Goal, grid: Sequence[float], digits: int | None) -> Procedure:
    if config.method == "paper":
        return InSequence(goal)
    return (ReplayInOrder if config.in_order else Replay)(goal, grid, digits=digits)


def splits(config: Config) -> int:
    """Over how many candidates δ is split, for the promises on missed classes."""
    return 1 if config.method == "paper" or config.in_order else config.shortlist


def require_enough(procedure: Procedure, rows: Table, candidates: int) -> None:
    """Refuse a calibration that could not pass, whatever the air gave."""
    first, *others = procedure.goal.tested
    level = functools.partial(procedure.level, candidates=candidates)
    unit = "samples" if first.blocks(rows) == np.count_nonzero(rows["nominal"]) else "recordings"
    delta = procedure.goal.delta
    require_samples(first.test(rows), first.blocks(rows), first.alpha, delta, delta / level(first), unit)
    for promise in others:
        if (has := promise.blocks(rows)) < (
            needs := samples_needed(promise.test(rows), promise.alpha, level(promise))
        ):
            if promise.name == "outliers":
                raise InputError(
                    f"The promise that {promise.statement} takes at least {needs:,} independent outliers on air, "
                    f"and the plan has {has:,}. Bring more, or raise outlier_limit."
                )
            raise TooFewSamples(
                f"The promise that {promise.statement} takes at least {needs:,} independent frames of its own, and "
                f"the plan has {has:,}. Use more samples, or raise its limit."
            )


def _level(config: Config) -> float:
    """The p-value that a miscoverage must reach, before there is a procedure to ask."""
    if config.method == "paper":
        return config.delta
    reads_answer = (
        config.promise.set_size
        or config.promise.outliers
        or any(own.reads_answer for own in own_losses(config.parts).values())
    )
    return config.delta / splits(config) / (2 if reads_answer else 1)
