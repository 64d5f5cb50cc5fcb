"""Random multipath channels, as taps at the chip rate."""

import copy
import hashlib
import json
import math
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from testbed.errors import InputError
from testbed.iq import Recording
from testbed.link.channel_file import LAYOUT, read_links
from testbed.link.signals import Emitter
from testbed.networks.settings import Architecture
from testbed.settings import MAX_TAPS, ChannelSettings

TDL_PROFILES = json.loads(Path(__file__).with_name("tdl_profiles.json").read_text())
STREET_CANYON = Path(__file__).with_name("street_canyon.npz")
NAMES = (*TDL_PROFILES, "street-canyon", "none")
SINC_REACH = 6  # Chips kept on either side of a path when its true delay is sampled.


class Channel:
    """A distribution of impulse responses between `tx_antennas` and `rx_antennas`.

    Every channel is a table of links, each with fixed gains and Rayleigh scatter. A TDL profile is one
    link that is mostly scatter; a file is many links with none.

    lead: how many taps come before the first path's own chip.
    emitters: the neighbours and the interference, which `Link.channel` adds.
    """

    def __init__(self, settings: ChannelSettings, rx_antennas: int, tx_antennas: int) -> None:
        self.settings = settings
        self.emitters: list[Emitter] = []
        self._antennas = rx_antennas, tx_antennas
        fixed, scatter, delays = _path_table(settings, rx_antennas, tx_antennas)
        power = (np.abs(fixed) ** 2).mean(axis=(1, 2)) + scatter
        kept = _strongest(power, delays, power.shape[1] if settings.paths == "all" else settings.paths)
        power, scatter, delays = (np.take_along_axis(x, kept, axis=1) for x in (power, scatter, delays))
        fixed = np.take_along_axis(fixed, kept[:, None, None], axis=3)
        total = _unit_power(power.sum(axis=1), settings)[:, None, None, None]
        self._fixed = (fixed / np.sqrt(total)).astype(np.complex64)
        self._scatter = np.sqrt(scatter[:, None, None] / total / 2).astype(np.float32)
        self.lead = SINC_REACH if settings.chip_seconds else 0
        self._delays = np.where(power > 0, delays - delays[:, :1], 0) / (settings.chip_seconds or 1)
        taps = math.ceil(self._delays.max()) + 2 * SINC_REACH + 1 if self.lead else kept.shape[1]
        if taps > MAX_TAPS:
            raise InputError(
                f"Channel {settings.name} spans {taps:,} chips; the limit is {MAX_TAPS}. "
                "Keep fewer paths or lengthen chip_seconds, and check that delays are in seconds."
            )
        self._lags = np.arange(taps) - self.lead

    def only(self, links: Sequence[int]) -> "Channel":
        """These links, which may repeat, each at the power that it has among all."""
        own, kept = copy.copy(self), list(links)
        own._fixed, own._scatter, own._delays = self._fixed[kept], self._scatter[kept], self._delays[kept]
        return own

    def draw(self, frames: int, rng: np.random.Generator) -> np.ndarray:
        """Independent responses h of (8) and (12): complex64 [frame, rx antenna, tx antenna, tap]."""
        links = rng.integers(len(self._fixed), size=frames)
        shape = (frames, *self._antennas, self._fixed.shape[-1])
        gains = np.broadcast_to(self._fixed[links], shape)
        if self._scatter.any():
            phase = np.exp(2j * np.pi * rng.random((frames, 1, 1, 1))).astype(np.complex64)
            gaussian = rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
            gains = gains * phase + self._scatter[links] * gaussian
        if self.lead:
            gains = gains @ np.sinc(self._lags - self._delays[links, None, :, None]).astype(np.float32)
        return np.ascontiguousarray(gains)


def link_channel(settings: ChannelSettings, shape: Architecture) -> Channel:
    """The channel of a model's antennas, the wake-up transmitter's last among them."""
    return Channel(settings, shape.rx_antennas, shape.tx_antennas + 1)


def channel_digest(channel: ChannelSettings) -> str:
    """A channel's name, or the hash of its file, and that of each recording of interference."""
    recordings = (Recording(own.recording).digest() for own in channel.interference if own.recording)
    return "+".join([_fading_digest(channel), *recordings])


def _fading_digest(channel: ChannelSettings) -> str:
    if channel.name in NAMES:
        return channel.name
    gains, delays = read_links(path := Path(channel.name))
    # Format 1 left out paths with a negative delay, so its runs on such a file were on another channel.
    early = (gains.any(axis=(1, 2)) & (delays < 0)).any()
    return hashlib.sha256(path.read_bytes() + b"early paths" * bool(early)).hexdigest()


def _unit_power(power: np.ndarray, settings: ChannelSettings) -> np.ndarray:
    """[link]: the power that counts as 1. A link on which nothing arrives stays silent."""
    if settings.scale_links:
        return np.where(power > 0, power, 1)
    if not (median := statistics.median_high(power.tolist())):
        raise InputError(f"Most links of {settings.name} have no path, so the median link has no SNR to set.")
    return np.full(len(power), median)


def _strongest(power: np.ndarray, delays: np.ndarray, count: int) -> np.ndarray:
    """[link, path]: indices of the `count` strongest paths in order of delay, unused slots last."""
    strongest = np.argsort(-power, axis=1, kind="stable")[:, :count]
    arrival = np.take_along_axis(np.where(power > 0, delays, np.inf), strongest, axis=1)
    return np.take_along_axis(strongest, np.argsort(arrival, axis=1, kind="stable"), axis=1)


def _path_table(settings: ChannelSettings, rx: int, tx: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fixed gains [link, rx or 1, tx or 1, path], scattered power and delays in seconds [link, path]."""
    if settings.name == "none":
        return np.ones((1, 1, 1, 1)), np.zeros((1, 1)), np.zeros((1, 1))
    if profile := TDL_PROFILES.get(settings.name):
        power = 10 ** (np.array(profile["powers_db"]) / 10)
        # In D and E the first row is the specular part of the path in the second.
        first = int(profile["line_of_sight"])
        fixed = np.zeros((1, 1, 1, len(power) - first))
        fixed[..., 0] = math.sqrt(power[0]) * first
        delays = np.array(profile["delays"]) * settings.delay_spread_seconds
        return fixed, power[None, first:], delays[None, first:]
    path = STREET_CANYON if settings.name == "street-canyon" else Path(settings.name)
    if not path.is_file():
        raise InputError(f"There is no channel {str(path)!r}. Choose {', '.join(NAMES)}, or {LAYOUT}.")
    gains, delays = read_links(path)
    for side, has, needs in (("receive", gains.shape[1], rx), ("transmit", gains.shape[2], tx)):
        if 1 < has < needs:
            raise InputError(
                f"Channel {settings.name} has {has} {side} antennas, and the link needs {needs}, counting "
                "the wake-up transmitter's. Give a file with that many, or with one."
            )
    return gains[:, :rx, :tx], np.zeros(delays.shape), delays
