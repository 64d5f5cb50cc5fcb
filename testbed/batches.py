"""How work is cut into batches, each with random numbers of its own."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from testbed.kernels import threaded_map
from testbed.settings import LinkSettings

if TYPE_CHECKING:
    from testbed.networks.model import Model

Item = TypeVar("Item")

LARGEST_BATCH = 250
BATCH_CHIPS = 1_500_000  # Longer frames go in smaller batches, so that memory stays put,
BATCH_SPIKES = 20_000_000  # and so do those of a busier sensor.


class Stream(IntEnum):
    """Uses of a seed that must not share random numbers. Stored runs depend on these values."""

    SPLIT = 0
    TWIN = 1
    ON_AIR = 2
    EVALUATION = 3
    MONITOR = 4
    EXPERIMENT = 5
    PLAYLIST = 20
    RUNNING = 21
    TUNING = 30


class Track(Protocol):
    """Passes items through, and may show how far they have got."""

    def __call__(self, items: Iterable[Item], total: int, description: str) -> Iterable[Item]: ...


def untracked(items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
    return items


def generator(seed: int, *key: int) -> np.random.Generator:
    """Random numbers that depend only on `seed` and `key`, so not on threads or on a resumed run."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def batch_size(model: "Model", link: LinkSettings) -> int:
    shape = model.shape
    spikes = link.frame_steps * shape.inputs * (model.header.signal_rate + link.noise_rate)
    chips = (1 + shape.rx_antennas) * link.frame_steps * shape.chips_per_step
    return max(min(BATCH_CHIPS // chips, int(BATCH_SPIKES / spikes), LARGEST_BATCH), 1)


def map_batches(
    work: Callable[[int, np.ndarray], Item], indices: np.ndarray, size: int, track: Track, description: str
) -> Iterable[Item]:
    """`work(number, batch)` for each batch of `indices`, on threads, in order."""
    firsts = range(0, len(indices), size)

    def run(first: int) -> Any:
        return work(first // size, indices[first : first + size])

    return track(threaded_map(run, firsts), len(firsts), description)
