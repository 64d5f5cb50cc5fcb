"""The emulated bench."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from drivers.virtual_pluto.faults import FAULTS
from testbed.settings import Settings

Echo = tuple[Annotated[float, Field(ge=0, le=1e-3)], Annotated[float, Field(le=20)]]


class VirtualSettings(Settings):
    """What lies between the emulated units, and what is wrong with them."""

    loss_db: float = Field(30.0, ge=0, le=300, description="Of the cable and attenuator, or of the room")
    echoes: tuple[Echo, ...] = Field((), description="Further paths: seconds late, and dB above the first")
    ppm: float = Field(
        25.0, ge=-500, le=500, description="The first unit's clock error; the second's is opposite"
    )
    channels: Literal[1, 2] = Field(1, description="Of each unit. Revisions C and D can be switched to two")
    usb_pacing: bool = Field(False, description="Run in real time, and behave as over USB")
    faults: tuple[str, ...] = Field((), description="What goes wrong")
    fault_every: int = Field(6, ge=1, description="A passing fault strikes one capture in this many")

    @model_validator(mode="after")
    def _known(self) -> "VirtualSettings":
        if unknown := [name for name in self.faults if name not in FAULTS]:
            raise ValueError(f"there is no fault {unknown[0]!r}. Choose from {', '.join(FAULTS)}")
        return self
