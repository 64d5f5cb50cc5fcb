"""What training takes from the data, where the bench file is silent."""

import numpy as np

from testbed.batches import LARGEST_BATCH, Track, map_batches
from testbed.data.raw import extent
from testbed.data.recordings import class_name
from testbed.data.sources import Source
from testbed.settings import Architecture


def survey(
    source: Source, clip_us: int | None, start_us: int, signal_steps: int, track: Track
) -> dict[str, object]:
    """The sensor's size, the classes, and a step with which the signal covers a typical recording or a clip."""

    def look(_: int, batch: np.ndarray) -> tuple[tuple[int, int], np.ndarray]:
        raw = source.read(batch)
        return extent(raw), raw.times[raw.bounds[1:][np.diff(raw.bounds) > 0] - 1]

    size = 1 if source.spool else LARGEST_BATCH  # Spooled recordings may be long.
    sizes, ends = zip(
        *map_batches(look, np.arange(len(source.names)), size, track, "Measuring the data"), strict=True
    )
    width, height = np.max(sizes, axis=0).tolist()
    names = sorted(
        {class_name(label) for label in source.labels}, key=lambda name: (len(name) * name.isdecimal(), name)
    )
    duration = clip_us or np.median(np.concatenate([*ends, [1]]))
    step_us, usual = max(round((duration - start_us) / signal_steps), 1), Architecture().step_us
    return {
        "width": width,
        "height": height,
        "classes": len(names),
        "class_names": () if names == list(map(str, range(len(names)))) else tuple(names),
        # N-MNIST's recordings run a little over their three saccades, which the usual step covers exactly.
        "step_us": usual if abs(step_us - usual) < usual / 10 else step_us,
    }
