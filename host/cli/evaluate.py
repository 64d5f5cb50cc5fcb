from typing import Any

import click

import host
from host.cli import options


@click.command()
@click.argument("run")
@click.option("--samples", type=int, help="How many recordings to send. Default: all.")
@options.attenuate
@click.option("--outliers", metavar="FOLDER", help="Send recordings of no class too. Default: the run's.")
@click.option("--confidence", is_flag=True, help="Say how well the scores read as probabilities.")
@options.other_bench
@options.as_json
def evaluate(run: str, as_json: bool, **settings: Any) -> None:
    """Send unseen samples with a run's certified thresholds.

    RUN is a run's folder, or one of its certificate files. Data and bench are the run's unless given.
    """
    from host.progress import progress_bar
    from host.terminal.summaries import summarise_evaluation

    result = host.evaluate(run, track=progress_bar, **settings)
    click.echo(result.model_dump_json() if as_json else summarise_evaluation(result))
