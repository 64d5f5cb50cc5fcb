"""What the twin believes of the channel: a broad prior, or the posterior from a sounding."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from testbed.link.channel import NAMES
from testbed.link.channel_file import read_noise
from testbed.settings import ChannelSettings

DRAWS = 4  # Beside the likeliest channel. Each is a simulation.
PRIOR_SPREAD_DB = 4.0  # The standard deviation of a level that was only assumed,
DRIFT_DB = 1.0  # and of one that was sounded, however often: paths drift, and a sounding is not a packet.
LINE_OF_SIGHT = {"name": "tdl-d", "paths": 6, "chip_seconds": None}
LOWEST_DB, HIGHEST_DB = -30.0, 100.0  # Of any channel's SNR.


class Draw(NamedTuple):
    """A channel that the air may be. links: those of its file that it meets, with repeats, or () for all."""

    channel: ChannelSettings
    links: tuple[int, ...] = ()


@dataclass(frozen=True)
class Belief:
    likeliest: ChannelSettings
    draws: tuple[Draw, ...]


def believe(assumed: ChannelSettings, added_snr_db: float = math.inf) -> Belief:
    """The posterior if `assumed` is a sounding, and else the prior. `added_snr_db` is of emulated noise."""
    sounded = None if assumed.name in NAMES else read_noise(Path(assumed.name))
    return prior(assumed) if sounded is None else posterior(assumed, *sounded, added_snr_db)


def prior(assumed: ChannelSettings) -> Belief:
    """The level is normal about the assumed one, and half of the draws have a line of sight and little fading."""
    profiles = assumed.model_copy(update=LINE_OF_SIGHT), assumed
    levels = assumed.snr_db + PRIOR_SPREAD_DB * _strata()
    return Belief(assumed, tuple(Draw(_at(profiles[n % 2], level)) for n, level in enumerate(levels)))


def posterior(sounded: ChannelSettings, power: np.ndarray, noise: np.ndarray, added_snr_db: float) -> Belief:
    """A Bayesian bootstrap of the responses, at the measured level. `power` and `noise` are [link]."""
    count, rng = len(power), np.random.default_rng(0)
    level = sounded_snr_db(power, noise, added_snr_db)
    # The level is at most as uncertain as in the prior, which counts as one response.
    spread = math.hypot(DRIFT_DB, math.sqrt((PRIOR_SPREAD_DB**2 - DRIFT_DB**2) / count))

    def links() -> tuple[int, ...]:
        return tuple(rng.choice(count, max(count, 1_000), p=rng.dirichlet(np.ones(count))).tolist())

    return Belief(
        _at(sounded, level), tuple(Draw(_at(sounded, level + spread * z), links()) for z in _strata())
    )


def sounded_snr_db(power: np.ndarray, noise: np.ndarray, added_snr_db: float = math.inf) -> float:
    """Of the median link, which is the one that a channel file's `snr_db` sets."""
    return -10 * math.log10(noise.mean() / np.sort(power)[len(power) // 2] + 10 ** (-added_snr_db / 10))


def _strata() -> np.ndarray:
    """The middles of equally likely slices of a standard normal, but for the likeliest channel's own."""
    return np.delete(ndtri((np.arange(DRAWS + 1) + 0.5) / (DRAWS + 1)), DRAWS // 2)


def _at(channel: ChannelSettings, snr_db: float) -> ChannelSettings:
    return channel.model_copy(update={"snr_db": round(float(np.clip(snr_db, LOWEST_DB, HIGHEST_DB)), 1)})
