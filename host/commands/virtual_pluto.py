"""`testbed virtual-pluto`: serve the emulated device."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from drivers.virtual_pluto.server import virtual_plutos
from host.bench_file import load_config


@contextmanager
def virtual_pluto(
    config: str | Path | None = None, *, port: int = 0, pair: bool = False, **settings: Any
) -> Iterator[list[str]]:
    """The URI of an emulated Pluto on 127.0.0.1, or those of a linked pair, until the block ends.

    `settings` override the bench's `[virtual_pluto]` table: `faults=["agc"]`, `loss_db=50`.
    A pair takes `port` and the next, and port 0 takes free ones.
    """
    bench = load_config(config, {"virtual_pluto": {k: v for k, v in settings.items() if v is not None}})
    with virtual_plutos(bench.virtual_pluto, 2 if pair else bench.pluto.units, port) as servers:
        yield [server.uri for server in servers]
