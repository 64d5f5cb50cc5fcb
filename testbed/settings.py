"""Every size and duration of the link. Defaults are the paper's, where it gives one."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_INPUTS = 65_535  # A pixel's index is 16 bits wide.
MAX_SIDE = 4_096
MAX_STEPS = 1_024
MAX_TAPS = 512

LayerSize = Annotated[int, Field(ge=1, le=16_384)]


class Settings(BaseModel):
    """An immutable group of settings that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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


class Architecture(Settings):
    """What is fixed once a model is trained."""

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
    encoder_hidden: LayerSize = Field(600, description="Hidden neurons of the encoder")
    decoder_hidden: LayerSize = Field(200, description="Hidden neurons of the decoder")
    hyper_hidden: tuple[LayerSize, ...] = Field((800, 500), min_length=1, description="Hypernetwork layers")
    tx_antennas: int = Field(10, ge=1, le=64, description="Data antennas, one per encoder output")
    rx_antennas: int = Field(2, ge=1, le=8, description="Antennas of the main receiver")
    chips_per_step: int = Field(32, ge=2, le=256, description="Bandwidth expansion factor, Lb")
    fingers: int = Field(6, ge=1, le=64, description="Consecutive chips gathered for each pulse")
    pilot_steps: int = Field(2, ge=2, le=16, description="Steps of pilots, Lp")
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
    def inputs(self) -> int:
        """Encoder inputs: downsampled pixels times two polarities."""
        return 2 * self.columns * self.rows

    @property
    def pilot_values(self) -> int:
        """Real numbers received during the pilots."""
        return self.rx_antennas * self.pilot_steps * self.chips_per_step * 2

    @property
    def finger_values(self) -> int:
        """Real numbers gathered in one step."""
        return self.tx_antennas * self.rx_antennas * self.fingers * 2

    @model_validator(mode="before")
    @classmethod
    def _count_names(cls, given: Any) -> Any:
        names = given.get("class_names") if isinstance(given, dict) else None
        return {"classes": len(names)} | given if names and isinstance(names, list | tuple) else given

    @model_validator(mode="after")
    def _fits(self) -> "Architecture":
        if self.inputs > MAX_INPUTS:
            raise ValueError(f"{self.inputs:,} inputs are over the limit of {MAX_INPUTS:,}; raise downsample")
        if self.class_names and not len(set(self.class_names)) == len(self.class_names) == self.classes:
            raise ValueError(
                f"class_names must be {self.classes} different names, one for each of the classes"
            )
        if 2 * self.fingers > self.chips_per_step:
            raise ValueError("chips_per_step must be at least twice fingers")
        return self


class LinkSettings(Settings):
    """The frame and the receiver's habits, which can change without retraining."""

    frame_steps: int = Field(60, ge=8, le=MAX_STEPS, description="Steps that the sensor watches, Lmax")
    signal_steps: int = Field(40, ge=1, description="Steps of the signal of interest, Lsig")
    noise_rate: float = Field(0.02, gt=0, le=0.5, description="Chance of a noise event per input and step")
    wake_steps: int = Field(2, ge=1, le=32, description="Pulses of the wake-up signal, one a step, Lw")
    wake_address: int = Field(0, ge=0, le=255, description="Which wake-up code the receiver answers to")
    guard_steps: int = Field(3, ge=0, description="Silence between wake-up signal and pilots, Ld")
    wake_delay: int = Field(2, ge=0, description="Steps from detection until the main receiver is on")
    combine_paths: bool = Field(False, description="The correlator adds the energy of all fingers")
    sleep_again: bool = Field(False, description="The main receiver sleeps when it finds no pilots")
    stop_early: bool = Field(False, description="Replay may switch the receiver off once a class leads")
    pilot_threshold: float = Field(0.35, gt=0, description="Pilots count as found above this; 1 is nominal")

    @model_validator(mode="after")
    def _fits(self) -> "LinkSettings":
        if self.signal_steps > self.frame_steps:
            raise ValueError("signal_steps must not exceed frame_steps")
        if self.wake_delay > self.guard_steps:
            raise ValueError("wake_delay must not exceed guard_steps, or the pilots are always missed")
        return self


class ChannelSettings(Settings):
    """An emulated channel."""

    name: str = Field("tdl-a", description="tdl-a to tdl-e, street-canyon, none, or a file")
    paths: Annotated[int, Field(ge=1, le=MAX_TAPS)] | Literal["all"] = Field(
        6, description='How many of the strongest paths are kept, or "all"'
    )
    snr_db: float = Field(10.0, ge=-30, le=100, description="Pulse energy over noise variance per chip")
    add_noise: bool = Field(True, description="Without it, the only noise is the receiver's own")
    chip_seconds: float | None = Field(
        None, ge=1e-12, le=1, description="Sample true delays at this chip duration, not one path a chip"
    )
    delay_spread_seconds: float = Field(1e-7, gt=0, le=1, description="RMS delay spread of a TDL profile")


class TrainingSettings(Settings):
    """How `testbed train` learns."""

    epochs: int = Field(50, ge=1, le=10_000, description="Passes over the training recordings")
    batch_size: int = Field(96, ge=1, le=4_096, description="Recordings per update")
    learning_rate: float = Field(0.6, gt=0, le=10, description="Peak step size, in units of an 8-bit weight")
    channels: tuple[str, ...] = Field(
        ("tdl-a", "tdl-b", "tdl-c", "tdl-d", "tdl-e", "none"),
        min_length=1,
        description="Trained through, in turn",
    )
    snr_db: tuple[float, float] = Field((6.0, 13.0), description="Each frame's SNR is drawn from this range")
    augment: bool = Field(True, description="Move, skew, thin and time-warp the recordings")
