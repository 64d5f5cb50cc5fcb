"""A user's folder of outliers: recordings of none of the model's classes."""

from dataclasses import replace
from pathlib import Path

from testbed.batches import Track
from testbed.data.dataset import OUTLIER, Dataset, Part
from testbed.data.layouts import open_source
from testbed.data.recordings import Recordings
from testbed.data.settings import Reading, Task


def open_outliers(folder: str, part: Part, shape: Task, reading: Reading, track: Track) -> Dataset:
    """They are read, and split into parts, like any data set. Whatever their folders are called, they have no class."""
    source = open_source(Path(folder), part, reading, shape, track, labelled=False)
    samples = [sample._replace(label=shape.class_list[0]) for sample in source.samples]
    data = Recordings(replace(source, samples=samples, description=f"{part} outliers"), shape)
    data.labels[:] = OUTLIER
    return data
