import json

import click

import host
from host.cli import options


@click.command()
@click.argument("run")
@click.option("--figures", metavar="FOLDER", help="Also save each figure here, with its numbers as CSV.")
@click.option("--format", "kind", metavar="NAME", help="Of the saved figures: pdf (default), svg or png.")
@click.option("--out", metavar="FILE", help="The HTML file. Default: report.html in the run.")
@options.as_json
def report(run: str, figures: str | None, kind: str | None, out: str | None, as_json: bool) -> None:
    """Rebuild a run's HTML report, and save its figures.

    RUN is a run's folder, or one of its certificate files. No data set or radio is needed.
    """
    if kind is not None and figures is None:
        raise click.UsageError("--format is that of the saved figures. Name their folder with --figures.")
    from host.progress import progress_bar

    result = host.report(run, figures, format=kind or "pdf", out=out, track=progress_bar)
    file, saved = str(result.file), list(map(str, result.figures))
    click.echo(json.dumps({"report": file, "figures": saved}) if as_json else "\n".join([file, *saved]))
