"""`testbed monitor`: labelled frames with the certified thresholds, until the link is seen to drift."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

from host.bench.opening import open_bench
from host.commands.evaluate import MAX_ATTENUATION_DB
from host.datasets import open_data
from host.progress import log
from host.runs.finished import Finished
from host.runs.records import Record
from host.runs.run import RunLike
from host.scope import describe_background, describe_link
from host.wording import EXPLORATION, some_of
from testbed.batches import Track, untracked
from testbed.errors import InputError
from testbed.table import Means
from testbed.watching import RECENT_FRAMES, Watch, stream_frames


class Monitoring(Record):
    """The link so far. `loss` and `set_size` are of the answers given, and `energy` is in receiver-on steps."""

    frames: int
    loss: float
    energy: float
    set_size: float
    recent: Means
    recent_frames: int
    alarm: bool
    alarm_frame: int | None  # Of the first alarm, counting from 1.
    alarms: int
    evidence: float
    alpha: float
    delta: float
    adapt: bool
    decide: float
    loss_unadapted: float
    snr_drop_db: float | None  # None until the emulated fall has happened.
    drop_after: int | None
    always_on_energy: int
    frames_lost: int
    samples: int
    recordings: int  # Fewer than `samples` where those are clips.
    data: str
    link: str
    certified_link: bool


def monitor(
    run: RunLike,
    *,
    frames: int | None = None,
    adapt: bool = False,
    keep_going: bool = False,
    snr_drop: float | None = None,
    drop_after: int | None = None,
    show: Callable[[Monitoring], None] = lambda state: None,
    track: Track = untracked,
    **settings: Any,
) -> Monitoring:
    """Send the data's unseen `Test` samples over and over, up to the first alarm or for `frames` frames.

    `run` and `settings` are as for `evaluate`. An alarm is a result, not an error: check `alarm`.
    `keep_going` carries on past alarms. So does `adapt`, which moves λd by online conformal prediction and
    replaces the certificate's promise by one about the long-run average. `snr_drop` weakens the signal by that
    many dB after `drop_after` frames, or half of `frames`. `show` is given the state after every batch.
    """
    if frames is not None and frames < 1:
        raise InputError(f"--frames must be at least 1, but it is {frames}.")
    finished = Finished.open(run)
    certificate, config = finished.certificate, finished.bench_config(settings)
    if not certificate.certified:
        raise InputError(
            f"{finished.folder.path} certified nothing, so there is no promise to watch. Calibrate again."
        )
    if certificate.exploration:
        log.warning(EXPLORATION)
    stretches = _stretches(frames, snr_drop, drop_after)
    link, thresholds = finished.link(config), certificate.thresholds
    scene, background = finished.scene(config, link)
    same_background = background == finished.plan.background
    if config.link.answers_asleep and thresholds["decide"] >= math.log(link.model.shape.classes):
        log.warning(
            "At this λd a frame that was never heard is answered with every class, which is no loss. So a failing "
            "link may raise no alarm: watch the size of the answers, or use the standalone link."
        )
    data = open_data(config.data, "Test", link.model.shape, config.reading, track)
    pool = finished.unseen_samples(config, data, link.model, None, track)
    drawn = finished.as_certified(data, pool)
    if strangers := finished.strangers(data.subjects[pool.indices]):
        log.warning(
            f"The certificate does not cover {some_of(strangers)}, so an alarm may be no drift of the link."
        )
    watch = Watch(thresholds["decide"], certificate.alpha, certificate.delta, adapt)

    with open_bench(config, link, finished.folder.radio(), scene=scene) as bench:
        radio = bench.path.radio.describe()
        for fall, first, end in stretches:
            if fall:
                log.info(f"The signal is weakened by {fall:g} dB after frame {first:,}.")
            facts = {
                "alpha": certificate.alpha,
                "delta": certificate.delta,
                "adapt": adapt,
                "snr_drop_db": fall or None,
                "drop_after": first if fall else None,
                "always_on_energy": config.link.frame_steps,
                "samples": len(pool.indices),
                "recordings": pool.blocks,
                "data": data.description,
                "link": describe_link(config.channel, radio, -fall)
                + f" {describe_background(background.model_copy(update={'spread': 1}), config.link)}"
                * (not same_background),
                "certified_link": finished.covers(config, radio, bench.npu) and same_background and not fall,
            }
            path = replace(bench.path, level_db=-fall)
            with closing(
                stream_frames(bench.pipeline, path, data, drawn, thresholds, config.seed, first, end)
            ) as tables:
                for table in tables:
                    watch.observe(table)
                    show(state := _state(watch, facts))
                    if state.alarm and not (keep_going or adapt):
                        return state
    return state


def _stretches(
    frames: int | None, snr_drop: float | None, drop_after: int | None
) -> list[tuple[float, int, int | None]]:
    """Each fall in dB in turn, with its first frame and its end."""
    if snr_drop is None:
        if drop_after is not None:
            raise InputError("--drop-after says when the SNR falls. Say by how much with --snr-drop.")
        return [(0, 0, frames)]
    if not 0 < snr_drop <= MAX_ATTENUATION_DB:
        raise InputError(
            f"--snr-drop, in dB, must be above 0 and at most {MAX_ATTENUATION_DB}, but it is {snr_drop:g}."
        )
    if drop_after is None:
        if frames is None:
            raise InputError("Say when the SNR falls: with --drop-after, or with --frames for midway.")
        drop_after = frames // 2
    if drop_after < 0 or (frames is not None and drop_after >= frames):
        raise InputError(f"--drop-after must be at least 0 and below --frames, but it is {drop_after:,}.")
    after = snr_drop, drop_after, frames
    return [(0, 0, drop_after), after] if drop_after else [after]


def _state(watch: Watch, facts: dict[str, Any]) -> Monitoring:
    return Monitoring(
        frames=watch.frames,
        **watch.overall.model_dump(exclude={"wasted"}),
        recent=watch.recent,
        recent_frames=min(watch.frames, RECENT_FRAMES),
        alarm=watch.alarms > 0,
        alarm_frame=watch.first_alarm,
        alarms=watch.alarms,
        evidence=watch.alarm.evidence,
        decide=watch.decide,
        loss_unadapted=watch.certified_errors / watch.frames,
        frames_lost=watch.lost,
        **facts,
    )
