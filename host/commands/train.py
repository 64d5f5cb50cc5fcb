"""`testbed train`: train, quantise and save a model."""

import importlib.util
import io
import math
import pickle
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from host.bench_file import load_config
from host.config import Config
from host.datasets import open_data, open_training_data
from host.files import claimed, write_whole
from host.outliers import open_outliers
from host.progress import log
from host.runs.records import Record
from host.wording import count_samples, some_of
from testbed.batches import Stream, Track, generator, untracked
from testbed.data.dataset import Dataset
from testbed.data.leakage import refuse_ambiguous_names, training_record
from testbed.data.selection import Pool, unseen, used_hashes
from testbed.data.subjects import SUBJECTS_KEY, by_subject, same_subject_names
from testbed.data.survey import poor_fit
from testbed.errors import BenchError, InputError
from testbed.link.waveform import data_steps
from testbed.networks.model import Model, load_model
from testbed.networks.settings import GENERATED, TrainingSettings

if TYPE_CHECKING:
    from testbed.networks.training import Trainer

HOLD_OUT = 0.2  # N-MNIST's share in the paper.
FINE_TUNING: dict[str, Any] = {"epochs": 5, "learning_rate": 0.1}
HELD_OUT_PEOPLE = 95  # Whole people are held out if they are enough for the blocks of a default calibration.
USEFUL_HOLD_OUT = 200  # At the default α, enough for the twin and a test that allows a few errors.


class Trained(Record):
    """`accuracy` is top-1 on the distorted training samples of the last epoch, if this call ran it."""

    model: Path
    samples: int
    epochs: int
    accuracy: float | None
    device: str


def train(
    out: str | Path,
    config: str | Path | None = None,
    *,
    recordings: tuple[int, int] | None = None,
    hold_out: float | None = None,
    start_from: str | Path | None = None,
    track: Track = untracked,
    **settings: Any,
) -> Trained:
    """Train on the data's `Train` part, or on its `recordings` numbered first to last, and save the model as `out`.

    The share `hold_out` is left for calibration: by default a fifth, or none of `recordings`.
    `start_from` is a model to fine-tune, in place of random weights; what is held out is then unseen by both.
    `config` and `settings` are as for `calibrate`; `architecture`, `training`, `link`, `data` and `seed` matter.
    A checkpoint is kept beside `out` after each epoch, and the same call carries on from it.
    """
    # A bench file may name the model that is yet to be made, and nothing is to be taken from that.
    request = load_config(config, settings | {"model": start_from or "nmnist"})
    out, earlier = Path(out), load_model(request.model) if start_from else None
    if earlier:
        request = _for_fine_tuning(request, earlier)
    if importlib.util.find_spec("torch") is None:
        raise InputError(
            "Training needs torch. Use `uv run --extra train testbed train`, or `pip install torch`."
        )
    if hold_out is not None and not 0 <= hold_out < 1:
        raise InputError(f"--hold-out is a share, at least 0 and below 1, but it is {hold_out}.")
    data_steps(request.architecture, request.link.renamed("paper"))
    try:
        tempfile.gettempdir()  # Torch cannot be imported without one.
    except FileNotFoundError as error:
        raise BenchError(
            "No temporary folder can be written. Make room on the disk, or set TMPDIR."
        ) from error
    with claimed(out):
        return _train(out, request, earlier, recordings, hold_out, track)


def _for_fine_tuning(request: Config, earlier: Model) -> Config:
    """`request` with the model's architecture, and with smaller steps unless it sets its own."""
    if earlier.members > 1:
        raise InputError(
            f"{request.model} is an ensemble, which cannot be fine-tuned. Start from one decoder."
        )
    for name in sorted(request.architecture.model_fields_set):
        if getattr(request.architecture, name) != getattr(earlier.shape, name):
            raise InputError(
                f"architecture.{name} is not that of {request.model}, and fine-tuning changes only weights. "
                "Remove the setting, or train without --from."
            )
    training = TrainingSettings(**FINE_TUNING | request.training.model_dump(exclude_unset=True))
    return request.model_copy(update={"architecture": earlier.shape, "training": training})


