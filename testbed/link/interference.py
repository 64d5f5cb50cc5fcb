"""What else is on the air, other than packets: bursts of noise, or a recording."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from testbed.errors import InputError
from testbed.iq import Recording
from testbed.link.air import complex_noise
from testbed.settings import Interference
from testbed.units import milliseconds

MAX_SAMPLES, MAX_CHIPS = 1 << 25, 1 << 22


class Interferer:
    """An `Emitter`. It meets no fading: a recording has its own."""

    def __init__(self, settings: Interference, chip_rate: float) -> None:
        self._power, self._recorded = 10 ** (settings.level_db / 10), None
        self.rate = settings.per_second and settings.per_second / chip_rate
        if settings.recording:
            self._recorded = _in_band(settings.recording, settings.offset_hz, chip_rate) * self._power**0.5
            self.length = len(self._recorded)
        else:
            self.length = max(round(1e-3 * milliseconds(settings.duration) * chip_rate), 1)
        if self.length > MAX_CHIPS or (self.rate or 0) * self.length > 10:
            raise InputError(
                f"Interference may last up to {MAX_CHIPS / chip_rate:.3g} s at a time, and up to ten bursts may "
                "overlap on average. Shorten it, or lower per_second."
            )

    def draw(self, count: int, rng: np.random.Generator) -> Sequence[np.ndarray]:
        if self._recorded is not None:
            return [self._recorded] * count
        return list(complex_noise((count, self.length), self._power, rng))


def _in_band(path: str, offset_hz: float, chip_rate: float) -> np.ndarray:
    """complex64 [chip] of unit mean power: what a receiver `offset_hz` above the recording's centre hears of it."""
    recording = Recording(path)
    if recording.samples > MAX_SAMPLES:
        raise InputError(f"{path} has over the limit of {MAX_SAMPLES:,} samples for interference. Cut it.")
    if 2 * abs(offset_hz) + chip_rate > recording.sample_rate:
        raise InputError(
            f"{path} is {recording.sample_rate / 1e6:g} MHz wide, and does not hold the link's {chip_rate / 1e6:.3g} "
            f"MHz at offset_hz = {offset_hz:g}. Lower that, or record at a higher rate."
        )
    from scipy.signal import resample_poly  # Slow to import.

    samples = np.concatenate([np.zeros(0, np.complex64), *recording.read(0, recording.samples)])
    if not samples.any():
        raise InputError(f"{path} is silent, so it has no level to set. Give another recording.")
    samples *= np.exp(-2j * np.pi * offset_hz / recording.sample_rate * np.arange(len(samples)))
    ratio = Fraction(chip_rate / recording.sample_rate).limit_denominator(1_000)
    chips = resample_poly(samples, max(ratio.numerator, 1), ratio.denominator)
    return (chips / np.sqrt(np.mean(np.abs(chips) ** 2))).astype(np.complex64)
