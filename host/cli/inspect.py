from typing import Any

import click

import host
from host.cli import options


@click.command()
@click.argument("path")
@options.config
@click.option(
    "--model", metavar="NAME|FILE", help="Read the data with the settings that this model remembers."
)
@click.option("--time-unit", metavar="UNIT", help="Tries files.time_unit: s, ms, us or ns.")
@click.option("--columns", metavar="ORDER", help="Tries files.columns, such as xypt.")
@options.as_json
def inspect(time_unit: str | None, columns: str | None, as_json: bool, **settings: Any) -> None:
    """Show what is read from a data set, an event file, a channel file or a model."""
    from host.progress import progress_bar
    from host.terminal.inspection import summarise_inspection

    files = {key: value for key, value in (("time_unit", time_unit), ("columns", columns)) if value}
    facts = host.inspect(track=progress_bar, files=files or None, **settings)
    click.echo(facts.model_dump_json() if as_json else summarise_inspection(facts))
