"""Top-1 of the integer model with the receiver always on, by channel."""

import click
import numpy as np

from host.bench.opening import make_link
from host.bench_file import load_config
from host.datasets import open_data
from testbed.data.selection import unseen
from testbed.link.channel import NAMES
from testbed.links import FIT_SAMPLES
from testbed.live import send_live
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option(
    "--part", type=click.Choice(["Test", "Train"]), default="Test", help="Only unseen recordings count."
)
@click.option("--model", default="nmnist")
@click.option("--snr-db", default=10.0)
@click.option("--draws", default=3, help="How often each recording is sent.")
@click.option("--link", default="paper")
def main(data, part, model, snr_db, draws, link):
    config = load_config(None, {"model": model, "link": link})
    link = make_link(config, model := load_model(model))
    data = open_data(data, part, model.shape, config.reading)
    indices = np.tile(unseen(data, model.trained_on).indices, draws)
    pipeline = Pipeline(link.with_fitted(link.fit(data.read(indices[:FIT_SAMPLES]))), Engine(model))
    print(f"{len(indices) // draws:,} {data.description}, {draws} draws each, {snr_db:g} dB")
    for name in NAMES:
        path = RadioPath(link.channel(ChannelSettings(name=name, snr_db=snr_db)))
        print(
            f"{name:14} {send_live(pipeline, path, data, indices, link.always_on(), seed=0).mean('right'):.2%}"
        )


if __name__ == "__main__":
    main()
