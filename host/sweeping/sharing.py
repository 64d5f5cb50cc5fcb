"""What points share. Each thing is kept under all that it depends on, so reuse changes no result."""

import functools
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from host.bench.loaders import Loaders
from host.config import Config
from host.datasets import open_data
from testbed.batches import Track, untracked
from testbed.belief import DRAWS
from testbed.data.dataset import COLUMNS, Dataset
from testbed.networks.model import load_model
from testbed.thresholds import Grid
from testbed.twin import Simulation, Twin

Recent = Callable[[Any, Callable[[], Any]], Any]

# Their captures follow from the signal and the random numbers alone, and they need no equipment.
PURE_RADIOS = ("sim", "loopback")
KEPT_MODELS = KEPT_DATA = 8
KEPT_SIMULATIONS = 1 + DRAWS


def cached_loaders() -> Loaders:
    """Loaders for one process and one sweep, during which files are taken to stay as they are."""
    data = functools.lru_cache(KEPT_DATA)(lambda *source: _Fingerprinted(open_data(*source)))
    return Loaders(
        model=functools.lru_cache(KEPT_MODELS)(load_model),
        data=lambda root, part, shape, reading, track=None: data(root, part, shape, reading),
        twin=functools.partial(_SharedTwin, kept=_recent(KEPT_SIMULATIONS)),
    )


def twin_of(config: Config) -> Hashable:
    """Equal for points that are likely to share a twin, and so are best run by one worker."""
    return config.model, config.data, config.method, config.link, config.twin_channel, config.seed


def _recent(size: int) -> Recent:
    """`recent(key, compute)` calls `compute` unless `key` is among the last `size` that were asked for."""
    return cached(LRUCache(size), key=lambda key, _: key, lock=threading.Lock())(lambda _, compute: compute())


class _Fingerprinted:
    """A data set whose recordings are each read once for their fingerprint."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._hashes = np.zeros((len(data.labels), len(COLUMNS)), np.uint64)
        self._known = np.zeros(len(data.labels), bool)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._data, name)

    def identify(self, indices: np.ndarray) -> np.ndarray:
        if not self._known[indices].all():
            self._hashes[indices] = self._data.identify(indices)
            self._known[indices] = True
        return self._hashes[indices]


@dataclass(frozen=True)
class _SharedTwin(Twin):
    kept: Recent = field(kw_only=True)

    def simulate(self, grid: Grid, track: Track = untracked) -> Simulation:
        link = self.link.model.digest(), self.link.settings, self.link.own
        rows = self.data, self.indices.tobytes(), self.levels_db, self.silent, self.scene
        return self.kept(
            (link, rows, self.channel, self.links, self.seed, grid), lambda: Twin.simulate(self, grid, track)
        )
