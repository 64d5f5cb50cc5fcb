"""What points share. Each thing is kept under all that it depends on, so reuse changes no result."""

import functools
import hashlib
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from host.bench.opening import Bench, open_bench
from host.bench.supplies import Supplies
from host.config import Config
from host.datasets import open_data
from testbed.batches import Track, untracked
from testbed.data.dataset import COLUMNS, Dataset
from testbed.link.signals import Capture, Pulses
from testbed.networks.model import load_model
from testbed.protocols import Radio
from testbed.twin import Estimates, Grid, Twin

Recent = Callable[[Hashable, Callable[[], Any]], Any]

# Their captures follow from the pulses and the random numbers alone, and they need no equipment.
PURE_RADIOS = ("sim", "loopback")
KEPT_MODELS = KEPT_DATA = 8
KEPT_ESTIMATES = 16  # Of 2 MB.
KEPT_CAPTURES = 64  # Batches of 3 MB.


def shared_supplies() -> Supplies:
    """Supplies for one process and one sweep, during which files are taken to stay as they are."""
    captures = _recent(KEPT_CAPTURES)

    @contextmanager
    def bench(config: Config, *others: Any, **named: Any) -> Iterator[Bench]:
        with open_bench(config, *others, **named) as opened:
            if config.radio in PURE_RADIOS:
                link = config.radio, config.channel, opened.pipeline.model.shape
                opened = replace(opened, radio=_SharedRadio(opened.radio, link, captures))
            yield opened

    data = functools.lru_cache(KEPT_DATA)(lambda *source: _Fingerprinted(open_data(*source)))
    return Supplies(
        model=functools.lru_cache(KEPT_MODELS)(load_model),
        data=lambda root, part, shape, reading, track=None: data(root, part, shape, reading),
        twin=functools.partial(_SharedTwin, kept=_recent(KEPT_ESTIMATES)),
        bench=bench,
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
    kept: Recent

    def estimate(self, grid: Grid, track: Track = untracked) -> Estimates:
        arrays = (array.tobytes() for array in (self.indices, *grid))
        key = self.model.digest(), self.link, self.channel, self.data, self.seed, *arrays
        return self.kept(key, lambda: Twin.estimate(self, grid, track))


@dataclass(frozen=True)
class _SharedRadio:
    radio: Radio
    link: Hashable
    kept: Recent

    def exchange(self, pulses: Pulses, rng: np.random.Generator) -> Capture:
        amplitudes = b"" if pulses.amplitudes is None else pulses.amplitudes.tobytes()
        sent = pulses.chips.shape, hashlib.sha256(pulses.chips.tobytes() + amplitudes).digest()
        capture, rng.bit_generator.state = self.kept(
            (self.link, sent, repr(rng.bit_generator.state)),
            lambda: (self.radio.exchange(pulses, rng), rng.bit_generator.state),
        )
        return capture

    def describe(self) -> dict[str, Any]:
        return self.radio.describe()
