"""Emulated Plutos on 127.0.0.1, and the driver on them."""

from contextlib import contextmanager

from drivers.bursts import BurstLink
from drivers.pluto.settings import PlutoSettings
from drivers.pluto.sides import open_plutos
from drivers.virtual_pluto.server import virtual_plutos
from drivers.virtual_pluto.settings import VirtualSettings


def emulated(units=1, **settings):
    return virtual_plutos(VirtualSettings(**settings), units)


@contextmanager
def linked(servers, resends=3, **settings):
    with open_plutos(servers[0].uri, servers[-1].uri, PlutoSettings(**settings)) as sides:
        yield BurstLink(*sides, resends)


def is_silent(server):
    values = server.unit.values
    gains = [value for key, value in values.items() if key.startswith("tx_gain")]
    scales = [value for key, value in values.items() if key.startswith("scale")]
    return set(gains) == {-89.75} and not any(scales) and not server.unit.buffers
