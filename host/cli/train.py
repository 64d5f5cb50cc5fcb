from typing import Any

import click

import host
from host.cli import options


@click.command()
@click.option("--out", metavar="FILE", required=True, help="Where to save the model, such as model.npz.")
@click.option(
    "--from", "start_from", metavar="MODEL", help="Fine-tune this model, shipped, trained or imported."
)
@options.config
@options.data
@options.recordings
@click.option(
    "--hold-out", type=float, help="The share left for calibration. Default: 0.2, or 0 with --recordings."
)
@click.option("--epochs", type=int, help="Passes over the recordings. Default: 50, or 5 with --from.")
@click.option(
    "--outliers",
    metavar="WHAT",
    multiple=True,
    help="Learn to answer `unknown` to these: shapes, jumbles or a folder. Give it once for each.",
)
@click.option("--members", type=int, help="Train an ensemble of this many decoders. Default: 1.")
@options.seed
@options.as_json
def train(
    epochs: int | None, outliers: tuple[str, ...], members: int | None, as_json: bool, **settings: Any
) -> None:
    """Train, quantise and save a model.

    It needs torch, and uses a GPU if there is one. If it is stopped, the same command carries on.
    """
    from host.progress import progress_bar

    given = {"epochs": epochs, "outliers": outliers or None, "members": members}
    training = {name: value for name, value in given.items() if value is not None}
    result = host.train(track=progress_bar, training=training or None, **settings)
    saved = f"Saved {result.model}, trained on {result.samples:,} samples ({result.device})."
    click.echo(result.model_dump_json() if as_json else saved)
