"""Samples that a program gives, as Tonic's and torch's data sets do. Neither library is imported."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from testbed.data.formats.arrays import as_text, read_arrays
from testbed.data.raw import Chunk, gather, reading
from testbed.data.settings import Files, Reading
from testbed.data.sources import Sample, Source
from testbed.data.spool import Spool
from testbed.errors import InputError

SECOND_LOOKS = 20
CACHES = "DiskCachedDataset", "MemoryCachedDataset", "CachedDataset", "AugDiskCachedDataset"
DEEPEST_WRAPPER = 8


class Origin(NamedTuple):
    """The data set that a sample first came from, its index there, and whether it has been cut since."""

    data: Any
    place: int
    is_cut: bool = False


class ProgramData:
    """`(events, label)` pairs, or `(events, label, recording)` for clips. They are read once, when first needed."""

    def __init__(self, samples: Any) -> None:
        if not hasattr(samples, "__iter__") and not hasattr(samples, "__getitem__"):
            raise InputError(f"data must be a path or a data set of (events, label) pairs, not {samples!r}.")
        self._samples = samples
        self._sources: dict[tuple[str | None, str | None], Source] = {}

    def source(self, settings: Reading) -> Source:
        key = settings.files.time_unit, settings.files.columns
        if key not in self._sources:
            self._sources[key] = _read(self._samples, settings.files)
        return replace(self._sources[key], reading=settings)


def _read(data: Any, files: Files) -> Source:
    samples: list[Sample] = []

    def decode() -> Iterator[Chunk]:
        # Tonic's and torch's data sets have a length, and need not raise IndexError past it.
        indexed = hasattr(data, "__len__") and not hasattr(data, "__iter__")
        for number, given in enumerate(map(data.__getitem__, range(len(data))) if indexed else data):
            if not isinstance(given, tuple | list) or len(given) not in (2, 3):
                raise InputError(
                    f"Sample {number} of the data is not (events, label) or (events, label, recording)."
                )
            if any(np.size(np.asarray(value)) != 1 for value in given[1:]):
                raise InputError(
                    f"Sample {number} of the data has several labels. Give its class as one value."
                )
            label, *recording = (np.asarray(value).item() for value in given[1:])
            samples.append(Sample(f"sample {number}", as_text(label), "".join(map(str, recording))))
            yield _events(given[0], number, files)

    spool = Spool(decode())
    if not samples:
        raise InputError("The data yields no samples. An iterator can be read only once.")
    if hasattr(data, "__getitem__"):
        _refuse_random(data, spool, min(len(samples), SECOND_LOOKS), files)

    origins = _origins(data, len(samples))
    wholes: dict[tuple[int, int], Origin] = {(id(own.data), own.place): own for own in origins if own.is_cut}
    if _hides_clips(origins, samples):
        raise InputError(
            "The data is made from a data set of clips, such as Tonic's SlicedDataset, in a way that hides which "
            "recording each is from. Counted as independent, they would make the certificate wrong. Give that "
            "data set itself, or a Subset of it, or yield (events, label, recording)."
        )
    places = {key: place for place, key in enumerate(wholes)}
    return Source(
        "recordings given by a program",
        "",
        list(map(_with_people, samples, origins)),
        spool,
        Reading(),
        uncut={index: places[id(own.data), own.place] for index, own in enumerate(origins) if own.is_cut},
        wholes=Spool(_events(own.data[own.place][0], own.place, files) for own in wholes.values()),
    )


def _events(events: Any, number: int, files: Files) -> Chunk:
    with reading(f"Sample {number} of the data"):
        # A mapping or a data frame has a list for each column.
        names = list(events.keys() if hasattr(events, "keys") else getattr(events, "columns", ()))
        arrays = {str(name): np.asarray(events[name]) for name in names} or {"events": np.asarray(events)}
        return gather(read_arrays(arrays, files))


def _refuse_random(data: Any, spool: Spool, count: int, files: Files) -> None:
    for number in range(count):
        first = np.concatenate([raw.pixels for _, raw in spool.pieces(np.array([number]))])
        if not np.array_equal(np.sort(first), np.sort(_events(data[number][0], number, files).pixels)):
            raise InputError(
                f"Sample {number} of the data has other events each time it is read, so training samples "
                "could not be told from new ones. Give the data set without its random transform."
            )


def _origins(data: Any, count: int) -> list[Origin]:
    """Of each of the `count` samples, through the wrappers that say where theirs are from."""
    kinds = _kinds(data)
    if hasattr(data, "slice_dataset_map"):
        inner = _origins(data.dataset, len(data.dataset))
        return [inner[place]._replace(is_cut=True) for place, _ in data.slice_dataset_map]
    if "Subset" in kinds:
        inner = _origins(data.dataset, len(data.dataset))
        return [inner[place] for place in data.indices]
    if "ConcatDataset" in kinds:
        return [origin for each in data.datasets for origin in _origins(each, len(each))]
    if kinds.intersection(CACHES) and data.dataset is not None:
        return _origins(data.dataset, count)
    return [Origin(data, place) for place in range(count)]


def _kinds(data: Any) -> set[str]:
    return {kind.__name__ for kind in type(data).__mro__}


def _has_trials(data: Any) -> bool:
    """Tonic's DVSGesture lists its files as `data`, each in the folder of its trial, such as user01_led."""
    return "DVSGesture" in _kinds(data) and hasattr(data, "data")


def _with_people(sample: Sample, origin: Origin) -> Sample:
    """With the trial and the subject that Tonic's DVSGesture and SHD keep beside their samples."""
    data, place, _ = origin
    if _has_trials(data):
        trial = Path(data.data[place]).parent.name
        return sample._replace(recording=sample.recording or trial, subject=trial.partition("_")[0])
    speakers = getattr(data, "speaker", "")
    return sample._replace(subject=as_text(speakers[place])) if isinstance(speakers, np.ndarray) else sample


def _hides_clips(origins: list[Origin], samples: list[Sample]) -> bool:
    """Whether samples that name no recording come through an unknown wrapper around a data set of clips."""
    unnamed = {
        id(own.data): own.data for own, sample in zip(origins, samples, strict=True) if not sample.recording
    }
    level = [inner for data in unnamed.values() for inner in _held_by(data)]
    for _ in range(DEEPEST_WRAPPER):
        if any(hasattr(data, "slice_dataset_map") or _has_trials(data) for data in level):
            return True
        level = list({id(inner): inner for data in level for inner in _held_by(data)}.values())
    return False


def _held_by(wrapper: Any) -> Iterable[Any]:
    """The data sets among an object's attributes."""
    for value in getattr(wrapper, "__dict__", {}).values():
        for each in value[:SECOND_LOOKS] if isinstance(value, list | tuple) else [value]:
            if (
                hasattr(each, "__dict__")
                and hasattr(each, "__len__")
                and not isinstance(each, type | Mapping)
            ):
                yield each
