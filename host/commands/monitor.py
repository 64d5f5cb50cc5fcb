"""`testbed monitor`: labelled frames with the certified thresholds, until the link is seen to drift."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from host.bench.opening import open_bench
from host.bench_file import override
from host.config import Config
from host.datasets import open_data
from host.progress import log
from host.runs.finished import Finished
from host.runs.records import Averages, Record
from host.scope import describe_link
from testbed.batches import Track, untracked
from testbed.errors import InputError
from testbed.watching import RECENT_FRAMES, Watch, stream_frames


class Monitoring(Record):
    """The link so far. `loss` and `set_size` are of the answers given, and `energy` is in receiver-on steps."""

    frames: int
    loss: float
    energy: float
    set_size: float
    recent: Averages
    recent_frames: int
    alarm: bool
    alarm_frame: int | None  # Of the first alarm, counting from 1.
    alarms: int
    evidence: float
    alpha: float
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
    run: str | Path,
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
    replaces the certificate's promise by one about the long-run average. `snr_drop` emulates a fall of that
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
    stretches = _stretches(config, frames, snr_drop, drop_after)
    model, thresholds = finished.folder.model(), certificate.thresholds.thresholds()
    data = open_data(config.data, "Test", model.shape, config.reading, track)
    pool = finished.unseen_samples(data, model, None, track)
    watch = Watch(thresholds.decide, certificate.alpha, adapt)

    for own, first, end in stretches:
        fallen = own is not config
        if fallen:
            log.info(f"The emulated SNR falls to {own.channel.snr_db:g} dB after frame {first:,}.")
        with (
            open_bench(own, model, finished.folder.radio()) as bench,
            closing(
                stream_frames(bench.pipeline, bench.radio, data, pool, thresholds, config.seed, first, end)
            ) as batches,
        ):
            radio = bench.radio.describe()
            facts = {
                "alpha": certificate.alpha,
                "adapt": adapt,
                "snr_drop_db": snr_drop if fallen else None,
                "drop_after": first if fallen else None,
                "always_on_energy": config.link.frame_steps,
                "samples": len(pool.indices),
                "recordings": pool.blocks,
                "data": data.description,
                "link": describe_link(own.channel, radio),
                "certified_link": finished.covers(own, radio),
            }
            for outcomes, labels in batches:
                watch.observe(outcomes, labels)
                show(state := _state(watch, facts))
                if state.alarm and not (keep_going or adapt):
                    return state
    return state


def _stretches(
    config: Config, frames: int | None, snr_drop: float | None, drop_after: int | None
) -> list[tuple[Config, int, int | None]]:
    """Each bench in turn, with its first frame and its end."""
    if snr_drop is None:
        if drop_after is not None:
            raise InputError("--drop-after says when the SNR falls. Say by how much with --snr-drop.")
        return [(config, 0, frames)]
    if not snr_drop > 0:
        raise InputError(f"--snr-drop is the fall in dB, so it must be above 0, but it is {snr_drop:g}.")
    if not config.channel.add_noise:
        raise InputError(
            "This bench adds no noise, so --snr-drop has none to raise. Attenuate the path instead."
        )
    if drop_after is None:
        if frames is None:
            raise InputError("Say when the SNR falls: with --drop-after, or with --frames for midway.")
        drop_after = frames // 2
    if drop_after < 0 or (frames is not None and drop_after >= frames):
        raise InputError(f"--drop-after must be at least 0 and below --frames, but it is {drop_after:,}.")
    fallen = override(config.model_dump(), {"channel": {"snr_db": config.channel.snr_db - snr_drop}})
    after = fallen, drop_after, frames
    return [(config, 0, drop_after), after] if drop_after else [after]


def _state(watch: Watch, facts: dict[str, Any]) -> Monitoring:
    return Monitoring(
        frames=watch.frames,
        **watch.overall._asdict(),
        recent=Averages(**watch.recent._asdict()),
        recent_frames=min(watch.frames, RECENT_FRAMES),
        alarm=watch.alarms > 0,
        alarm_frame=watch.first_alarm,
        alarms=watch.alarms,
        evidence=watch.evidence,
        decide=watch.decide,
        loss_unadapted=watch.certified_errors / watch.frames,
        frames_lost=watch.lost,
        **facts,
    )
