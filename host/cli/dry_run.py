from typing import Any

import click

import host
from host.cli import options
from testbed.errors import BenchError


@click.command()
@options.config
@options.npu
@options.nodes
@options.data
@options.model
@options.link
@click.option("--samples", type=int, help="How many evaluation samples to run. Default: all.")
@options.seed
@click.option("--raster", metavar="FILE", help="Draw one sample's spikes in a .png, .svg or .pdf file.")
@options.as_json
def dry_run(as_json: bool, **settings: Any) -> None:
    """Run the split network with no radio, and compare back ends.

    It exits with status 1 if any spike differs from the native engine's.
    """
    from host.progress import progress_bar
    from host.terminal.summaries import summarise_dry_run

    result = host.dry_run(track=progress_bar, **settings)
    click.echo(result.model_dump_json() if as_json else summarise_dry_run(result))
    if result.spike_mismatches:
        raise BenchError(
            f"{result.npu} does not give the spikes of native. Calibrate on the NPU that you deploy."
        )
