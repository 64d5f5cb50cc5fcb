from typing import Any

import click

import host
from host.cli import options


@click.command()
@click.argument("run")
@click.option(
    "--events-per-hour", type=float, metavar="N", help="Default: the rate that the run was chosen for."
)
@click.option("--mah", type=float, help="Each end's battery. Default: 225, a CR2032 cell.")
@click.option("--config", metavar="FILE", help="A bench file whose [power] table has your devices' figures.")
@options.as_json
def battery(run: str, as_json: bool, **settings: Any) -> None:
    """Model each end's mean power and battery life.

    RUN is a run's folder, or one of its certificate files.
    """
    from host.terminal.streaming import summarise_battery

    result = host.battery(run, **settings)
    click.echo(result.model_dump_json() if as_json else summarise_battery(result))