def _train(
    out: Path,
    request: Config,
    earlier: Model | None,
    recordings: tuple[int, int] | None,
    hold_out: float | None,
    track: Track,
) -> Trained:
    if earlier:
        data, shape = open_data(request.data, "Train", earlier.shape, request.reading, track), earlier.shape
    else:
        data, shape = open_training_data(request, track)
    refuse_ambiguous_names(data)
    if remark := poor_fit(data, shape, request.link):
        log.info(remark)
    seen = earlier.trained_on if earlier else np.zeros(0, np.uint64)
    pool = _training_pool(data, seen, recordings, hold_out, request.seed, track)
    log.info(
        f"Training on {count_samples(len(pool.indices), pool.blocks, data.description)}: "
        f"{shape.width} × {shape.height} pixels as {shape.inputs:,} inputs, {shape.step_us:,} µs a step, "
        f"and {shape.classes} classes: {some_of(shape.class_list)}."
    )
    outliers, hashes = [], [pool.hashes]
    for folder in (name for name in request.training.outliers if name not in GENERATED):
        others = open_outliers(folder, "Train", shape, request.reading, track)
        own = _training_pool(others, seen, None, hold_out, request.seed, track)
        log.info(f"And on {count_samples(len(own.indices), own.blocks, others.description)}.")
        outliers.append((others, own.indices))
        hashes.append(own.hashes)

    from testbed.networks.training import Trainer

    epochs = request.training.epochs
    trainer = Trainer(
        data,
        np.sort(pool.indices),
        used_hashes(np.concatenate(hashes)),
        shape,
        request.link,
        request.training,
        request.seed,
        earlier,
        outliers,
    )
    checkpoint, accuracy = out.with_name(f"{out.name}.checkpoint"), None
    if checkpoint.exists():
        _restore(trainer, checkpoint)
        log.info(f"Carrying on from epoch {trainer.epoch} of {checkpoint}.")
    while trainer.epoch < epochs:
        accuracy = statistics.fmean(
            track(trainer.run_epoch(), trainer.batches, f"Epoch {trainer.epoch + 1} of {epochs}")
        )
        _save(trainer, checkpoint)
        log.info(f"Top-1 on the training samples: {accuracy:.1%}.")
    model = trainer.model()
    record = model.header.training | training_record(data, pool.indices, shape)
    if not same_subject_names(request.reading, shape):
        record[SUBJECTS_KEY] = None
    model = replace(model, header=model.header.model_copy(update={"training": record}))
    write_whole(out, model.to_bytes(), overwrite=False)
    checkpoint.unlink(missing_ok=True)
    return Trained(
        model=out, samples=len(pool.indices), epochs=epochs, accuracy=accuracy, device=str(trainer.device)
    )


def _training_pool(
    data: Dataset,
    seen: np.ndarray,
    recordings: tuple[int, int] | None,
    hold_out: float | None,
    seed: int,
    track: Track,
) -> Pool:
    """The samples to train on. Those held out are of recordings with no hash in `seen`."""
    first, last = recordings or (-np.inf, np.inf)
    pool = unseen(
        data, np.zeros(0, np.uint64), track, np.flatnonzero((first <= data.numbers) & (data.numbers <= last))
    )
    if not len(pool.indices):
        raise InputError(f"None of the {data.description} is numbered {first} to {last}. Check --recordings.")
    share = (0 if recordings else HOLD_OUT) if hold_out is None else hold_out
    fresh = unseen(data, seen, track, pool.indices) if len(seen) else pool
    whole, people = pool.blocks, by_subject(data, fresh)
    if people and people.blocks * share >= HELD_OUT_PEOPLE:
        whole, fresh = people.blocks, people
    wanted = whole - math.ceil(whole * (1 - share))
    blocks = min(wanted, fresh.blocks)
    held = fresh.indices[fresh.split(fresh.blocks - blocks, generator(seed, Stream.SPLIT, 1))[1]]
    kept = ~np.isin(pool.indices, held)
    log.info(f"Holding out {len(data.labels) - kept.sum():,} samples, for calibration.")
    if wanted and not blocks:
        log.info("The model has seen all of these recordings already, so calibrate it on others.")
    elif fresh is people:
        log.info(
            f"They are all the samples of {blocks:,} people, so that a certificate can speak of new people."
        )
    elif 0 < blocks < USEFUL_HOLD_OUT:
        log.info(
            f"That is {blocks:,} recordings, and a useful certificate takes {USEFUL_HOLD_OUT} or more. "
            "Raise --hold-out, or plan to calibrate on new recordings."
        )
    return replace(pool, indices=pool.indices[kept], hashes=pool.hashes[kept])


def _save(trainer: "Trainer", checkpoint: Path) -> None:
    import torch

    content = io.BytesIO()  # Torch hides a write that fails behind an error of its own.
    torch.save(trainer.state() | {"start": trainer.start.digest()}, content)
    write_whole(checkpoint, content.getvalue())


def _restore(trainer: "Trainer", checkpoint: Path) -> None:
    import torch

    try:
        state = torch.load(checkpoint, map_location=trainer.device, weights_only=True)
    except (OSError, EOFError, RuntimeError, pickle.UnpicklingError) as error:
        raise InputError(f"{checkpoint} is damaged. Delete it to train from the start.") from error
    # The starting model records the data, the settings and the seed.
    if state.get("start") != trainer.start.digest():
        raise InputError(
            f"{checkpoint} is from other data or settings. Give the same ones, or choose another --out."
        )
    trainer.restore(state)
