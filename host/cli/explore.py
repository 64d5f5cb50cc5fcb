from typing import Any

import click

import host
from host.cli import options
from host.cli.calibrate import print_calibration


@click.command()
@click.argument("run")
@options.parts
@click.option("--data", metavar="PATH", help="The run's data, if it has moved.")
@options.alpha
@options.gamma
@options.out
@options.as_json
def explore(run: str, as_json: bool, **settings: Any) -> None:
    """Receive a run's captures again with a part of your own.

    RUN is a finished run's folder. No radio is opened. The result is a new run, marked as an exploration.
    """
    from host.progress import progress_bar

    print_calibration(host.explore(run, track=progress_bar, **settings), as_json)
