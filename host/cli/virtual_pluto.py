import json
import time
from contextlib import suppress
from typing import Any

import click

import host
from drivers.virtual_pluto.faults import FAULTS
from host.cli import options

IIOD_PORT = 30431


@click.command(
    "virtual-pluto", epilog="\b\nFaults:\n" + "\n".join(f"  {n:<16}{t}" for n, t in FAULTS.items())
)
@options.config
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=IIOD_PORT,
    help=f"Default: {IIOD_PORT}. 0 takes a free one.",
)
@click.option("--pair", is_flag=True, help="Two units cabled to each other, on this port and the next.")
@click.option("--fault", "faults", metavar="NAME", multiple=True, help="Switch on a fault. May be repeated.")
@click.option("--fault-every", type=int, help="A passing fault strikes one capture in this many. Default: 6.")
@click.option("--loss-db", type=float, help="Between transmitter and receiver. Default: 30.")
@click.option(
    "--ppm", type=float, help="The first unit's clock error; the second's is opposite. Default: 25."
)
@click.option("--usb-pacing", is_flag=True, default=None, help="Run in real time, at USB's speed.")
@options.as_json
def virtual_pluto(faults: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Serve an emulated ADALM-Pluto on 127.0.0.1, until Ctrl-C.

    Prints each unit's URI once it is listening. Any program that uses libiio can open it.
    """

    with host.virtual_pluto(faults=faults or None, **settings) as uris, suppress(KeyboardInterrupt):
        click.echo(json.dumps({"uris": uris}) if as_json else "\n".join(uris))
        click.echo("Serving an emulated device, with no radio hardware. Ctrl-C stops it.", err=True)
        while True:
            time.sleep(0.5)
