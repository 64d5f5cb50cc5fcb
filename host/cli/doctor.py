import sys
from typing import Any

import click

import host
from host.cli import FAILED, options


@click.command()
@options.config
@options.radio
@options.uri
@options.rx_uri
@options.nodes
@options.model
@options.link
@options.channel
@options.as_json
def doctor(as_json: bool, **settings: Any) -> None:
    """Check the installation and a bench, and find its gains.

    With a Pluto, this transmits short probes. The exit status is 1 if anything needs changing.
    """
    from host.terminal.summaries import summarise_checkup

    result = host.doctor(**settings)
    click.echo(result.model_dump_json() if as_json else summarise_checkup(result))
    if not result.ok:
        sys.exit(FAILED)
