"""Who the samples are of. One person's recordings are alike, so to speak of other people each must count once."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from testbed.data.dataset import BLOCK, Dataset
from testbed.data.selection import Pool
from testbed.data.settings import Reading, Task

SUBJECTS_KEY = "subjects"  # In a model's record of its training: their names, or None if any is unknown.


def by_subject(data: Dataset, pool: Pool) -> Pool | None:
    """`pool` with a block for each subject, or None if a sample's is unknown or a recording is of several."""
    names, subjects = np.unique(data.subjects[pool.indices], return_inverse=True)
    if not len(names) or "" in names:
        return None
    # Hashes, since a schedule follows the order of the blocks, and that of names may mean something.
    digests = b"".join(hashlib.sha256(name.encode(errors="replace")).digest()[:8] for name in names)
    blocks = np.frombuffer(digests, "<u8")[subjects]
    if len(np.unique(np.column_stack([pool.hashes[:, BLOCK], blocks]), axis=0)) > pool.blocks:
        return None
    hashes = pool.hashes.copy()
    hashes[:, BLOCK] = blocks
    return replace(pool, hashes=hashes)


def without_subjects(data: Dataset, pool: Pool, names: list[str]) -> Pool:
    """These people's samples count as seen."""
    kept = ~np.isin(data.subjects[pool.indices], names)
    seen = pool.seen + int(np.count_nonzero(~kept))
    return replace(pool, indices=pool.indices[kept], hashes=pool.hashes[kept], seen=seen)


def spread_over_subjects(recordings: np.ndarray, subjects: np.ndarray, count: int) -> np.ndarray:
    """bool [sample]: the samples of `count` recordings, taking each subject's first, then each one's second, and so on.

    recordings, subjects: uint64 [sample], their hashes.
    """
    _, firsts, numbers = np.unique(recordings, return_index=True, return_inverse=True)
    # Recordings are taken as their hashes sort, since taking them as their clips turn up would favour long ones.
    order = np.argsort(subjects[firsts], kind="stable")
    owners, turns = subjects[firsts][order], np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(owners, owners)
    return np.isin(numbers, np.argsort(turns, kind="stable")[:count])


def subjects_record(data: Dataset, trained: np.ndarray) -> list[str] | None:
    names = np.unique(data.subjects[trained]).tolist()
    return None if "" in names else names


def same_subject_names(reading: Reading, task: Task) -> bool:
    """Whether people are named as they were for a model's `task`. Another pattern may give them other names."""
    return reading.clips.subject_pattern in (None, task.clips.subject_pattern)


def trained_subjects(record: dict[str, Any]) -> list[str] | None:
    """Everyone that a model was trained on, from its `header.training`, or None if that is not known."""
    own = record.get(SUBJECTS_KEY)
    earlier = trained_subjects(record["earlier"]) if "earlier" in record else []
    return None if own is None or earlier is None else own + earlier
