"""The impulse response of the path between two radios, at the chip rate."""

from dataclasses import dataclass

import numpy as np

from drivers.bursts import PROBE, BurstLink
from drivers.diagnosis import diagnose
from drivers.framing import burst_slices
from drivers.framing.layout import CHIP_LIMIT, SAMPLES_PER_CHIP
from testbed.errors import BenchError

WINDOW, LEAD = 32, 8  # Chips from one impulse to the next, and those of them before the strongest path.
MIN_POWER_OVER_NOISE = 12.0  # Noise alone passes this in one tap of 160,000.
MIN_POWER_SHARE = 1e-3  # Of the strongest tap. The filters' own ripple lies below it.
# Echoes pull the timing, so the strongest pulse leaks into the chip before it. Taken for the first path,
# that leak would make the twin hear every real path a chip late.
MIN_EARLY_SHARE = 1e-2
MIN_NOISE_SHARE = 1e-10  # A simulated path may have no noise, and its SNR must still be a number.


@dataclass(frozen=True)
class Sounding:
    """One response for each frame that was found, as a channel file holds them.

    gains: complex64 [link, path], 0 where there is no path.
    delays: [link, path], seconds after the link's first path, or -1 where there is none.
    noise: [link], the variance of one chip's noise, where a unit pulse reads as `gains`.
    """

    gains: np.ndarray
    delays: np.ndarray
    noise: np.ndarray
    chip_seconds: float

    def __add__(self, later: "Sounding") -> "Sounding":
        both = self, later
        width = max(own.gains.shape[1] for own in both)
        pads = [((0, 0), (0, width - own.gains.shape[1])) for own in both]
        return Sounding(
            np.concatenate([np.pad(own.gains, pad) for own, pad in zip(both, pads, strict=True)]),
            np.concatenate(
                [np.pad(own.delays, pad, constant_values=-1) for own, pad in zip(both, pads, strict=True)]
            ),
            np.append(self.noise, later.noise),
            self.chip_seconds,
        )

    @property
    def paths(self) -> int:
        """The usual number in a link."""
        return round(float(np.median((self.delays >= 0).sum(axis=1))))

    @property
    def delay_spread_seconds(self) -> float:
        """The median of the links' RMS delay spreads."""
        power = np.abs(self.gains) ** 2
        mean = np.average(self.delays, axis=1, weights=power, keepdims=True)
        return float(np.median(np.sqrt(np.average((self.delays - mean) ** 2, axis=1, weights=power))))


def sound_path(link: BurstLink, frames: int) -> Sounding:
    """Send `frames` frames of impulses, and average those of each frame."""
    # Random signs, or a steady spur would add up as a path does.
    signs = (
        np.random.default_rng(0).choice([-1, 1], (PROBE.lanes * PROBE.chips // WINDOW, 1)).astype(np.float32)
    )
    impulses = (CHIP_LIMIT * signs * (np.arange(WINDOW) == LEAD)).astype(np.complex64)
    link = BurstLink(link.transmitter, link.receiver, link.resends)  # Aided, whatever it carries otherwise.
    means, variances = [], []
    for burst in burst_slices(frames, PROBE.lanes, PROBE.chips):
        count = len(range(frames)[burst])
        heard, _ = link.carry(np.tile(impulses.reshape(PROBE.lanes, PROBE.chips), (count, 1, 1)))
        if trouble := diagnose(heard.health, heard.lost):
            raise BenchError(trouble)
        responses = heard.lanes[~heard.lost].reshape(-1, *impulses.shape) * signs / np.float32(CHIP_LIMIT)
        means.append(responses.mean(axis=1))
        variances.append(responses.var(axis=1) / len(signs))

    taps = np.concatenate(means)
    power, noise = np.abs(taps) ** 2, np.concatenate(variances).mean(axis=1, keepdims=True)
    strongest = power.max(axis=1, keepdims=True)
    real = power >= np.clip(MIN_POWER_OVER_NOISE * noise, MIN_POWER_SHARE * strongest, strongest)
    real[:, :LEAD] &= power[:, :LEAD] >= MIN_EARLY_SHARE * strongest
    chip_seconds = SAMPLES_PER_CHIP / link.sample_rate
    delays = np.where(real, (np.arange(WINDOW) - real.argmax(axis=1)[:, None]) * chip_seconds, -1)
    used = real.any(axis=0)
    # The median leaves out the taps that a path's own phase noise shakes.
    per_chip = np.median(np.concatenate(variances), axis=1) * len(signs) * CHIP_LIMIT**2
    per_chip = np.maximum(per_chip, MIN_NOISE_SHARE * strongest[:, 0])
    return Sounding((taps * real)[:, used], delays[:, used], per_chip, chip_seconds)
