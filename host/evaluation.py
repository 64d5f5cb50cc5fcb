"""`testbed evaluate`: unseen samples, with the certified thresholds applied live."""

from pathlib import Path
from typing import Any

import numpy as np

from host.bench_file import override
from host.calibration import resume_command
from host.certifying import joules
from host.progress import log
from host.records import Certificate, Joules, Record
from host.runs import CERTIFICATE, SAMPLES, Run
from host.scope import describe_link
from host.supplies import FRESH, Supplies
from testbed.batches import Stream, Track, generator, untracked
from testbed.data.selection import unseen
from testbed.errors import InputError
from testbed.live import send_live


class Evaluation(Record):
    """Averages over unseen samples. `accuracy` is top-1, and `energy` is in receiver-on steps."""

    samples: int
    loss: float
    energy: float
    set_size: float
    accuracy: float
    alpha: float
    always_on_energy: int
    joules: Joules | None
    wake_ups: dict[str, float]
    frames_lost: int
    data: str
    link: str
    certified_link: bool


def evaluate(
    run: str | Path,
    *,
    samples: int | None = None,
    track: Track = untracked,
    supplies: Supplies = FRESH,
    **settings: Any,
) -> Evaluation:
    """Send the data's `Test` samples, or `samples` of them, on the run's own bench.

    `run` is a finished run's folder, or one of its certificate files. `settings` override the bench:
    `data`, `radio`, `uri`, `rx_uri`, `npu`, `channel`, `seed`. Samples that the model or the run has seen are left out.
    """
    path = Path(run)
    folder, name = (
        (Run.existing(path.parent), path.name) if path.is_file() else (Run.existing(path), CERTIFICATE)
    )
    stored = folder.config()
    if not folder.has(name):
        raise InputError(
            f"{folder.path} has no certificate yet. Finish it with: {resume_command(folder.path)}"
        )
    if "model" in settings:
        raise InputError("A run's thresholds belong to its own model. Calibrate the other model first.")
    certificate, config = (
        folder.read(name, Certificate),
        override(stored.model_dump(), settings | {"samples": samples, "keep_iq": False}),
    )
    folder.plan()
    model, used = folder.model(), folder.read_arrays(SAMPLES)

    data = supplies.data(config.data, "Test", model.shape)
    pool = unseen(
        data, np.concatenate([model.trained_on, used["hashes"][:, 0], used["twin_fingerprints"]]), track
    )
    counted = (
        f"{len(pool.indices):,} {data.description} are unseen, leaving out {pool.seen:,} used in training "
        f"or calibration and {pool.duplicates:,} duplicates"
    )
    if len(pool.indices) < (samples or 1):
        raise InputError(
            f"Only {counted}. Bring other recordings with --data{', or lower --samples' * bool(samples)}."
        )
    log.info(f"{counted}.")
    indices = generator(config.seed, Stream.EVALUATION).permutation(pool.indices)[
        : config.samples if samples else None
    ]

    thresholds = certificate.thresholds.thresholds()
    # The thresholds belong to the gain that the run froze, so the same bench keeps it.
    with supplies.bench(config, model, folder.radio()) as bench:
        outcomes = send_live(bench.pipeline, bench.radio, data, indices, thresholds, config.seed, track)
        radio = bench.radio.describe()
    measured = outcomes.measure(data.labels[indices], thresholds.decide)
    return Evaluation(
        samples=measured.samples,
        loss=measured.loss,
        energy=measured.energy,
        set_size=measured.set_size,
        accuracy=measured.accuracy,
        alpha=certificate.alpha,
        always_on_energy=config.link.frame_steps,
        joules=joules(config, measured.energy),
        wake_ups=measured.wake_ups,
        frames_lost=int(outcomes.lost.sum()),
        data=data.description,
        link=describe_link(config.channel, radio),
        certified_link=radio == folder.radio()
        and all(
            getattr(config, key) == getattr(stored, key)
            for key in ("radio", "channel", "link", "virtual_pluto")
        ),
    )
