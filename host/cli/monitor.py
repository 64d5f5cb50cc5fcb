import sys
from contextlib import closing
from typing import Any

import click

import host
from host.cli import options

DRIFT = 4


@click.command()
@click.argument("run")
@click.option("--frames", type=int, help="The most frames to send. Default: no limit.")
@click.option("--keep-going", is_flag=True, help="Carry on after an alarm.")
@click.option(
    "--adapt", is_flag=True, help="Move λd to hold the long-run loss at α, and carry on after an alarm."
)
@click.option(
    "--snr-drop", type=float, metavar="DB", help="Weaken the signal by this much, and leave the noise."
)
@click.option("--drop-after", type=int, metavar="FRAMES", help="When it falls. Default: half of --frames.")
@options.other_bench
@options.as_json
def monitor(run: str, as_json: bool, **settings: Any) -> None:
    """Keep sending labelled frames, and raise an alarm on drift.

    RUN is a run's folder, or one of its certificate files. Data and bench are the run's unless given.
    The exit status is 4 if there was an alarm. Ctrl-C prints the result so far.
    """
    from host.progress import progress_bar
    from host.terminal.monitor import LiveView, summarise_monitoring

    view = LiveView()
    try:
        with closing(view):
            result = host.monitor(run, show=view.show, track=progress_bar, **settings)
    finally:
        if view.state:
            click.echo(view.state.model_dump_json() if as_json else summarise_monitoring(view.state))
    if result.alarm:
        sys.exit(DRIFT)
