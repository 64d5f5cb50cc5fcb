"""A bench's levels, and the gains that would bring them to a target."""

import math
from dataclasses import dataclass

import numpy as np

from drivers.bursts import BurstLink
from drivers.diagnosis import diagnose, pulse_snr_db
from drivers.framing.layout import CONVERTER_STEPS
from drivers.pluto.settings import MIN_TX_GAIN_DB, PlutoSettings
from testbed.settings import ChannelSettings

SILENT_SAMPLES = 1 << 16
MIN_HEADROOM_DB, BEST_HEADROOM_DB = 5.0, 12.0  # Fading can raise a burst's peak about 4 dB above the probe's.
SNR_TOLERANCE_DB = 1.0
NOISE_MARGIN_DB = 15.0  # A receiver this far below the added noise lowers the SNR by 0.14 dB.
BLIND_STEP_DB = 15.0  # When there is nothing to measure by.


@dataclass(frozen=True)
class LevelReading:
    """One probe at these gains, if the radio tells them. A figure that needs markers is None if none was read.

    noise_dbfs: the receiver's output with nothing sent, DC apart.
    snr_db: of a unit pulse, from the receiver's own noise.
    headroom_db: from the largest sample up to full scale.
    lost: the share of frames that were not found.
    trouble: why a calibration would stop, if it would.
    """

    tx_gain_db: float | None
    rx_gain_db: float | None
    noise_dbfs: float
    snr_db: float | None
    headroom_db: float
    clock_ppm: float | None
    carrier_hz: float | None
    lost: float
    trouble: str | None


@dataclass(frozen=True)
class Target:
    """The receiver's own SNR: exactly the channel's if that is the only noise, or else well above it."""

    snr_db: float
    exact: bool

    @classmethod
    def of(cls, channel: ChannelSettings) -> "Target":
        return cls(channel.snr_db + NOISE_MARGIN_DB * channel.add_noise, exact=not channel.add_noise)

    def is_met(self, snr_db: float | None, margin_db: float = 0.0) -> bool:
        if snr_db is None:
            return False
        excess = snr_db - self.snr_db
        return abs(excess) <= SNR_TOLERANCE_DB - margin_db if self.exact else excess >= margin_db

    def suits(self, reading: LevelReading, margin_db: float = 0.0) -> bool:
        roomy = reading.headroom_db >= MIN_HEADROOM_DB + margin_db
        return roomy and not reading.trouble and self.is_met(reading.snr_db, margin_db)


def read_levels(link: BurstLink) -> LevelReading:
    heard, samples = link.probe()
    silence = link.listen(SILENT_SAMPLES)
    least = 1 / CONVERTER_STEPS
    return LevelReading(
        tx_gain_db=link.transmitter.describe().get("gain_db"),
        rx_gain_db=link.receiver.describe().get("gain_db"),
        noise_dbfs=10 * math.log10(max(float(silence.var()), least**2 / 6)),
        snr_db=pulse_snr_db(heard.health),
        headroom_db=20 * math.log10(1 / max(float(np.abs(samples.view(np.float32)).max()), least)),
        clock_ppm=heard.health.clock_ppm,
        carrier_hz=heard.health.carrier_hz,
        lost=float(heard.lost.mean()),
        trouble=diagnose(heard.health, heard.lost),
    )


def better_gains(reading: LevelReading, target: Target, settings: PlutoSettings) -> PlutoSettings:
    """`settings` with the gains to try next. The transmitter sets the SNR, and the receiver the headroom."""
    assert reading.tx_gain_db is not None and reading.rx_gain_db is not None
    min_rx, max_rx = settings.rx_gain_range_db
    if reading.headroom_db < 0.1:
        tx_step, headroom_db = -BLIND_STEP_DB * (reading.rx_gain_db <= min_rx), -BLIND_STEP_DB
    elif reading.snr_db is None:
        tx_step, headroom_db = BLIND_STEP_DB, reading.headroom_db
    else:
        shortfall = target.snr_db - reading.snr_db + SNR_TOLERANCE_DB * (not target.exact)
        tx_step, headroom_db = shortfall if target.exact else max(shortfall, 0), reading.headroom_db
    tx = min(max(round(4 * (reading.tx_gain_db + tx_step)) / 4, MIN_TX_GAIN_DB), settings.max_tx_gain_db)
    rx = round(reading.rx_gain_db + headroom_db - BEST_HEADROOM_DB - (tx - reading.tx_gain_db))
    if not target.exact:  # What the receiver cannot give up, the transmitter does.
        tx = max(tx - max(min_rx - rx, 0), MIN_TX_GAIN_DB)
    gains = {"tx_gain_db": tx, "rx_gain_db": min(max(rx, min_rx), max_rx)}
    return PlutoSettings.model_validate(settings.model_dump() | gains)
