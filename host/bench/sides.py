"""The sides of a sampled radio that are attached to this machine."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from drivers.gnuradio import open_flowgraph
from drivers.pluto.finding import load_libiio
from drivers.pluto.sides import PlutoReceiver, PlutoTransmitter, open_plutos
from drivers.pluto.unit import open_unit
from drivers.virtual_pluto.server import virtual_plutos
from host.config import Config
from host.nodes.settings import SIDES
from testbed.errors import InputError


def check_sides(config: Config, sides: Collection[str]) -> None:
    """Refuse sides that this machine could not open by themselves."""
    if config.radio != "gnuradio":
        config.pluto.require_feasible()
    if len(sides) == 1 and config.radio != "pluto":
        raise InputError(
            f"Both sides of the {config.radio} radio must be in one place. Put both on one node, or neither."
        )
    both_named = config.uri and config.rx_uri and config.uri != config.rx_uri
    if len(sides) == 2 and config.radio == "pluto" and _units(config) == 2 and not both_named:
        raise InputError(
            "This bench has two Plutos, and each needs a URI of its own: --uri transmits and --rx-uri receives. "
            "`testbed doctor --radio pluto` lists those on USB."
        )


@contextmanager
def open_sides(config: Config, sides: Collection[str]) -> Iterator[dict[str, Any]]:
    """The `transmitter`, the `receiver` or both, by name, until the block ends."""
    check_sides(config, sides)
    if config.radio == "gnuradio":
        with open_flowgraph(config.gnuradio) as flowgraph:
            yield dict.fromkeys(SIDES, flowgraph)
        return
    load_libiio()
    with ExitStack() as stack:
        uri, rx_uri = config.uri, config.rx_uri
        if config.radio == "virtual-pluto":
            servers = stack.enter_context(virtual_plutos(config.virtual_pluto, _units(config)))
            uri, rx_uri = servers[0].uri, servers[-1].uri
        if "receiver" not in sides:
            yield {"transmitter": PlutoTransmitter(stack.enter_context(open_unit(uri, config.pluto, {"tx"})))}
        elif "transmitter" not in sides:
            unit = stack.enter_context(open_unit(rx_uri or uri, config.pluto, {"rx"}))
            yield {"receiver": PlutoReceiver(unit)}
        else:
            yield dict(zip(SIDES, stack.enter_context(open_plutos(uri, rx_uri, config.pluto)), strict=True))


def _units(config: Config) -> int:
    return 2 if config.rx_uri not in (None, config.uri) else config.pluto.units
