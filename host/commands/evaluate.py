"""`testbed evaluate`: unseen samples, with the certified thresholds applied live."""

from pathlib import Path
from typing import Any

from host.bench.supplies import FRESH, Supplies
from host.calibration.certifying import joules
from host.runs.finished import Finished
from host.runs.records import Joules, Record
from host.scope import describe_link
from testbed.batches import Stream, Track, generator, untracked
from testbed.calibration.blocks import block_numbers
from testbed.calibration.bounds import is_surely_above
from testbed.data.dataset import BLOCK
from testbed.live import send_live


class Evaluation(Record):
    """Averages over unseen samples. `accuracy` is top-1, and `energy` is in receiver-on steps."""

    samples: int
    recordings: int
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
    calibrated_on: str
    certified: bool
    certified_link: bool
    above_alpha: bool = False  # By more than chance explains.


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
    finished = Finished.open(run)
    certificate, config = finished.certificate, finished.bench_config(settings | {"samples": samples})
    model = finished.folder.model()
    data = supplies.data(config.data, "Test", model.shape, config.reading, track)
    pool = finished.unseen_samples(data, model, samples, track)
    wanted = config.samples if samples and config.samples else pool.blocks
    drawn, _ = pool.split(wanted, generator(config.seed, Stream.EVALUATION))
    indices = pool.indices[drawn]

    thresholds = certificate.thresholds.thresholds()
    # The thresholds belong to the gain that the run froze, so the same bench keeps it.
    with supplies.bench(config, model, finished.folder.radio()) as bench:
        outcomes = send_live(bench.pipeline, bench.radio, data, indices, thresholds, config.seed, track)
        radio = bench.radio.describe()
    measured = outcomes.measure(
        data.labels[indices], thresholds.decide, block_numbers(pool.hashes[drawn, BLOCK])
    )
    return Evaluation(
        samples=len(indices),
        recordings=measured.samples,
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
        calibrated_on=finished.plan.data,
        certified=certificate.certified,
        certified_link=finished.covers(config, radio),
        above_alpha=is_surely_above(measured.errors, measured.samples, certificate.alpha),
    )
