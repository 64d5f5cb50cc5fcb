import json

import click

import host
from host.cli import options


@click.command()
@click.argument("folder", default=".")
@options.as_json
def examples(folder: str, as_json: bool) -> None:
    """Write the manual's examples and the shipped bench files.

    They go in examples/ and hw_configs/, here or in FOLDER. A file that exists is kept.
    """
    written = list(map(str, host.examples(folder)))
    click.echo(
        json.dumps({"files": written}) if as_json else "\n".join(written) or "They are all there already."
    )
