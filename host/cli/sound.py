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
@options.data
@click.option("--model", metavar="NAME|FILE", help="The model whose shortlist decides when to stop.")
@click.option("--out", metavar="FILE", default="channel.npz", help="A new file. Default: channel.npz.")
@click.option("--links", type=int, help="Responses to measure. Default: until the shortlist stops changing.")
@options.as_json
def sound(as_json: bool, **settings: Any) -> None:
    """Measure the path between the radios, for --twin-channel."""
    from host.progress import progress_bar
    from host.terminal.summaries import summarise_sounding

    result = host.sound(track=progress_bar, **settings)
    click.echo(result.model_dump_json() if as_json else summarise_sounding(result))
