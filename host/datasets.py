"""The data that a configuration names."""

from pathlib import Path

from pydantic import ValidationError

from host.config import GIVEN_DATA, Config
from testbed.batches import Track, untracked
from testbed.data.dataset import Dataset, Part
from testbed.data.digits import SIDE, Digits
from testbed.data.recordings import Recordings
from testbed.data.settings import Clips, Reading
from testbed.data.sources import Source, folder_source
from testbed.data.survey import survey
from testbed.errors import InputError
from testbed.networks.settings import Architecture


def open_data(
    data: str | Source | None,
    part: Part,
    shape: Architecture,
    reading: Reading | None = None,
    track: Track = untracked,
) -> Dataset:
    """One part of a folder or of the embedded digits, or all of a program's samples, as a model sees them.

    What `clips` leaves open is as it was in training, so that clips are not mistaken for independent samples.
    """
    if data is None:
        return _digits(part, shape)
    inherited = shape.clips.model_dump()
    # That files are independent was said of the training set, and need not hold for this data.
    inherited["recording_pattern"] = shape.clips.recording_pattern or None
    given = reading.clips.model_dump(exclude_none=True) if reading else {}
    shape = shape.model_copy(update={"clips": Clips(**inherited | given)})
    return Recordings(_source(data, part, shape.clips, track), shape)


def open_training_data(config: Config, track: Track) -> tuple[Dataset, Architecture]:
    """The `Train` part, and the bench file's architecture with its gaps filled from the data."""
    given = config.architecture.model_dump(exclude_unset=True)
    if "clips" in config.model_fields_set:
        given["clips"] = config.clips
    if config.data is None:
        return _digits("Train", config.architecture), config.architecture
    clips = Clips.model_validate(given.get("clips", {}))
    source = _source(config.data, "Train", clips, track)
    found = survey(
        source,
        clips.cut_us,
        config.architecture.start_us,
        config.link.signal_steps,
        given.keys() >= {"width", "height"},
        track,
    )
    try:
        shape = Architecture.model_validate(found | given)
    except ValidationError as error:
        reason = error.errors()[0]
        cause = f"{' '.join(map(str, reason['loc']))} {reason['msg'].removeprefix('Value error, ')}"
        raise InputError(
            f"The {source.description} have {found['width']} × {found['height']} pixels and {found['classes']} "
            f"classes, which no model fits: {cause}."
        ) from error
    return Recordings(source, shape), shape


def _source(data: str | Source, part: Part, clips: Clips, track: Track) -> Source:
    if data == GIVEN_DATA:
        raise InputError(
            "This run's samples came from a program, and are not stored. Give them again as `data`."
        )
    if isinstance(data, Source):
        return data
    return folder_source(Path(data), part, clips.recording_pattern, bool(clips.cut_us), track)


def _digits(part: Part, shape: Architecture) -> Digits:
    if (shape.width, shape.height, shape.downsample, shape.start_us) != (SIDE, SIDE, 1, 0) or (
        shape.classes < 10 or shape.class_names
    ):
        raise InputError(
            f"The model takes {shape.width} × {shape.height} pixels and {shape.classes} classes, and does not fit the "
            f"embedded digits, which are ten, {SIDE} × {SIDE} and not downsampled. Give its own data with --data."
        )
    return Digits(part)
