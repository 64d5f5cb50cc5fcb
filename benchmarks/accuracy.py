"""Top-1 of the integer model with the receiver always on, by channel."""

import click
import numpy as np
from testbed.outcomes import ALWAYS_ON

from host.datasets import open_data
from testbed.data.selection import unseen
from testbed.link.channel import NAMES, link_channel
from testbed.live import send_live
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.path import SimRadio
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option(
    "--part", type=click.Choice(["Test", "Train"]), default="Test", help="Only unseen recordings count."
)
@click.option("--model", default="nmnist")
@click.option("--snr-db", default=10.0)
@click.option("--draws", default=3, help="How often each recording is sent.")
def main(data, part, model, snr_db, draws):
    model = load_model(model)
    data, pipeline = open_data(data, part, model.shape), Pipeline(model, LinkSettings(), Engine(model))
    indices = np.tile(unseen(data, model.trained_on).indices, draws)
    print(f"{len(indices) // draws:,} {data.description}, {draws} draws each, {snr_db:g} dB")
    for name in NAMES:
        radio = SimRadio(link_channel(ChannelSettings(name=name, snr_db=snr_db), model.shape))
        outcomes = send_live(pipeline, radio, data, indices, ALWAYS_ON, seed=0)
        print(f"{name:14} {outcomes.measure(data.labels[indices], 0).accuracy:.2%}")


if __name__ == "__main__":
    main()
