"""The radio that a configuration names."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from drivers.bursts import BurstLink, Discard
from drivers.loopback import LoopbackRadio
from drivers.pluto.finding import load_libiio
from drivers.pluto.unit import open_plutos
from drivers.sampled import SampledRadio
from drivers.virtual_pluto.server import virtual_plutos
from host.config import SAMPLED_RADIOS, Config
from testbed.errors import InputError
from testbed.link.channel import link_channel
from testbed.protocols import Radio
from testbed.settings import Architecture
from testbed.sim import SimRadio


def check_radio(config: Config) -> None:
    """Refuse settings that no radio could meet, without opening one."""
    if config.radio == "sim" and config.keep_iq:
        raise InputError(
            "The sim radio has no samples to keep. Use --radio loopback, or leave out --keep-iq."
        )
    if (
        config.radio == "pluto"
        and _units(config) == 2
        and not (config.uri and config.rx_uri != config.uri and config.rx_uri)
    ):
        raise InputError(
            "This bench has two Plutos, and each needs a URI of its own: --uri transmits and --rx-uri receives. "
            "`testbed doctor --radio pluto` lists those on USB."
        )


@contextmanager
def open_link(config: Config) -> Iterator[BurstLink]:
    """The transmitter and receiver of one of `SAMPLED_RADIOS`, until the block ends."""
    if config.radio not in SAMPLED_RADIOS:
        raise InputError(
            f"The {config.radio} radio has no path to measure. Choose --radio {' or '.join(SAMPLED_RADIOS)}."
        )
    check_radio(config)
    load_libiio()
    with ExitStack() as stack:
        uri, rx_uri = config.uri, config.rx_uri
        if config.radio == "virtual-pluto":
            servers = stack.enter_context(virtual_plutos(config.virtual_pluto, _units(config)))
            uri, rx_uri = servers[0].uri, servers[-1].uri
        yield BurstLink(*stack.enter_context(open_plutos(uri, rx_uri, config.pluto)), config.resends)


@contextmanager
def open_radio(
    config: Config,
    shape: Architecture,
    earlier: dict[str, Any] | None = None,
    note: Callable[[Discard], None] = lambda discard: None,
) -> Iterator[Radio]:
    """The configured radio, until the block ends. See `SampledRadio` for `earlier` and `note`."""
    channel = link_channel(config.channel, shape)
    if config.radio not in SAMPLED_RADIOS:
        yield SimRadio(channel) if config.radio == "sim" else LoopbackRadio(channel, config.keep_iq)
        return
    with open_link(config) as link:
        radio = SampledRadio(channel, link, earlier, note, config.keep_iq)
        yield radio
        radio.require_health()


def _units(config: Config) -> int:
    return 2 if config.rx_uri not in (None, config.uri) else config.pluto.units
