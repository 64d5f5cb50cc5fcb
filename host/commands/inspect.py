"""`testbed inspect`: what the testbed reads from a data set, an event file, a channel file or a model."""

import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import numpy as np
from pydantic import Field

from host.bench_file import load_config
from host.datasets import reading_without_model
from host.files import expand_home
from host.runs.records import Record
from testbed.batches import Track, untracked
from testbed.data import raw
from testbed.data.dataset import Part
from testbed.data.formats import read_recording
from testbed.data.formats.columns import names_events
from testbed.data.layouts import is_data_set, open_source
from testbed.data.layouts.folders import MissingPart, part_at
from testbed.data.names import ambiguous_names
from testbed.data.recordings import class_name
from testbed.data.settings import Reading, Task
from testbed.data.sources import Sample, Source
from testbed.data.spool import Spool
from testbed.data.survey import classes_of, measure, sensor_of
from testbed.errors import InputError
from testbed.link.channel_file import read_links
from testbed.networks.model import SHIPPED, load_model


class Range(Record):
    min: float | int
    median: float | int
    max: float | int

    @classmethod
    def of(cls, values: np.ndarray) -> "Range":
        least, median, most = np.quantile(values, [0, 0.5, 1]).tolist() if len(values) else (0.0, 0.0, 0.0)
        whole = (int(value) if value.is_integer() else value for value in (least, median, most))
        return cls(**dict(zip(cls.model_fields, whole, strict=True)))


class DataFacts(Record):
    """`sensor` is width and height. A sample's span is from its first event to its last, if it has any.

    The fields after `span_us` are for the terminal and for programs, and are no keys of `--json`.
    """

    samples: int
    classes: list[str]
    events: int
    sensor: tuple[int, int]
    span_us: Range
    parts: dict[str, int] = Field(exclude=True)
    class_sizes: list[int] = Field(exclude=True)
    unlabelled: int = Field(exclude=True)
    empty: int = Field(exclude=True)
    on_events: int = Field(exclude=True)
    recordings: int = Field(exclude=True)
    subjects: list[str] = Field(exclude=True)
    ambiguity: str | None = Field(exclude=True)


class ChannelFacts(Record):
    """`paths` and `span_ns`, from first path to last, are of each link. So is `power_db`, but for the `silent` ones."""

    links: int
    rx_antennas: int
    tx_antennas: int
    silent: int
    paths: Range
    span_ns: Range
    power_db: Range


class ModelFacts(Record):
    """`encoder` and `decoder` give each layer's neurons, and `settings` the rest of the model's header."""

    classes: list[str]
    sensor: tuple[int, int]
    input_shape: tuple[int, int, int]
    step_us: int
    encoder: dict[str, int]
    decoder: dict[str, int]
    spike_bits: int
    trained_on: str | None
    training_samples: int | None
    digest: str
    settings: dict[str, Any]


def inspect(
    path: str | Path, config: str | Path | None = None, *, track: Track = untracked, **settings: Any
) -> DataFacts | ChannelFacts | ModelFacts:
    """Read `path` as other commands would, and say what is in it.

    `config` and `settings` are as for `calibrate`; `files`, `clips` and a `model`, if one is given, matter.
    """
    if str(path) in SHIPPED and not Path(path).exists():
        return _model_facts(str(path))
    path = expand_home(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a data set, an event file, a channel file or a model.")
    arrays = _array_names(path)
    if {"header", "trained_on"} <= arrays:
        return _model_facts(path)
    if "tau" in arrays and not names_events(list(arrays)):
        return _channel_facts(path)
    request = load_config(config, settings)
    model = load_model(request.model).shape if settings.get("model") else None
    reading = request.reading if model else reading_without_model(request)
    sources = _parts(path, reading, model, track) if is_data_set(path) else [_one_file(path, reading, model)]
    return _data_facts(sources, track)


def _array_names(path: Path) -> set[str]:
    """In an `.npz` or `.mat` file. Any other has none, and its reader says what is wrong with it."""
    if path.suffix.lower() == ".mat":
        from scipy.io import whosmat

        with raw.reading(str(path)):
            try:
                return {name for name, _, _ in whosmat(path)}
            except NotImplementedError as error:
                raise raw.Unreadable(
                    "is in MATLAB's format 7.3, which is not supported. Save it with -v7."
                ) from error
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist()}
    return set()


def _one_file(path: Path, reading: Reading, model: Task | None) -> Source:
    audio = model.audio if model else reading.audio
    spool = Spool([read_recording(path, reading.over(model).files, audio)])
    return Source("", "", [Sample(str(path), spool.labels[0])], spool, reading)


def _parts(path: Path, reading: Reading, model: Task | None, track: Track) -> list[Source]:
    """Those of Train and Test that there are, or the one that `path` is."""
    sources, missing = [], []
    for part in [own] if (own := part_at(path.resolve())) else get_args(Part):
        try:
            sources.append(open_source(path, part, reading, model, track, labelled=False))
        except MissingPart as error:
            missing.append(error)
    if not sources:
        raise missing[0]
    return sources


def _data_facts(sources: list[Source], track: Track) -> DataFacts:
    measures, classes = measure(sources, track), classes_of(sources)
    samples = [sample for source in sources for sample in source.samples]
    sizes = Counter(class_name(sample.label) for sample in samples)
    first = sources[0].samples
    undeclared = {index: sample.undeclared for index, sample in enumerate(first) if sample.undeclared}
    return DataFacts(
        samples=len(samples),
        classes=classes,
        events=measures.events.sum(),
        sensor=sensor_of(sources, measures),
        span_us=Range.of((measures.last_us - measures.first_us)[measures.events > 0]),
        parts={source.part: len(source.samples) for source in sources if source.part},
        class_sizes=[sizes[name] for name in classes],
        unlabelled=sizes[""],
        empty=(measures.events == 0).sum(),
        on_events=measures.on.sum(),
        recordings=len({sample.recording or sample.name for sample in samples}),
        subjects=sorted({sample.subject for sample in samples} - {""}),
        ambiguity=ambiguous_names(undeclared, np.array([sample.label for sample in first])),
    )


def _channel_facts(path: Path) -> ChannelFacts:
    gains, delays = read_links(path)
    powers = (np.abs(gains) ** 2).mean(axis=(1, 2))
    heard = powers.any(axis=1)
    spans = [np.ptp(own[power > 0]) for own, power in zip(delays[heard], powers[heard], strict=True)]
    return ChannelFacts(
        links=len(gains),
        rx_antennas=gains.shape[1],
        tx_antennas=gains.shape[2],
        silent=(~heard).sum(),
        paths=Range.of((powers > 0).sum(axis=1)),
        span_ns=Range.of(np.round(np.array(spans) * 1e9, 6)),
        power_db=Range.of(10 * np.log10(powers[heard].sum(axis=1))),
    )


def _model_facts(name: str | Path) -> ModelFacts:
    model = load_model(name)
    shape, training = model.shape, model.header.training
    return ModelFacts(
        classes=shape.class_list,
        sensor=(shape.width, shape.height),
        input_shape=shape.input_shape,
        step_us=shape.step_us,
        encoder={layer.name: layer.size for layer in model.encoder.layers},
        decoder={layer.name: layer.size for layer in model.decoder.layers},
        spike_bits=shape.spike_bits,
        trained_on=training.get("data"),
        training_samples=training.get("samples"),
        digest=model.digest(),
        settings={
            "architecture": shape.model_dump(mode="json", exclude_none=True),
            "link": training.get("link", {}),
            "training": training.get("settings", {}),
        },
    )
