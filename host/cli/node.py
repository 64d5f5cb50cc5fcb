import json
from contextlib import suppress
from typing import Any

import click

import host
from host.cli import options


@click.command()
@click.argument("parts", metavar="[transmitter] [receiver] | npu", nargs=-1)
@options.config
@click.option("--radio", metavar="NAME", help="pluto, virtual-pluto or gnuradio. A URI implies pluto.")
@options.uri
@options.rx_uri
@click.option("--npu", metavar="NAME", help="What runs when the controller asks for auto.")
@click.option(
    "--bind", metavar="tcp://HOST:PORT", help="Default: tcp://127.0.0.1:5600. Port 0 takes a free one."
)
@click.option("--keys", metavar="FOLDER", help="The node's keys. Any address but loopback needs them.")
@click.option("--lease-seconds", type=float, help="Silence that ends a controller's lease. Default: 10.")
@click.option("--max-tx-gain-db", type=float, help="Refuse more gain than this, even where it would be safe.")
@click.option("--make-keys", metavar="FOLDER", help="Write keys for a controller and its nodes, and exit.")
@options.as_json
def node(parts: tuple[str, ...], make_keys: str | None, as_json: bool, **settings: Any) -> None:
    """Serve a radio or an NPU to a controller on another machine, until Ctrl-C.

    Prints its address once it is listening. Put that in the [nodes] table of the controller's bench file.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    if make_keys is not None:
        if parts or given:
            raise click.UsageError("--make-keys serves nothing. Give it by itself.")

        controller, nodes = map(str, host.make_keys(make_keys))
        click.echo(
            json.dumps({"controller": controller, "node": nodes})
            if as_json
            else f"Name {controller} as keys under [nodes]. Copy {nodes} to each node, and give it as --keys."
        )
        return

    def ready(address: str) -> None:
        click.echo(json.dumps({"address": address}) if as_json else address)

    with suppress(KeyboardInterrupt):
        host.node(*parts, ready=ready, **given)
