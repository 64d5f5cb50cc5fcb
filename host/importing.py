"""What every imported network needs around it: a sensor, classes, a hop code, and a word on its training."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from host.bench_file import SENSOR_SETTINGS, override
from host.config import Config
from host.datasets import open_data
from testbed.batches import Stream, Track, generator
from testbed.data.dataset import Part
from testbed.data.layouts.folders import MissingPart, part_at
from testbed.data.leakage import training_record
from testbed.data.selection import unseen, used_hashes
from testbed.data.settings import Task
from testbed.data.subjects import SUBJECTS_KEY
from testbed.errors import InputError
from testbed.link.hopping import design_hops
from testbed.networks.graph import Network
from testbed.networks.model import Header, Imported, Model
from testbed.networks.settings import Architecture

NONE = "none"  # As `trained_on`: none of the data that the model will be given.
SIGNAL_RATE = 0.036  # N-MNIST's, in steps of 7.5 ms.


def require_step(given: dict[str, Any], option: str) -> None:
    """The default step belongs to the default sensor, N-MNIST's. For any other it would be a guess."""
    if (
        "step_us" not in given
        and not given.get("audio")
        and architecture(given).input_shape != Task().input_shape
    ):
        raise InputError(
            f"The network does not say how much of a recording makes one step. Give {option}, in microseconds, "
            "as it was in training."
        )


def architecture(given: dict[str, Any], split: int | None = None, classes: int | None = None) -> Architecture:
    """The `given` settings, around a network with `split` neurons at its split and `classes` outputs."""
    fixed: dict[str, Any] = {"equaliser": "classical", "spike_bits": 1}
    if split and classes:
        fixed |= {"split_neurons": split, "classes": classes}
        if given.get("class_names") and len(given["class_names"]) != classes:
            raise InputError(
                f"The network has {classes} outputs, and {len(given['class_names'])} classes are named."
            )
    for name in fixed.keys() & given.keys():
        if given[name] != fixed[name]:
            raise InputError(
                f"architecture.{name} is {given[name]!r}, and this network needs {fixed[name]!r}. Remove it."
            )
    try:
        return Architecture.model_validate(given | fixed)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{' '.join(map(str, problem['loc']))} {problem['msg'].removeprefix('Value error, ')}"
        raise InputError(f"No model fits this network: {cause.strip()}.") from error


def imported_model(
    networks: tuple[Network, Network],
    shape: Architecture,
    config: Config,
    origin: dict[str, Any],
    signal_rate: float | None,
    trained_on: Any,
    recordings: tuple[int, int] | None,
    track: Track,
) -> Model:
    """`origin` holds the fields of `Imported`, but for `trained_on`."""
    if signal_rate is not None and not 0 < signal_rate < 1:
        raise InputError(
            f"The signal rate is a share of the inputs, between 0 and 1, but it is {signal_rate}."
        )
    said = (
        "unknown"
        if trained_on is None
        else NONE
        if isinstance(trained_on, str) and trained_on == NONE
        else "listed"
    )
    if recordings and said != "listed":
        raise InputError("--recordings counts within a data set. Name that with --trained-on.")
    hashes, record = np.zeros(0, np.uint64), dict[str, Any]()
    if said == "listed":
        hashes, record = _training_set(trained_on, recordings, shape, config, track)
    header = Header(
        architecture=shape,
        signal_rate=signal_rate or SIGNAL_RATE,
        training=record | {"link": config.link.model_dump(include=SENSOR_SETTINGS)},
        imported=Imported(trained_on=said, **origin),
    )
    model = Model(header, *networks, design_hops(shape, generator(config.seed, Stream.SPLIT, 2)), hashes)
    model.check()
    return model


def _training_set(
    given: Any, recordings: tuple[int, int] | None, shape: Architecture, config: Config, track: Track
) -> tuple[np.ndarray, dict[str, Any]]:
    """Hashes and record of a data set's Train part, of the part that is named, or of all that has no parts."""
    source = override({}, {"data": given}).data
    named = part_at(Path(source).resolve()) if isinstance(source, str) else None
    first, last = recordings or (-np.inf, np.inf)
    hashes: list[np.ndarray] = []
    record: dict[str, Any] = {}
    parts: tuple[Part, ...] = (
        (named,) if named else ("Train", "Test") if isinstance(source, str) else ("Train",)
    )
    for part in parts:
        try:
            data = open_data(source, part, shape, config.reading, track)
        except MissingPart:
            continue
        pool = unseen(
            data,
            np.zeros(0, np.uint64),
            track,
            np.flatnonzero((first <= data.numbers) & (data.numbers <= last)),
        )
        if len(pool.indices):
            hashes.append(used_hashes(pool.hashes))
            own = {"data": data.description, "samples": len(pool.indices)}
            # A record is of one part, so with two it does not list everyone.
            record = (
                record | {SUBJECTS_KEY: None} if record else own | training_record(data, pool.indices, shape)
            )
        if data.has_parts:
            break
    if not hashes:
        numbered = f" numbered {first} to {last}" if recordings else ""
        raise InputError(f"--trained-on names no recordings{numbered}. Check it, and --recordings.")
    return np.unique(np.concatenate(hashes)), record
