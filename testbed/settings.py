"""The link's durations and its channel. Defaults are the paper's, where it gives one."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_STEPS = 1_024
MAX_TAPS = 512


class Settings(BaseModel):
    """An immutable group of settings that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Presets(Settings):
    """Settings whose defaults depend on their `name`. Those that the user left out still count as unset."""

    def presets(self) -> dict[str, Any]:
        return {}

    def model_post_init(self, _: Any) -> None:
        vars(self).update({key: x for key, x in self.presets().items() if key not in self.model_fields_set})


LINK_PRESETS: dict[str, dict[str, Any]] = {
    "ideal": {},
    "paper": {"wake_steps": 2, "combine_paths": False, "sleep_again": False, "stop_early": False},
}


class LinkSettings(Presets):
    """Which link, with its frame and its receiver. These can change without retraining."""

    name: Literal["ideal", "paper"] = Field("ideal", description="Which parts the link is made of")
    frame_steps: int = Field(60, ge=8, le=MAX_STEPS, description="Steps that the sensor watches, Lmax")
    signal_steps: int = Field(40, ge=1, description="Steps of the signal of interest, Lsig")
    noise_rate: float = Field(0.02, gt=0, le=0.5, description="Chance of a noise event per input and step")
    wake_steps: int = Field(6, ge=1, le=32, description="Pulses of the wake-up signal, one a step, Lw")
    wake_address: int = Field(0, ge=0, le=255, description="Which wake-up code the receiver answers to")
    guard_steps: int = Field(3, ge=0, description="Silence between wake-up signal and pilots, Ld")
    wake_delay: int = Field(2, ge=0, description="Steps from detection until the main receiver is on")
    combine_paths: bool = Field(True, description="The correlator adds the energy of all fingers")
    sleep_again: bool = Field(True, description="The main receiver sleeps when it finds no pilots")
    stop_early: bool = Field(True, description="Replay may switch the receiver off once a class leads")
    pilot_threshold: float = Field(0.35, gt=0, description="Pilots count as found above this; 1 is nominal")

    def presets(self) -> dict[str, Any]:
        return LINK_PRESETS[self.name]

    def caveat(self) -> str:
        """What a certificate must say of this link."""
        return "It was given the timing and the carrier, which a device would have to find."

    @model_validator(mode="after")
    def _fits(self) -> "LinkSettings":
        if self.signal_steps > self.frame_steps:
            raise ValueError("signal_steps must not exceed frame_steps")
        if self.wake_delay > self.guard_steps:
            raise ValueError("wake_delay must not exceed guard_steps, or the pilots are always missed")
        return self


class ChannelSettings(Presets):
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
    scale_links: bool = Field(
        False, description="Each link of a file has unit power, and not just the median one"
    )

    def presets(self) -> dict[str, Any]:
        """A user's file is taken as it is."""
        if self.name == "street-canyon":
            return {"scale_links": True}
        return {} if self.name == "none" or self.name.startswith("tdl-") else {"paths": "all"}
