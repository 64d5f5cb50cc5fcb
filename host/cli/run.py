from typing import Any

import click

import host
from host.cli import options


@click.command()
@click.argument("run")
@options.sensor_end
@options.windows
@options.attenuate
@options.other_channel
@options.other_snr
@options.rx_uri
@options.streaming
@options.json_lines
def run(run: str, as_json: bool, **settings: Any) -> None:
    """Answer unlabelled events, with both ends of a certified link.

    RUN is a run's folder, or one of its certificate files. The bench is the run's unless given.
    """
    from host.terminal.streaming import StreamView

    view = StreamView()
    view.print_answers(host.run(run, show=view.show, **settings), as_json)
