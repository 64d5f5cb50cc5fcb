"""What a Pluto is asked to do, and the limits that keep it safe."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic_core import PydanticCustomError

from drivers.framing.layout import SAMPLE_RATE
from drivers.pluto.silencing import MIN_TX_GAIN_DB
from testbed.errors import InputError
from testbed.settings import Settings

MAX_BANDWIDTH_HZ = 20e6  # Of the AD9363's analogue filters.
RX_GAINS_DB = {1.3e9: (-1, 73), 4e9: (-3, 71), 6e9: (-10, 62)}  # By the top frequency of each gain table.
BARE_CABLE_GAIN_DB = -10.0  # Full scale is then safely under the +2.5 dBm that damages a receiver.
BAND_TOP = 0.46  # The signal reaches this share of the sample rate above the LO.
# The first is exempt in Europe and the second in the Americas. Local rules on power and duty cycle still apply.
EXEMPT_BANDS_MHZ = (863, 870), (902, 928), (2400, 2483.5), (5725, 5875)


def _hertz(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"(\d[\d_]*\.?\d*(?:e\d{1,2})?) *(?:([kmg]?)(?:hz|s/s|sps))?", value.strip().lower())
    if not found:
        raise PydanticCustomError("hertz", 'should be in hertz, such as 2.45e9 or "2.45 GHz"')
    return float(Decimal(found[1]) * 1000 ** ["", "k", "m", "g"].index(found[2] or ""))


def _uri(value: str) -> str:
    # To libiio, `ip:` with no host means "search the network".
    if not re.fullmatch(r"ip:[\w\[][\w.:%\[\]-]*|usb:[\d.]*|serial:\S+|local:", value, re.ASCII):
        raise PydanticCustomError("uri", "should be ip:HOST, ip:HOST:PORT or usb:BUS.DEVICE.INTERFACE")
    return value


Hertz = Annotated[float, BeforeValidator(_hertz)]
Uri = Annotated[str, AfterValidator(_uri)]


class PlutoSettings(Settings):
    """Both ends of a bench of Plutos. The defaults are safe even on a bare cable."""

    units: Literal[1, 2] = Field(1, description="2 insists on a second Pluto to receive")
    frequency_hz: Hertz = Field(2.45e9, ge=70e6, le=6e9, description="The LO. The signal lies just above it")
    sample_rate: Hertz = Field(SAMPLE_RATE, ge=521e3, le=61.44e6, description="Three samples make a chip")
    tx_gain_db: float = Field(
        -20.0, ge=MIN_TX_GAIN_DB, le=0, description="0 dB is about +7 dBm at full scale"
    )
    rx_gain_db: float = Field(35.0, ge=-10, le=73, description="Manual; never AGC")
    attenuation_db: float = Field(0.0, ge=0, description="The least loss that lies between TX and RX")
    allow_licensed_band: bool = Field(False, description="Transmit outside the licence-exempt bands")
    timeout_seconds: float = Field(10.0, ge=0.1, le=600, description="The longest wait for one transfer")

    @property
    def max_tx_gain_db(self) -> float:
        return min(0.0, BARE_CABLE_GAIN_DB + self.attenuation_db)

    @property
    def rx_gain_range_db(self) -> tuple[int, int]:
        return next(gains for top, gains in RX_GAINS_DB.items() if self.frequency_hz <= top)

    def require_feasible(self) -> None:
        """Refuse what the device would, before a run is planned. Stored settings are read without this."""
        low, high = self.rx_gain_range_db
        if not low <= self.rx_gain_db <= high:
            raise InputError(
                f"At {self.frequency_hz / 1e6:g} MHz a Pluto's rx_gain_db runs from {low} to {high}, and it is "
                f"{self.rx_gain_db:g}. Change it in [pluto]."
            )
        if self.sample_rate > MAX_BANDWIDTH_HZ:
            raise InputError(
                f"A Pluto's filters pass at most {MAX_BANDWIDTH_HZ / 1e6:g} MHz, so they would cut the signal at "
                f"{self.sample_rate / 1e6:g} MS/s. Lower sample_rate in [pluto] to 20e6 or less."
            )

    @model_validator(mode="after")
    def _safe(self) -> "PlutoSettings":
        if self.tx_gain_db > self.max_tx_gain_db:
            raise ValueError(
                f"tx_gain_db = {self.tx_gain_db:g} could damage a cabled receiver. Lower it to "
                f"{self.max_tx_gain_db:g}, or fit an attenuator and state its loss in attenuation_db"
            )
        low, high = self.frequency_hz / 1e6, (self.frequency_hz + BAND_TOP * self.sample_rate) / 1e6
        if not (
            self.allow_licensed_band or any(start <= low and high <= end for start, end in EXEMPT_BANDS_MHZ)
        ):
            bands = ", ".join(f"{start} to {end}" for start, end in EXEMPT_BANDS_MHZ)
            raise ValueError(
                f"the signal would span {low:g} to {high:g} MHz, outside the licence-exempt bands ({bands} MHz). "
                "Change frequency_hz or, with a licence or a closed cable, set allow_licensed_band = true"
            )
        return self
