"""Which recordings may be used: each one once, and none that a model or a run has already seen."""

from dataclasses import dataclass, replace

import numpy as np

from testbed.batches import LARGEST_BATCH, Track, map_batches, untracked
from testbed.data.dataset import BLOCK, COLUMNS, FINGERPRINT, UNCUT, Dataset


@dataclass(frozen=True)
class Pool:
    """Distinct recordings of a data set.

    indices: int64 [sample], in order of fingerprint, so that file names and order do not matter.
    hashes: uint64 [sample, column], from `Dataset.identify`.
    seen, duplicates: how many samples were left out, and why.
    """

    indices: np.ndarray
    hashes: np.ndarray
    seen: int
    duplicates: int

    @property
    def blocks(self) -> int:
        """How many of the samples are independent."""
        return len(np.unique(self.hashes[:, BLOCK]))

    def split(self, blocks: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Positions of the samples of this many random blocks, and of all others, each in random order."""
        order = rng.permutation(len(self.indices))
        # Blocks are drawn evenly. Taking them as their clips turn up would favour long recordings.
        distinct, numbers = np.unique(self.hashes[order, BLOCK], return_inverse=True)
        ranks = (
            np.arange(len(order)) if len(distinct) == len(order) else rng.permutation(len(distinct))[numbers]
        )
        return order[ranks < blocks], order[ranks >= blocks]

    def touches(self, marks: np.ndarray) -> np.ndarray:
        """bool [sample]: whether it is from a recording with one of these `used_hashes`."""
        return _touched(self.hashes, self.hashes[:, BLOCK], marks)

    def split_beside(
        self, used: np.ndarray, blocks: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `split`, but the blocks are none of the `used`, bool [sample], which come last among the others."""
        fresh = np.flatnonzero(~used)
        drawn, others = replace(self, indices=self.indices[fresh], hashes=self.hashes[fresh]).split(
            blocks, rng
        )
        return fresh[drawn], np.append(fresh[others], rng.permutation(np.flatnonzero(used)))


def used_hashes(hashes: np.ndarray) -> np.ndarray:
    """uint64: what to remember of samples that were used, so that they and their recordings are known again."""
    return np.unique(hashes[:, [FINGERPRINT, BLOCK, UNCUT]])


def unseen(
    data: Dataset, seen: np.ndarray, track: Track = untracked, among: np.ndarray | None = None
) -> Pool:
    """The samples of `data`, or those `among` it, without repeats, and from no recording with a mark in `seen`."""
    among = np.arange(len(data.labels)) if among is None else among
    batches = map_batches(
        lambda _, batch: data.identify(batch), among, LARGEST_BATCH, track, "Reading the data"
    )
    hashes = np.concatenate([np.zeros((0, len(COLUMNS)), np.uint64), *batches])
    fingerprints, blocks = hashes[:, FINGERPRINT], _joined_blocks(hashes)
    known = _touched(hashes, blocks, seen)
    fresh = np.flatnonzero(~known)
    kept = fresh[np.unique(fingerprints[fresh], return_index=True)[1]]
    hashes[:, BLOCK] = blocks
    return Pool(among[kept], hashes[kept], seen=int(known.sum()), duplicates=len(fresh) - len(kept))


def _touched(hashes: np.ndarray, blocks: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return np.isin(blocks, blocks[np.isin(hashes[:, [FINGERPRINT, BLOCK, UNCUT]], marks).any(axis=1)])


def _joined_blocks(hashes: np.ndarray) -> np.ndarray:
    """Each sample's block, where recordings that share a clip are one, whatever they are called."""
    if np.array_equal(hashes[:, FINGERPRINT], hashes[:, BLOCK]):
        return hashes[:, BLOCK]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names, nodes = np.unique(hashes[:, [BLOCK, FINGERPRINT]], return_inverse=True)
    nodes = nodes.reshape(-1, 2)
    links = coo_array((np.ones(len(nodes)), tuple(nodes.T)), shape=(len(names),) * 2)
    _, components = connected_components(links)
    lowest = np.full(len(names), np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(lowest, components[nodes[:, 0]], hashes[:, BLOCK])
    return lowest[components[nodes[:, 0]]]
