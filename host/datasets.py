"""The data that a configuration names."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from host.config import GIVEN_DATA, Config
from testbed.batches import Track, untracked
from testbed.data.dataset import Dataset, Part
from testbed.data.digits import SIDE, Digits
from testbed.data.layouts import open_source
from testbed.data.layouts.folders import MissingPart
from testbed.data.programs import ProgramData
from testbed.data.recordings import Recordings
from testbed.data.settings import Audio, Reading, Task
from testbed.data.sources import Source
from testbed.data.survey import survey
from testbed.errors import InputError
from testbed.networks.settings import Architecture


def open_data(
    data: str | ProgramData | None,
    part: Part,
    shape: Task,
    reading: Reading | None = None,
    track: Track = untracked,
) -> Dataset:
    """One part of a folder or of the embedded digits, or all of a program's samples, as a model sees them.

    What `reading` leaves open is as it was in training, so that clips are not mistaken for independent samples.
    """
    if data is None:
        return _digits(part, shape)
    return Recordings(_source(data, part, reading or Reading(), shape, track), shape)


def open_training_data(config: Config, track: Track) -> tuple[Dataset, Architecture]:
    """The `Train` part, and the bench file's architecture with its gaps filled from the data."""
    if config.data is None:
        return _digits("Train", config.architecture), config.architecture
    given, reading = config.architecture.model_dump(exclude_unset=True), reading_without_model(config)
    source = _source(config.data, "Train", reading, None, track)
    others, sensor_known = [], given.keys() >= {"width", "height"}
    if source.part and not sensor_known and not all(source.store.sensor):
        with suppress(MissingPart):
            others.append(_source(config.data, "Test", reading, None, track))
    found = survey(
        source, others, config.architecture.start_us, config.link.signal_steps, sensor_known, track
    )
    as_read = {"clips": source.reading.clips, "files": source.reading.files, "audio": found.get("audio")}
    try:
        shape = Architecture.model_validate(found | given | as_read)
    except ValidationError as error:
        reason = error.errors()[0]
        cause = f"{' '.join(map(str, reason['loc']))} {reason['msg'].removeprefix('Value error, ')}"
        raise InputError(
            f"The {source.description} have {found['width']} × {found['height']} pixels and {found['classes']} "
            f"classes, which no model fits: {cause}."
        ) from error
    return Recordings(source, shape), shape


def open_source_of(config: Config, part: Part, track: Track) -> Source:
    """One part of the data that `config` names, before there is a model to read it for."""
    assert config.data is not None
    return _source(config.data, part, reading_without_model(config), None, track)


def reading_without_model(config: Config) -> Reading:
    """With the bench file's `[architecture]` in a model's place."""
    task = config.architecture
    audio = task.model_dump(exclude_unset=True, include={"step_us"})
    audio |= task.audio.model_dump(exclude_unset=True) if task.audio else {}
    return config.reading.over(task)._replace(audio=Audio(**audio))


def _source(
    data: str | ProgramData, part: Part, reading: Reading, model: Task | None, track: Track
) -> Source:
    if data == GIVEN_DATA:
        raise InputError(
            "This run's samples came from a program, and are not stored. Give them again as `data`."
        )
    if isinstance(data, ProgramData):
        return data.source(reading.over(model))
    return open_source(Path(data), part, reading, model, track)


def _digits(part: Part, shape: Task) -> Digits:
    if (shape.input_shape, shape.downsample, shape.start_us) != ((2, SIDE, SIDE), 1, 0) or (
        shape.classes < 10 or shape.class_names
    ):
        raise InputError(
            f"The model takes {shape.width} × {shape.height} pixels and {shape.classes} classes, and does not fit the "
            f"embedded digits, which are ten, {SIDE} × {SIDE} and not downsampled. Give its own data with --data."
        )
    return Digits(part)
