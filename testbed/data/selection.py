"""Which recordings may be used: each one once, and none that a model or a run has already seen."""

from dataclasses import dataclass

import numpy as np

from testbed.batches import LARGEST_BATCH, Track, map_batches, untracked
from testbed.data.dataset import Dataset
from testbed.errors import InputError
from testbed.settings import Architecture


@dataclass(frozen=True)
class Pool:
    """Distinct recordings of a data set.

    indices: int64 [sample], in order of fingerprint, so that file names and order do not matter.
    hashes: uint64 [sample, 2], from `Dataset.identify`.
    seen, duplicates: how many recordings were left out, and why.
    """

    indices: np.ndarray
    hashes: np.ndarray
    seen: int
    duplicates: int


def unseen(
    data: Dataset, seen: np.ndarray, track: Track = untracked, among: np.ndarray | None = None
) -> Pool:
    """The recordings of `data`, or those `among` it, without repeats or the fingerprints `seen`."""
    among = np.arange(len(data.labels)) if among is None else among
    batches = map_batches(
        lambda _, batch: data.identify(batch), among, LARGEST_BATCH, track, "Reading the data"
    )
    hashes = np.concatenate([np.zeros((0, 2), np.uint64), *batches])
    known = np.isin(hashes[:, 0], seen)
    fresh = np.flatnonzero(~known)
    kept = fresh[np.unique(hashes[fresh, 0], return_index=True)[1]]
    return Pool(among[kept], hashes[kept], seen=int(known.sum()), duplicates=len(fresh) - len(kept))


def require_fit(data: Dataset, shape: Architecture) -> None:
    """Refuse data of another sensor size, or with a class that the model lacks."""
    if (data.width, data.height) != (shape.width, shape.height) or data.labels.max() >= shape.classes:
        raise InputError(
            f"The model takes {shape.width} × {shape.height} pixels and classes 0 to {shape.classes - 1}, but "
            f"the {data.description} have {data.width} × {data.height} pixels and classes up to "
            f"{data.labels.max()}. Use a model trained for this data."
        )
