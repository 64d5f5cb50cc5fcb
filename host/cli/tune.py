import json
import sys
from typing import Any

import click

import host
from host.cli import options
from host.cli.calibrate import NOT_CERTIFIED


@click.command()
@click.argument("setting", required=False)
@click.option("--between", nargs=2, type=float, metavar="LOW HIGH", help="Default for the gain: 20 dB down.")
@click.option("--start", type=float, help="A value that is known to be safe. Default: the bench's own.")
@click.option("--step", type=float, help="Between the values. Default: about a fortieth of the range.")
@click.option("--seek", metavar="WHAT", help="lowest (default for the gain), highest, or objective.")
@click.option("--trials", type=int, help="Default: 6, or enough for two to be unsafe.")
@click.option("--unsafe", type=float, help="The share of trials that may be unsafe. Default: 0.35.")
@click.option("--trial-samples", type=int, help="Samples in a trial. Default: 250.")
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
@options.snr
@options.twin_channel
@options.alpha
@options.delta
@options.outliers
@options.gamma
@click.option("--samples", type=int, help="Samples that certify the choice. Default: 2,000.")
@options.seed
@options.out
@click.option("--resume", metavar="RUN", help="Finish a search, and its run.")
@options.as_json
def tune(as_json: bool, **settings: Any) -> None:
    """Search a SETTING on air, and certify the choice. By default, find the lowest pluto.tx_gain_db."""
    from host.progress import progress_bar
    from host.terminal.tuning import summarise_tuning
    from host.wording import is_success

    result = host.tune(track=progress_bar, **settings)
    certificate = result.certificate
    facts = {
        "run": str(result.run),
        "setting": result.setting,
        "value": result.value,
        "allowed_unsafe": result.allowed_unsafe,
        "trials": [trial.model_dump() for trial in result.trials],
        "certificate": json.loads(certificate.model_dump_json()) if certificate else None,
    }
    click.echo(json.dumps(facts) if as_json else summarise_tuning(result))
    if not (certificate and is_success(certificate)):
        sys.exit(NOT_CERTIFIED)
