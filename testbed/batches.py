"""How work is cut into batches, each with random numbers of its own."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from testbed.data.dataset import Dataset
from testbed.kernels import threaded_map
from testbed.settings import LinkSettings

if TYPE_CHECKING:
    from testbed.networks.model import Model

Item = TypeVar("Item")

LARGEST_BATCH = 250
# So that memory stays put, a batch is smaller where frames are longer, a sensor is busier or classes are many.
BATCH_CHIPS, BATCH_SPIKES, BATCH_OUTPUTS = 1_500_000, 20_000_000, 50_000
SURVEY = 8  # Samples that say how busy the data is.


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


def batch_size(model: "Model", link: LinkSettings, data: Dataset) -> int:
    shape = model.shape
    spikes = link.frame_steps * shape.inputs * (model.header.signal_rate + link.noise_rate)
    chips = (1 + shape.rx_antennas) * link.frame_steps * shape.chips_per_step
    limits = (
        BATCH_CHIPS // chips,
        int(BATCH_SPIKES / spikes),
        BATCH_OUTPUTS // (model.members * shape.classes),
    )
    return max(min(*limits, samples_at_once(data), LARGEST_BATCH), 1)


def samples_at_once(data: Dataset) -> int:
    """How many may be read together. The data may be far busier than the model expects."""
    indices = np.linspace(0, len(data.labels) - 1, SURVEY, dtype=int)
    events = sum(len(data.read(index[None]).times) for index in indices)
    return max(SURVEY * BATCH_SPIKES // max(events, 1), 1)


def map_batches(
    work: Callable[[int, np.ndarray], Item], indices: np.ndarray, size: int, track: Track, description: str
) -> Iterable[Item]:
    """`work(number, batch)` for each batch of `indices`, on threads, in order."""
    firsts = range(0, len(indices), size)

    def run(first: int) -> Any:
        return work(first // size, indices[first : first + size])

    return track(threaded_map(run, firsts), len(firsts), description)
