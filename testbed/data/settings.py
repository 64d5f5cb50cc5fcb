"""What the data is: its sensor, its classes and how it is cut into samples."""

import math
import re
from typing import Any

from pydantic import Field, model_validator

from testbed.settings import Settings

MAX_INPUTS = 65_535  # A pixel's index is 16 bits wide.
MAX_SIDE = 4_096


class Clips(Settings):
    """How samples are cut from longer recordings. A recording's clips stay together, and count as one block."""

    cut_us: int | None = Field(None, ge=1, le=2_000_000_000, description="Cut each file into clips this long")
    recording_pattern: str | None = Field(
        None, description="A regular expression that finds the recording's name in a clip's file name, or ''"
    )

    @model_validator(mode="after")
    def _compiles(self) -> "Clips":
        try:
            re.compile(self.recording_pattern or "")
        except re.error as error:
            raise ValueError(f"recording_pattern is not a regular expression: {error}") from error
        return self


class Task(Settings):
    """The sensor and the classes that a model is made for."""

    width: int = Field(34, ge=1, le=MAX_SIDE, description="Sensor columns")
    height: int = Field(34, ge=1, le=MAX_SIDE, description="Sensor rows")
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
        return 2, self.rows, self.columns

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
