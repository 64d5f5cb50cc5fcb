import click

import host
from host.cli import options


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option("--out", metavar="FOLDER", help="Also save the table here as CSV and LaTeX, and the figure.")
@click.option("--format", "kind", metavar="NAME", help="Of the figure: pdf (default), svg or png.")
@options.as_json
def compare(runs: tuple[str, ...], out: str | None, kind: str | None, as_json: bool) -> None:
    """Set finished runs side by side, with confidence intervals, and say what differs between them.

    Each of RUNS is a run's folder, or one of its certificate files. No data set or radio is needed.
    """
    if kind is not None and out is None:
        raise click.UsageError("--format is that of the saved figure. Name its folder with --out.")
    from host.progress import progress_bar
    from host.terminal.comparison import summarise_comparison

    result = host.compare(*runs, out=out, format=kind or "pdf", track=progress_bar)
    click.echo(result.model_dump_json() if as_json else summarise_comparison(result))
