"""A user's folder of outliers: recordings of none of the model's classes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from host.config import Config
from host.progress import log
from host.wording import count_samples
from testbed.batches import Stream, Track, generator
from testbed.data.dataset import OUTLIER, Dataset, Part
from testbed.data.joined import Joined
from testbed.data.layouts import open_source
from testbed.data.leakage import refuse_ambiguous_names
from testbed.data.recordings import Recordings
from testbed.data.selection import Pool, unseen, used_hashes
from testbed.data.settings import Reading, Task
from testbed.errors import InputError
from testbed.networks.model import Model

ON_AIR = 1_000  # Recordings at most. With fewer at hand,
TWIN_SHARE = 4  # the twin gets one in so many.


def open_outliers(folder: str, part: Part, shape: Task, reading: Reading, track: Track) -> Dataset:
    """They are read, and split into parts, like any data set. Whatever their folders are called, they have no class."""
    # They count by recording, so their names need not say who they are of.
    nobody = {"subject_pattern": None}
    reading = reading._replace(clips=reading.clips.model_copy(update=nobody))
    shape = shape.model_copy(update={"clips": shape.clips.model_copy(update=nobody)})
    source = open_source(Path(folder), part, reading, shape, track, labelled=False)
    # Until the names are checked, each folder is a class, since its files may be numbered like another's.
    kinds = {kind: str(number) for number, kind in enumerate(sorted({own.label for own in source.samples}))}
    samples = [sample._replace(label=kinds[sample.label]) for sample in source.samples]
    shape = shape.model_copy(update={"classes": len(kinds), "class_names": ()})
    data = Recordings(replace(source, samples=samples, description=f"{part} outliers"), shape)
    refuse_ambiguous_names(data)
    data.labels[:] = OUTLIER
    return data


def with_outliers(
    config: Config, part: Part, model: Model, data: Dataset, pool: Pool, track: Track, *seen: np.ndarray
) -> tuple[Dataset, Pool]:
    """`data` and its `pool`, followed by the outliers that `config` makes a promise of, if it does.

    Those that the model or the pool has, or that have a hash in `seen`, are left out.
    """
    if not (folder := config.promise.outliers):
        return data, pool
    others = open_outliers(folder, part, model.shape, config.reading, track)
    own = unseen(others, np.concatenate([model.trained_on, used_hashes(pool.hashes), *seen]), track)
    counted = (
        f"{count_samples(len(own.indices), own.blocks, others.description)} are usable, leaving out "
        f"{own.seen:,} that were seen before or are in the data, and {own.duplicates:,} duplicates"
    )
    if not own.blocks:
        others_too = ", nor the runs of --like" * bool(config.like)
        raise InputError(f"In {folder}, {counted}. Bring outliers that the model has not seen{others_too}.")
    log.info(f"{counted}.")
    indices = np.append(pool.indices, len(data.labels) + own.indices)
    return Joined(data, others), replace(pool, indices=indices, hashes=np.vstack([pool.hashes, own.hashes]))


def split_outliers(data: Dataset, pool: Pool, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions in `pool` of the outliers for the air and for the twin, each in random order."""
    places = np.flatnonzero(data.labels[pool.indices] == OUTLIER)
    own = replace(pool, indices=pool.indices[places], hashes=pool.hashes[places])
    on_air, others = own.split(
        min(ON_AIR, own.blocks - own.blocks // TWIN_SHARE), generator(seed, Stream.SPLIT, 2)
    )
    return places[on_air], places[others[:ON_AIR]]
