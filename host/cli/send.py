from contextlib import closing
from typing import Any

import click

import host
from host.cli import options


@click.command()
@click.argument("run")
@options.sensor_end
@click.option(
    "--sigmf", metavar="FILE", help="Write the packets to a new SigMF recording, in place of a radio."
)
@click.option("--address", type=int, help="This sensor's, from 0 to 15. Default: the certified one.")
@options.streaming
@options.as_json
def send(run: str, as_json: bool, **settings: Any) -> None:
    """Be the sensor of a certified link: send one packet for each event.

    RUN is a run's folder, or one of its certificate files. `testbed listen` is the other end.
    """
    from host.terminal.streaming import StreamView, summarise_stream

    view = StreamView()
    try:
        with closing(view):
            host.send(run, show=view.show, **settings)
    finally:
        if view.status and view.status.sensor and view.status.sensor.seconds:
            click.echo(view.status.model_dump_json() if as_json else summarise_stream(view.status))
