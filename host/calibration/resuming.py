"""A run that is carried on must find the samples, files and bench that it began with."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from drivers.sampled import differences
from host.calibration.planning import installed_versions
from host.config import Config
from host.outliers import with_outliers
from host.progress import log
from host.runs.records import BenchRecord, Plan
from host.unseen import calibration_samples
from testbed.batches import Track
from testbed.data.dataset import FINGERPRINT, OUTLIER, TIMING, Dataset
from testbed.errors import InputError
from testbed.link.channel import channel_digest
from testbed.links import Link
from testbed.networks.model import SHIPPED, Model, load_model


def require_same_files(config: Config, plan: Plan, link: Link) -> None:
    # The run has its own copy of the model, so the original may be gone, but not silently different.
    given = config.model
    at_hand = isinstance(given, Model) or (given not in SHIPPED and Path(given).exists())
    if at_hand and load_model(given).digest() != plan.digests["model"]:
        raise InputError(
            f"The model {config.model_dump()['model']} has changed since the plan. Restore it, or start a new run."
        )
    link.channel(config.channel)
    require_same_channel(config, plan)
    for name, now in installed_versions().items():
        if (then := plan.versions.get(name, now)) != now:
            log.warning(
                f"The plan was made with {name} {then}, and this is {now}. The promise holds, but the emulated "
                "noise and fading may not be those of an unbroken run."
            )


def require_same_channel(config: Config, plan: Plan) -> None:
    if channel_digest(config.channel) != plan.digests["channel"]:
        raise InputError(
            f"The channel {config.channel.name} has changed since the plan. Restore it, or start a new run."
        )


def require_same_bench(before: BenchRecord, now: BenchRecord) -> None:
    if before.npu != now.npu and "loihi" in (before.npu, now.npu):
        raise InputError(
            f"The run began on {before.npu}, and {now.npu} is not known to give the same spikes. "
            f"Use --npu {before.npu}, or start a new run."
        )
    if change_db := now.radio.get("gain_change_db"):
        raise InputError(
            f"The path's gain has changed by {change_db:+.1f} dB since the run began. A certificate covers one "
            "path: restore the cable and attenuator, or the antennas' places, or start a new run."
        )
    for key in differences(before.radio, now.radio):
        raise InputError(
            f"The radio's {key} is {now.radio[key]!r}, but the run began with {before.radio.get(key)!r}. "
            "A certificate covers one bench: restore it, or start a new run."
        )


def find_samples(
    config: Config, model: Model, planned: dict[str, np.ndarray], track: Track
) -> tuple[Dataset, np.ndarray]:
    """The data set as it is now, and the `planned` samples' indices in it, by their content."""
    data, pool = with_outliers(config, "Train", model, *calibration_samples(config, model, track), track)
    index_of = dict(zip(_contents(pool.hashes, data.labels[pool.indices]), pool.indices, strict=True))
    indices = np.array([index_of.get(own, -1) for own in _contents(planned["hashes"], planned["labels"])])
    if len(gone := np.flatnonzero(indices < 0)) and planned["labels"][gone[0]] == OUTLIER:
        raise InputError(
            f"The outliers in {config.promise.outliers} have changed since the plan: {len(gone):,} are missing or "
            "different. Restore them, give their new place with --outliers, or start a new run."
        )
    if len(gone):
        raise InputError(
            f"The data set {config.model_dump()['data'] or 'of embedded digits'} has changed since the plan: "
            f"{len(gone):,} planned recordings are missing or different, among them number "
            f"{planned['numbers'][gone[0]]} of class {model.shape.class_list[planned['labels'][gone[0]]]}. "
            "Restore it, give its new place with --data, or start a new run."
        )
    return data, indices


def _contents(hashes: np.ndarray, labels: np.ndarray) -> Iterable[tuple[int, ...]]:
    return zip(hashes[:, FINGERPRINT].tolist(), hashes[:, TIMING].tolist(), labels.tolist(), strict=True)
