import click

from host.cli import options


@click.command()
@click.argument("run")
@click.option("--sigmf", metavar="OUT", help="Write the raw samples as OUT.sigmf-meta and OUT.sigmf-data.")
@options.as_json
def export(run: str, sigmf: str | None, as_json: bool) -> None:
    """Write parts of a run in other tools' formats.

    SigMF needs a run that was made with `calibrate --keep-iq`.
    """
    if sigmf is None:
        raise click.UsageError("Say what to export, with --sigmf OUT.")
    from host.sigmf_export import export_sigmf

    result = export_sigmf(run, sigmf)
    written = (
        f"Wrote {result.frames:,} frames in {result.samples:,} samples to {result.meta} and {result.data}."
    )
    click.echo(result.model_dump_json() if as_json else written)
