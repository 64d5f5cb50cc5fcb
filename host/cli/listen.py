from typing import Any

import click

import host
from host.cli import options


def _addresses(context: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(own) for own in text.split(",")]
    except ValueError:
        raise click.BadParameter("give addresses with commas between, as in 0,1,2.") from None


@click.command()
@click.argument("run")
@click.option("--sigmf", metavar="FILE", help="Read a SigMF recording, in place of a radio.")
@click.option(
    "--sensors", metavar="0,1,…", callback=_addresses, help="Up to 8 addresses. Default: the certified one."
)
@options.windows
@options.streaming
@options.json_lines
def listen(run: str, as_json: bool, **settings: Any) -> None:
    """Be the receiver of a certified link: print an answer for each packet.

    RUN is a run's folder, or one of its certificate files. `testbed send` is the other end.
    """
    from host.terminal.streaming import StreamView

    view = StreamView()
    view.print_answers(host.listen(run, show=view.show, **settings), as_json)
