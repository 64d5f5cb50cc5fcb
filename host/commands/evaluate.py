"""`testbed evaluate`: unseen samples, with the certified thresholds applied live."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from host.bench.loaders import UNCACHED, Loaders
from host.bench.opening import open_bench
from host.bench_file import anchored
from host.calibration.certifying import answer_details, joules
from host.calibration.goal import goal_of, plan_frames, promised
from host.calibration.people import subject_loss
from host.outliers import with_outliers
from host.runs.finished import Finished
from host.runs.records import Joules, Record
from host.runs.run import RunLike
from host.scope import describe_background, describe_link
from testbed.batches import Stream, Track, generator, untracked
from testbed.calibration.explaining import by_name
from testbed.calibration.goals import is_at_every_level
from testbed.calibration.intervals import Interval, confidence_intervals
from testbed.calibration.scaling import calibration_errors
from testbed.data.dataset import BLOCK
from testbed.errors import InputError
from testbed.live import send_live
from testbed.table import Table

MAX_ATTENUATION_DB = 100


class Checked(Record):
    """A promise on unseen samples. It is `broken` where chance does not explain a value so far above its limit.

    certified: whether the run promised it of this link and level.
    """

    name: str
    statement: str
    limit: float
    measured: float
    certified: bool
    broken: bool


class Outliers(Record):
    """What became of outliers that the radio did not lose: the shares with the answer `unknown`, and with none."""

    samples: int
    unknown: float
    unanswered: float


class Evaluation(Record):
    """Averages over unseen samples. `accuracy` is top-1, and `energy` is in receiver-on steps."""

    samples: int
    recordings: int
    loss: float
    energy: float
    set_size: float
    intervals: dict[str, Interval]  # Of those three, at 95%.
    accuracy: float
    class_loss: dict[str, float]
    subject_loss: dict[str, float]
    strangers: list[str]  # People here whom the certificate does not cover.
    empty: float
    unknown: float
    every_class: float
    outliers: Outliers | None
    calibration_errors: dict[str, float] | None
    promises: list[Checked]
    alpha: float
    attenuation_db: float
    always_on_energy: int
    joules: Joules | None
    wake_ups: dict[str, float]
    frames_lost: int
    data: str
    link: str
    background: str
    calibrated_on: str
    certified: bool
    certified_link: bool
    exploration: bool
    above_alpha: bool  # By more than chance explains.

    @property
    def worst_class_loss(self) -> float:
        return max(self.class_loss.values())


def require_attenuation(attenuate: float) -> None:
    if not abs(attenuate) <= MAX_ATTENUATION_DB:
        raise InputError(f"--attenuate must be within {MAX_ATTENUATION_DB} dB of 0, but it is {attenuate:g}.")


def evaluate(
    run: RunLike,
    *,
    samples: int | None = None,
    attenuate: float = 0.0,
    outliers: str | Path | None = None,
    confidence: bool = False,
    track: Track = untracked,
    loaders: Loaders = UNCACHED,
    **settings: Any,
) -> Evaluation:
    """Send the data's `Test` samples, or `samples` of them, on the run's own bench.

    `run` is a finished run's folder, or one of its certificate files. Samples that the model or the run has seen
    are left out. `attenuate` weakens the signal by that many dB and leaves the noise. `settings` override the bench:
    `data`, `radio`, `uri`, `rx_uri`, `npu`, `channel`, `snr`, `background`, `seed`.
    A run's own `parts` must be given again.
    `outliers` is a folder of recordings of no class, whose `Test` part is sent too; by default the run's own.
    `confidence` asks for the scores' calibration error, as they are and after each kind of scaling.
    """
    require_attenuation(attenuate)
    finished = Finished.open(run)
    certificate, config = finished.certificate, finished.bench_config(settings | {"samples": samples})
    if confidence and "score" in config.parts:
        raise InputError("Only the built-in score stands for a probability. Leave out --confidence.")
    link = finished.link(config)
    shape, (scene, background) = link.model.shape, finished.scene(config, link)
    data = loaders.data(config.data, "Test", shape, config.reading, track)
    pool = finished.unseen_samples(config, data, link.model, samples, track)
    wanted = config.samples if samples and config.samples else pool.blocks
    drawn, _ = pool.split(wanted, generator(config.seed, Stream.EVALUATION))
    count, recordings, known = len(drawn), len(np.unique(pool.hashes[drawn, BLOCK])), len(pool.indices)
    blocks = finished.as_certified(data, pool).hashes[drawn, BLOCK]
    subjects = data.subjects[pool.indices[drawn]]
    strangers = finished.strangers(subjects)
    folder = anchored({"promise": {"outliers": outliers or config.promise.outliers}}, Path.cwd())["promise"]
    asked = config.model_copy(update={"promise": config.promise.model_copy(update=folder)})
    data, pool = with_outliers(asked, "Test", link.model, data, pool, track, finished.seen())
    drawn = np.append(drawn, np.arange(known, len(pool.indices)))
    indices = pool.indices[drawn]
    rows = plan_frames(
        config, data.labels[indices], np.append(blocks, pool.hashes[known:, BLOCK]), levels=False
    )

    # The thresholds belong to the gain that the run froze, so the same bench keeps it.
    with open_bench(config, link, finished.folder.radio(), scene=scene) as bench:
        path = replace(bench.path, level_db=-attenuate)
        table = send_live(
            bench.pipeline, path, data, indices, certificate.thresholds, config.seed, track, rows
        )
        radio = path.radio.describe()
    tested_level = any(abs(level + attenuate) < 0.01 for level in promised(config).levels())
    covered = (
        finished.covers(config, radio, bench.npu) and tested_level and background == finished.plan.background
    )
    kept = {
        promise.name for promise in certificate.promises if promise.certified and covered and not strangers
    }
    if attenuate or asked.promise != config.promise:  # It is made of one folder, at the nominal level.
        kept.discard("outliers")
    goal = goal_of(config.model_copy(update={"alpha": certificate.alpha}), shape, rows, levels=False)
    promises = [
        Checked(
            **{key: getattr(first, key) for key in ("name", "statement", "limit")},
            measured=max(own.measure(table) for own in (first, *others)),
            certified=first.name in kept and (not attenuate or is_at_every_level(first.name)),
            broken=any(own.is_surely_broken(table) for own in (first, *others)),
        )
        for first, *others in by_name(goal.promises)
        if any(own.blocks(rows) for own in (first, *others))
    ]
    means = table.means()
    return Evaluation(
        samples=count,
        recordings=recordings,
        **means.model_dump(exclude={"wasted"}),
        intervals=confidence_intervals(table),
        accuracy=table.mean("right"),
        **answer_details(table, shape),
        outliers=_outliers(table),
        subject_loss=subject_loss(table, subjects),
        strangers=strangers,
        calibration_errors=_calibration_errors(table) if confidence else None,
        promises=promises,
        alpha=certificate.alpha,
        attenuation_db=attenuate,
        always_on_energy=config.link.frame_steps,
        joules=joules(config, means.energy),
        frames_lost=int(table["lost"].sum()),
        data=data.description,
        link=describe_link(config.channel, radio, -attenuate),
        background=describe_background(background, config.link),
        calibrated_on=finished.plan.data,
        certified=certificate.certified,
        certified_link=covered,
        exploration=certificate.exploration,
        above_alpha=promises[0].broken,
    )


def _outliers(table: Table) -> Outliers | None:
    if not (rows := table["outlier"] & ~table["lost"]).any():
        return None
    unknown = table.mean("unknown", rows)
    return Outliers(samples=int(rows.sum()), unknown=unknown, unanswered=table.mean("empty", rows) - unknown)


def _calibration_errors(table: Table) -> dict[str, float]:
    """With each recording's clips together, the half that judges has other recordings than the half that fits."""
    nominal = table.rows(table["nominal"])
    order = np.argsort(nominal["block"], kind="stable")
    return calibration_errors(nominal["scores"][order], nominal["label"][order])
