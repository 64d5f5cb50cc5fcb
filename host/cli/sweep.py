import json
import sys
from typing import Any

import click

import host
from host.cli import FAILED, options


@click.command()
@click.argument("file")
@click.option("--out", metavar="FOLDER", help="Where results go. Default: runs/sweep-NAME, after the file.")
@click.option("--workers", type=int, help="Local cores to use, a worker on each. Default: all.")
@click.option("--scheduler", metavar="ADDRESS", help="Use a Dask cluster instead: tcp://HOST:PORT.")
@click.option("--format", default="png", metavar="NAME", help="Of the plot: png (default), pdf or svg.")
@options.as_json
def sweep(file: str, as_json: bool, **choices: Any) -> None:
    """Calibrate and evaluate a grid of settings, into one CSV and a plot.

    FILE is a bench file with a [sweep] table of lists. Run the same command again to carry on after an
    interruption, or to retry points that failed. The exit status is 1 if any failed.
    """
    from host.progress import progress_bar

    result = host.sweep(file, track=progress_bar, **choices)
    statuses = [row["status"] for row in result.rows]
    counts = {status: statuses.count(status) for status in ("certified", "not certified", "failed")}
    if as_json:
        keyed = {status.replace(" ", "_"): count for status, count in counts.items()}
        files = {"table": str(result.table), "plot": str(result.plot)}
        click.echo(json.dumps({"points": len(statuses), **keyed, "reused": result.reused, **files}))
    else:
        click.echo(f"Points      {', '.join(f'{count:,} {status}' for status, count in counts.items())}")
        click.echo(f"Table       {result.table}\nPlot        {result.plot}")
    if counts["failed"]:
        sys.exit(FAILED)
