"""What the data is: its sensor, its classes and how it is cut into samples."""

import math
import re
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field, model_validator

from testbed.settings import Settings

MAX_INPUTS = 65_535  # A pixel's index is 16 bits wide.
MAX_SIDE = 4_096


def _compiled(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"'{pattern}' is not a regular expression: {error}") from error
    return pattern


Pattern = Annotated[str, AfterValidator(_compiled)]
TimeUnit = Literal["s", "ms", "us", "ns"]


class Clips(Settings):
    """Which samples depend on each other. A recording's clips stay together, and count as one block."""

    cut_us: int | None = Field(None, ge=1, le=2_000_000_000, description="Cut each file into clips this long")
    recording_pattern: Pattern | None = Field(
        None, description="A regular expression that finds the recording's name in a clip's file name, or ''"
    )
    subject_pattern: Pattern | None = Field(
        None, description="A regular expression that finds who a recording is of, in its file name"
    )


class Files(Settings):
    """What the files do not say for themselves."""

    time_unit: TimeUnit | None = Field(
        None, description="Of times in arrays and tables; without it, whole microseconds"
    )
    columns: str | None = Field(None, description="The order of columns that have no usual names, as in xypt")
    evt_version: Literal["2.0", "2.1", "3.0"] | None = Field(
        None, description="Of Prophesee .raw files whose header gives none"
    )
    label_pattern: Pattern | None = Field(
        None, description="A regular expression that finds the class in a file's name"
    )
    test_pattern: Pattern | None = Field(
        None, description="A regular expression that is found in the names of the Test files only"
    )

    @model_validator(mode="after")
    def _names_columns(self) -> "Files":
        named = sorted(self.columns.replace("_", "")) if self.columns else ["t", "x"]
        if "".join(named) not in ("tx", "txy", "ptx", "ptxy"):
            raise ValueError(
                'columns must be a letter for each column, as in "xypt": t and x, y and p if there are any, '
                "and _ for a column to skip"
            )
        return self


class Audio(Settings):
    """The front end that turns sound into spikes. Its sensor has a column for each band and a row for each level."""

    bands: int = Field(32, ge=1, le=128, description="Mel bands")
    highest_hz: float = Field(4_000, ge=500, le=96_000, description="The upper edge of the highest band")
    step_us: int = Field(16_000, ge=1, le=2_000_000, description="Microseconds between spectra")
    levels: int = Field(6, ge=1, le=32, description="Levels that each band is compared with")
    level_db: float = Field(8.0, gt=0, le=60, description="From one level to the next")
    quietest_db: float = Field(-40.0, ge=-150, le=0, description="Fainter sound is not amplified further")
    release_db: float = Field(10.0, ge=0, le=1_000, description="How far the levels fall in a quiet second")


class Reading(NamedTuple):
    """How a command reads its data. What `clips` and `files` leave open is as it was in training.

    steps: how many steps of each sample are used; without it, all.
    audio: the front end for sound, where there is no model to say.
    """

    clips: Clips = Clips()
    files: Files = Files()
    steps: int | None = None
    audio: Audio = Audio()

    def over(self, defaults: "Task | Reading | None") -> "Reading":
        """With what it leaves open taken from `defaults`."""
        if defaults is None:
            return self
        clips = defaults.clips.model_dump()
        # That files are independent was said of the training set, and need not hold for other data.
        clips["recording_pattern"] = defaults.clips.recording_pattern or None
        return self._replace(
            clips=Clips(**clips | self.clips.model_dump(exclude_none=True)),
            files=Files(**defaults.files.model_dump() | self.files.model_dump(exclude_none=True)),
        )


class Task(Settings):
    """The sensor and the classes that a model is made for."""

    width: int = Field(34, ge=1, le=MAX_SIDE, description="Sensor columns")
    height: int = Field(34, ge=1, le=MAX_SIDE, description="Sensor rows")
    polarities: Literal[1, 2] = Field(2, description="Inputs for each pixel; 1 ignores polarity")
    downsample: int = Field(
        1, ge=1, le=MAX_SIDE, description="Side of the square of pixels that is one input"
    )
    classes: int = Field(10, ge=2, le=1_000, description="Classes, C")
    class_names: tuple[str, ...] = Field(
        (), description="The classes' folders in order; without it, 0, 1, 2 …"
    )
    start_us: int = Field(0, ge=0, le=2_000_000_000, description="Where in a recording the signal begins")
    step_us: int = Field(7_500, ge=1, le=2_000_000, description="Microseconds of a recording in one step")
    clips: Clips = Clips()
    files: Files = Files()
    audio: Audio | None = None

    @property
    def class_list(self) -> list[str]:
        """By label. Classes that have no names go by their numbers."""
        return list(self.class_names or map(str, range(self.classes)))

    @property
    def columns(self) -> int:
        return -(-self.width // self.downsample)

    @property
    def rows(self) -> int:
        return -(-self.height // self.downsample)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """Channels, rows and columns. `Events.pixels` indexes an array of this shape, flattened."""
        return self.polarities, self.rows, self.columns

    @property
    def inputs(self) -> int:
        return math.prod(self.input_shape)

    @model_validator(mode="before")
    @classmethod
    def _count_names(cls, given: Any) -> Any:
        names = given.get("class_names") if isinstance(given, dict) else None
        return {"classes": len(names)} | given if names and isinstance(names, list | tuple) else given

    @model_validator(mode="after")
    def _fits(self) -> "Task":
        if self.inputs > MAX_INPUTS:
            raise ValueError(f"{self.inputs:,} inputs are over the limit of {MAX_INPUTS:,}; raise downsample")
        if self.class_names and not len(set(self.class_names)) == len(self.class_names) == self.classes:
            raise ValueError(
                f"class_names must be {self.classes} different names, one for each of the classes"
            )
        return self
