"""What the data is like: the sizes that training takes from it, and how well it fills a frame."""

import numpy as np

from testbed.batches import LARGEST_BATCH, Track, map_batches
from testbed.data.dataset import Dataset
from testbed.data.raw import extents
from testbed.data.recordings import class_name
from testbed.data.settings import Task
from testbed.data.sources import Source
from testbed.errors import InputError
from testbed.settings import LinkSettings

FIT_SAMPLES = 15


def survey(
    source: Source, clip_us: int | None, start_us: int, signal_steps: int, sensor_known: bool, track: Track
) -> dict[str, object]:
    """The sensor's size, the classes, and a step with which the signal covers a typical recording or a clip."""

    def look(_: int, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raw = source.read(batch)
        return extents(raw), raw.times[raw.bounds[1:][np.diff(raw.bounds) > 0] - 1]

    size = 1 if source.spool else LARGEST_BATCH  # Spooled recordings may be long.
    sizes, ends = zip(
        *map_batches(look, np.arange(len(source.names)), size, track, "Measuring the data"), strict=True
    )
    width, height = np.concatenate(sizes).max(axis=0).tolist()
    if not sensor_known:
        _refuse_strays(np.concatenate(sizes), source)
    names = sorted(
        {class_name(label) for label in source.labels}, key=lambda name: (len(name) * name.isdecimal(), name)
    )
    duration = clip_us or np.median(np.concatenate([*ends, [1]]))
    step_us, usual = max(round((duration - start_us) / signal_steps), 1), Task().step_us
    return {
        "width": width,
        "height": height,
        "classes": len(names),
        "class_names": () if names == list(map(str, range(len(names)))) else tuple(names),
        # N-MNIST's recordings run a little over their three saccades, which the usual step covers exactly.
        "step_us": usual if abs(step_us - usual) < usual / 10 else step_us,
    }


def poor_fit(data: Dataset, shape: Task, link: LinkSettings) -> str | None:
    """A remark if typical samples are far longer, shorter or emptier than a frame's signal."""
    indices = np.linspace(0, len(data.labels) - 1, FIT_SAMPLES, dtype=int)
    times = (data.read(index[None]).times for index in indices)
    events, duration = np.median([(len(own), own.max(initial=0)) for own in times], axis=0)
    window = link.signal_steps * shape.step_us
    lasts = f"A typical sample lasts {duration / 1e3:,.4g} ms, and a frame shows {window / 1e3:,.4g} ms."
    if events < link.signal_steps:
        return f"A typical sample has only {events:,.0f} events. Check that t, start_us and cut_us are in µs."
    if duration > 2 * window:
        return f"{lasts} The rest is unused: to use it, set clips.cut_us."
    return f"{lasts} Check that t is in µs." if duration < window / 4 else None


def _refuse_strays(sizes: np.ndarray, source: Source) -> None:
    """One damaged event must not set the sensor's size."""
    usual = np.quantile(sizes, 0.98, axis=0, method="lower")
    if len(sizes) >= 50 and (stray := (sizes > 1.25 * usual).any(axis=1)).any():
        raise InputError(
            f"{source.names[stray.argmax()]} has an event outside the {usual[0]} × {usual[1]} pixels that nearly all "
            "other recordings span. Remove it, or set architecture.width and height."
        )
