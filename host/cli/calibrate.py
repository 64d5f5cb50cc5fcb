import json
import sys
from typing import TYPE_CHECKING, Any

import click

import host
from host.cli import options

if TYPE_CHECKING:
    from host.commands.calibrate import Calibration

NOT_CERTIFIED = 3


@click.command()
@options.config
@options.radio
@options.uri
@options.rx_uri
@options.npu
@options.nodes
@options.data
@options.model
@options.link
@options.parts
@options.channel
@options.background
@options.snr
@options.twin_channel
@click.option("--method", metavar="NAME", help="replay (default), or paper.")
@options.alpha
@options.delta
@options.outliers
@options.gamma
@click.option("--samples", type=int, help="Samples on air. Default: 2,000 for replay, 6,000 for paper.")
@click.option(
    "--like",
    metavar="RUN",
    multiple=True,
    callback=lambda _, __, runs: runs or None,
    help="Learn from another site's run, and send fewer frames. Repeatable.",
)
@options.seed
@click.option("--keep-iq", is_flag=True, default=None, help="Store the raw samples, about 16 kB a frame.")
@options.out
@click.option(
    "--resume", metavar="RUN", help="Finish a run, or certify it again for another --alpha or --gamma."
)
@click.option(
    "--plan", "plan_only", is_flag=True, help="Print frames, airtime and disk space, and send nothing."
)
@options.as_json
def calibrate(
    config: str | None, out: str | None, resume: str | None, as_json: bool, **settings: Any
) -> None:
    """Let the twin propose thresholds, and certify them on air."""
    if resume is not None and (config or out):
        raise click.UsageError(
            "--resume takes its bench and folder from the run. Leave out --config and --out."
        )
    from host.progress import progress_bar

    if resume is None:
        result = host.calibrate(config, out=out, track=progress_bar, **settings)
    else:
        result = host.resume(resume, track=progress_bar, **settings)
    print_calibration(result, as_json)


def print_calibration(result: "Calibration", as_json: bool) -> None:
    from host.terminal.summaries import summarise_certificate, summarise_plan
    from host.wording import is_success

    if (certificate := result.certificate) is None:
        budget = {"run": str(result.run), "samples": result.plan.samples, **result.plan.budget.model_dump()}
        click.echo(json.dumps(budget) if as_json else summarise_plan(result))
        return
    click.echo(certificate.model_dump_json() if as_json else summarise_certificate(result))
    if not is_success(certificate):
        sys.exit(NOT_CERTIFIED)
