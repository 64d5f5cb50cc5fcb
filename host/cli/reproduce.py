import json
from typing import Any

import click

import host
from host.cli import options


@click.command()
@options.data
@click.option("--model", metavar="NAME|FILE", help="nmnist (default), or a file from `testbed train`.")
@click.option("--repeats", type=int, help="Calibrations behind each box. Default: 100.")
@click.option("--draws", type=int, help="Channel draws of each recording on air. Default: 20.")
@options.seed
@click.option("--format", "figure_format", metavar="NAME", help="png (default), svg or pdf.")
@click.option("--out", metavar="FOLDER", help="Where the files go. Default: a new folder under runs/.")
@options.as_json
def reproduce(as_json: bool, **choices: Any) -> None:
    """Redraw the paper's figures 5, 6 and 7 on an emulated link, with their numbers as CSV."""
    from host.progress import progress_bar
    from host.terminal.reproduction import summarise_reproduction

    given = {name: value for name, value in choices.items() if value is not None}
    result = host.reproduce(track=progress_bar, **given)
    record = {"folder": str(result.folder), **result.provenance.model_dump(), "summary": result.summary}
    click.echo(json.dumps(record) if as_json else summarise_reproduction(result))
