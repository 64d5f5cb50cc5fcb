"""Training speed beside snnTorch on the same network, link, batch size and cores.

The baseline trains in floating point, and is handed its dense frames for free. Ours also reads and
distorts the recordings, and rounds the weights on every pass.
"""

import itertools
import time

import click
import numpy as np
import torch
from snntorch_link import SnnTorchLink

from host.datasets import open_data
from testbed.kernels import thread_count
from testbed.link.sensing import observe
from testbed.link.waveform import data_steps
from testbed.networks.settings import Architecture, TrainingSettings
from testbed.networks.training import Trainer
from testbed.settings import ChannelSettings, LinkSettings

WARM_UP = 3
SIZES = (
    {},
    {"encoder_hidden": 150},
    {"encoder_hidden": 1_500, "decoder_hidden": 400},
    {"step_us": 1_000},  # Only the first 40 ms of a recording: sparse.
    {"downsample": 3, "encoder_hidden": 128, "hyper_hidden": (100,)},  # Small, and dense.
)


def plain_steps(trainer, data, link, size):
    plain, rng = SnnTorchLink(trainer.start, link, ChannelSettings()), np.random.default_rng(0)
    optimiser = torch.optim.AdamW(
        [weights.requires_grad_() for weights in plain.weights.values()], fused=True
    )
    dense = observe(data.read(np.arange(size)), plain.shape, link, rng).dense(plain.shape.inputs)
    frames = torch.tensor(dense).transpose(0, 1).contiguous().float()[: data_steps(plain.shape, link)]
    at_once = torch.zeros(size, dtype=torch.long)
    while True:
        _, lanes = plain.transmit(plain.network("encoder", frames), at_once, rng)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(
            plain.decode(lanes, at_once), torch.tensor(data.labels[:size])
        ).backward()
        yield optimiser.step()


def seconds_per_step(steps, count):
    list(itertools.islice(steps, WARM_UP))
    began = time.perf_counter()
    done = len(list(itertools.islice(steps, count)))
    return (time.perf_counter() - began) / done


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--steps", default=20)
def main(data, steps):
    torch.set_num_threads(thread_count())
    link, settings = LinkSettings(name="paper"), TrainingSettings()
    for sizes in SIZES:
        shape = Architecture(**sizes)
        recordings = open_data(data, "Train", shape)
        trainer = Trainer(
            recordings, np.arange(len(recordings.labels)), np.zeros(0, np.uint64), shape, link, settings, 0
        )
        ours = seconds_per_step(trainer.run_epoch(), steps)
        theirs = seconds_per_step(plain_steps(trainer, recordings, link, settings.batch_size), steps)
        rates = f"{settings.batch_size / ours:,.0f} recordings/s against {settings.batch_size / theirs:,.0f}"
        network = f"Encoder {shape.inputs}-{shape.encoder_hidden}, steps of {shape.step_us:,} µs"
        print(f"{network}: {rates}: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
