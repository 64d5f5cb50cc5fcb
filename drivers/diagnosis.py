"""What a capture says is wrong with a bench."""

import math

import numpy as np

from drivers.framing import Health
from drivers.framing.layout import MARKER_LEVEL, MIN_SLOTS_HEARD

MAX_CLIPPED = 1e-5  # Of the I and Q values.


def pulse_snr_db(health: Health) -> float | None:
    """A unit pulse's SNR from the receiver's own noise, if any marker was read."""
    return None if health.marker_snr_db is None else health.marker_snr_db - 20 * math.log10(MARKER_LEVEL)


def diagnose(health: Health, lost: np.ndarray) -> str | None:
    """The cause and fix, if the receiver clipped or most frames were `lost`, bool [frame]."""
    if health.clipped > MAX_CLIPPED:
        return (
            f"The receiver clips: {health.clipped:.3%} of its samples are at full scale. Lower rx_gain_db or "
            "tx_gain_db, or add attenuation. `testbed doctor` finds gains that fit."
        )
    # One marker can cost a short burst most of its frames, so that is judged by its repeats too.
    if 2 * lost.sum() <= len(lost) or 2 * lost.sum() <= MIN_SLOTS_HEARD < 2 * health.markers:
        return None
    if (snr_db := pulse_snr_db(health)) is None:
        return (
            "The receiver hears no markers. Check the cable or antennas, and which unit transmits. "
            "If they are right, the signal is too weak: `testbed doctor` finds gains that fit."
        )
    return (
        f"Most markers are lost: {lost.sum()} of {len(lost)} frames were not found, at an SNR of {snr_db:.0f} dB. "
        "The cause is a weak signal, interference, strong echoes or clocks over 100 ppm apart. "
        "Run `testbed doctor`, or try another frequency_hz."
    )
