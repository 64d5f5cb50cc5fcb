"""What the data is like: its sizes, and how well it fills a frame."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from testbed.batches import LARGEST_BATCH, Track, map_batches
from testbed.data.dataset import Dataset
from testbed.data.raw import COORDINATE_BITS, extents
from testbed.data.recordings import class_name
from testbed.data.settings import Task
from testbed.data.sources import Source
from testbed.errors import InputError
from testbed.settings import LinkSettings

FIT_SAMPLES = 15


class Measures(NamedTuple):
    """Of each sample, int64: its events, how many of them are on, the first's and last's time, and its extent."""

    events: np.ndarray
    on: np.ndarray
    first_us: np.ndarray
    last_us: np.ndarray
    width: np.ndarray
    height: np.ndarray


def measure(sources: Sequence[Source], track: Track) -> Measures:
    """The samples of all `sources`, in turn."""
    return Measures(*np.concatenate([_measure(source, track) for source in sources], axis=1))


def sensor_of(sources: Sequence[Source], measures: Measures) -> tuple[int, int]:
    """The width and height that the files state, or else the least that hold their events."""
    sizes = [source.store.sensor for source in sources] + [(measures.width.max(), measures.height.max())]
    width, height = np.max(sizes, axis=0).tolist()
    return width, height


def classes_of(sources: Sequence[Source]) -> list[str]:
    """In the data set's own order, or else numbers by value and then names by the alphabet."""
    labels = {sample.label for source in sources for sample in source.samples}
    names, order = {class_name(label) for label in labels if label}, list(map(class_name, sources[0].classes))
    by_name = sorted(names, key=lambda name: (len(name) * name.isdecimal(), name))
    return [name for name in dict.fromkeys(order + by_name) if name in names]


def survey(
    train: Source,
    others: Sequence[Source],
    start_us: int,
    signal_steps: int,
    sensor_known: bool,
    track: Track,
) -> dict[str, Any]:
    """A `Task`'s sensor and classes, and a step with which the signal covers a typical recording or a clip.

    The sensor also holds the events of the `others`, so that the model can be tested on them.
    """
    sources = [train, *others]
    measures, names = measure(sources, track), classes_of([train])
    if not sensor_known and not all(train.store.sensor):
        _refuse_strays(measures, sources)
    width, height = sensor_of(sources, measures)
    own = slice(len(train.samples))
    ends = measures.last_us[own][measures.events[own] > 0]
    duration = train.reading.clips.cut_us or np.median(np.append(ends, 1))
    step_us, usual = max(round((duration - start_us) / signal_steps), 1), Task().step_us
    found = {
        "width": width,
        "height": height,
        "polarities": 2 if 0 < measures.on.sum() < measures.events.sum() else 1,
        "classes": len(names),
        "class_names": () if names == list(map(str, range(len(names)))) else tuple(names),
        # N-MNIST's recordings run a little over their three saccades, which the usual step covers exactly.
        "step_us": usual if abs(step_us - usual) < usual / 10 else step_us,
    }
    audio = train.reading.audio
    return found | {"audio": audio, "step_us": audio.step_us} if train.is_sound else found


def poor_fit(data: Dataset, shape: Task, link: LinkSettings) -> str | None:
    """A remark if typical samples are far longer, shorter or emptier than a frame's signal."""

    def size(index: int) -> tuple[int, int]:
        counts, ends = zip(
            *((len(own.times), own.times.max(initial=0)) for own in data.pieces(index)), strict=True
        )
        return sum(counts), max(ends)

    indices = np.linspace(0, len(data.labels) - 1, FIT_SAMPLES, dtype=int)
    events, duration = np.median(list(map(size, indices)), axis=0)
    window = link.signal_steps * shape.step_us
    lasts = f"A typical sample lasts {duration / 1e3:,.4g} ms, and a frame shows {window / 1e3:,.4g} ms."
    if events < link.signal_steps:
        return f"A typical sample has only {events:,.0f} events. Check that t, start_us and cut_us are in µs."
    if duration > 2 * window:
        return f"{lasts} The rest is unused: to use it, set clips.cut_us."
    return f"{lasts} Check that t is in µs, or set files.time_unit." if duration < window / 4 else None


def _measure(source: Source, track: Track) -> np.ndarray:
    def look(_: int, batch: np.ndarray) -> np.ndarray:
        table = np.zeros((len(Measures._fields), len(batch)), np.int64)
        own = Measures(*table)
        for rows, raw in source.store.pieces(batch):
            sizes = np.diff(raw.bounds)
            filled = sizes > 0
            rows, firsts, lasts = rows[filled], raw.bounds[:-1][filled], raw.bounds[1:][filled] - 1
            own.first_us[rows] = np.where(own.events[rows], own.first_us[rows], raw.times[firsts])
            own.last_us[rows] = raw.times[lasts]
            own.events[rows] += sizes[filled]
            own.on[rows] += np.add.reduceat(raw.pixels >> 2 * COORDINATE_BITS, firsts).astype(np.int64)
            for most, extent in zip((own.width, own.height), extents(raw)[filled].T, strict=True):
                most[rows] = np.maximum(most[rows], extent)
        return table

    samples = np.arange(len(source.samples))
    return np.concatenate(
        list(map_batches(look, samples, LARGEST_BATCH, track, "Measuring the data")), axis=1
    )


def _refuse_strays(measures: Measures, sources: Sequence[Source]) -> None:
    """One damaged event must not set the sensor's size."""
    sizes = np.column_stack([measures.width, measures.height])
    usual = np.quantile(sizes, 0.98, axis=0, method="lower")
    if len(sizes) >= 50 and (stray := (sizes > 1.25 * usual).any(axis=1)).any():
        name = [sample.name for source in sources for sample in source.samples][stray.argmax()]
        raise InputError(
            f"{name} has an event outside the {usual[0]} × {usual[1]} pixels that nearly all "
            "other recordings span. Remove it, or set architecture.width and height."
        )
