from typing import Any

import click

import host
from host.cli import options


@click.command()
@options.config
@click.option("--radio", metavar="NAME", help="pluto or virtual-pluto.")
@options.uri
@options.rx_uri
@options.nodes
@click.option("--out", metavar="FILE", default="channel.npz", help="A new file. Default: channel.npz.")
@click.option("--links", type=int, default=256, help="Responses to measure, one a frame. Default: 256.")
@options.as_json
def sound(as_json: bool, **settings: Any) -> None:
    """Measure the path between the radios, for --twin-channel."""
    from host.terminal.summaries import summarise_sounding

    result = host.sound(**settings)
    click.echo(result.model_dump_json() if as_json else summarise_sounding(result))
