"""The radio that a configuration names."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from drivers.bursts import BurstLink
from drivers.loopback import loopback
from drivers.sampled import SampledRadio
from drivers.sides import Resend
from host.bench.sides import check_sides, open_sides
from host.config import SAMPLED_RADIOS, Config
from host.nodes.keys import load_keys
from host.nodes.radio import remote_sides
from host.nodes.settings import SIDES
from host.own_parts import OWN, live_parts
from testbed.errors import InputError
from testbed.links import Link
from testbed.path import SimRadio
from testbed.protocols import Radio


def is_physical(config: Config) -> bool:
    """Whether the radio's frames cross a path where a burst may meet interference."""
    return (
        live_parts(config.parts, ["radio"])["radio"].physical
        if config.radio == OWN
        else config.radio in SAMPLED_RADIOS
    )


def check_radio(config: Config) -> None:
    """Refuse settings that no radio could meet, without opening one."""
    if config.radio in ("sim", OWN) and config.keep_iq:
        raise InputError(
            f"The {config.radio} radio has no samples to keep. Use --radio loopback, or leave out --keep-iq."
        )
    if config.radio in SAMPLED_RADIOS:
        # A node that has both sides answers for its own URIs.
        apart = config.nodes.transmitter != config.nodes.receiver
        check_sides(config, SIDES[:1] if apart else _local_sides(config))
    if config.nodes.keys and (config.nodes.npu or config.nodes.sides()):
        load_keys(config.nodes.keys, "controller")


@contextmanager
def open_burst_link(config: Config) -> Iterator[BurstLink]:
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
        yield BurstLink(sides["transmitter"], sides["receiver"], config.resends, not config.link.stands_alone)


@contextmanager
def open_radio(
    config: Config,
    link: Link,
    earlier: dict[str, Any] | None = None,
    note: Callable[[Resend], None] = lambda resend: None,
) -> Iterator[Radio]:
    """The configured radio, until the block ends. See `SampledRadio` for `earlier` and `note`."""
    if config.radio == OWN:
        with live_parts(config.parts, ["radio"])["radio"].attached(link.model, config.link, {}).open() as own:
            yield own
        return
    if config.radio not in SAMPLED_RADIOS:
        yield SimRadio() if config.radio == "sim" else loopback(config.link, config.keep_iq)
        return
    with open_burst_link(config) as bursts:
        radio = SampledRadio(config.channel, bursts, earlier, note, config.keep_iq)
        yield radio
        radio.require_health()


def _local_sides(config: Config) -> list[str]:
    return [side for side in SIDES if not getattr(config.nodes, side)]
