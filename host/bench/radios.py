"""The radio that a configuration names."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from drivers.bursts import BurstLink
from drivers.loopback import LoopbackRadio
from drivers.sampled import SampledRadio
from drivers.sides import Resend
from host.bench.sides import check_sides, open_sides
from host.config import SAMPLED_RADIOS, Config
from host.nodes.keys import load_keys
from host.nodes.radio import remote_sides
from host.nodes.settings import SIDES
from testbed.errors import InputError
from testbed.link.channel import link_channel
from testbed.networks.settings import Architecture
from testbed.protocols import Radio
from testbed.sim import SimRadio


def check_radio(config: Config) -> None:
    """Refuse settings that no radio could meet, without opening one."""
    if config.radio == "sim" and config.keep_iq:
        raise InputError(
            "The sim radio has no samples to keep. Use --radio loopback, or leave out --keep-iq."
        )
    if config.radio in SAMPLED_RADIOS:
        # A node that has both sides answers for its own URIs.
        apart = config.nodes.transmitter != config.nodes.receiver
        check_sides(config, SIDES[:1] if apart else _local_sides(config))
    if config.nodes.keys and (config.nodes.npu or config.nodes.sides()):
        load_keys(config.nodes.keys, "controller")


@contextmanager
def open_link(config: Config) -> Iterator[BurstLink]:
    """The transmitter and receiver of one of `SAMPLED_RADIOS`, until the block ends."""
    if config.radio not in SAMPLED_RADIOS:
        raise InputError(
            f"The {config.radio} radio has no path to measure. Choose --radio {' or '.join(SAMPLED_RADIOS)}."
        )
    check_radio(config)
    with ExitStack() as stack:
        sides = stack.enter_context(open_sides(config, local)) if (local := _local_sides(config)) else {}
        for address, names in config.nodes.sides().items():
            sides |= stack.enter_context(remote_sides(config, address, names))
        yield BurstLink(sides["transmitter"], sides["receiver"], config.resends)


@contextmanager
def open_radio(
    config: Config,
    shape: Architecture,
    earlier: dict[str, Any] | None = None,
    note: Callable[[Resend], None] = lambda resend: None,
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


def _local_sides(config: Config) -> list[str]:
    return [side for side in SIDES if not getattr(config.nodes, side)]
