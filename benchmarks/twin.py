"""One pass of the link, and the twin on the paper's grid, beside snnTorch on the same weights, samples and cores.

The baseline encodes and sends once for each λs, decodes once for each λw, and scores once for all λd.
It is handed its dense frames for free. Ours are timed from recordings on disk.
"""

import time

import click
import numpy as np
import torch
import workloads
from snntorch_link import SnnTorchLink

from host.datasets import open_data
from testbed.batches import LARGEST_BATCH
from testbed.data.programs import ProgramData
from testbed.data.selection import unseen
from testbed.kernels import thread_count
from testbed.link.sensing import observe
from testbed.links import Link
from testbed.live import send_live
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings
from testbed.thresholds import Thresholds
from testbed.twin import Twin

ONE_PASS = Thresholds(sense=2, wake=0.3, decide=3, stop=None)
OTHER_SIZES = "512-128", "6144-1000", "2312-600, sparse", "2312-600, dense", "Convolutional", "Recurrent"


def best_of_three(work):
    results = []
    for _ in range(3):
        began = time.perf_counter()
        result = work()
        results.append(time.perf_counter() - began)
    return min(results), result


def baseline(link, data, indices, senses, wakes, decides):
    """Seconds, and mean loss [λs, λw, λd] and energy [λs, λw]."""
    rng, seconds = np.random.default_rng(0), 0.0
    errors, energy = np.zeros((len(senses), len(wakes), len(decides))), np.zeros((len(senses), len(wakes)))
    for batch in np.array_split(indices, -(-len(indices) // LARGEST_BATCH)):
        dense = observe(data.read(batch), link.shape, link.link, rng).dense(link.shape.inputs)
        frames = torch.tensor(dense).transpose(0, 1).contiguous().float()
        began = time.perf_counter()
        for row, sense in enumerate(senses):
            for column, (scores, steps) in enumerate(link(frames, sense, wakes, rng)):
                needed = scores.numpy()[np.arange(len(batch)), data.labels[batch], None]
                errors[row, column] += (needed > np.array(decides)).sum(axis=0)
                energy[row, column] += steps.sum().item()
        seconds += time.perf_counter() - began
    return seconds, errors / len(indices), energy / len(indices)


def compare(name, model, data, indices):
    link, channel = Link.of(model, LinkSettings(name="paper")), ChannelSettings()
    plain, grid = SnnTorchLink(model, link.settings, channel), link.grid(coarse=True)
    pipeline, path = Pipeline(link, Engine(model)), RadioPath(link.channel(channel))
    our_pass, _ = best_of_three(lambda: send_live(pipeline, path, data, indices, ONE_PASS, 0).means())
    their_pass = min(
        baseline(plain, data, indices, *([x] for x in list(ONE_PASS.values())[:3]))[0] for _ in range(2)
    )
    our_twin, estimates = best_of_three(
        lambda: Twin(link, channel, data, indices, 0).simulate(grid).estimates
    )
    axes = [own.sense for own in grid.sensor], [own.wake for own in grid.receiver], grid.decide
    their_twin, loss, energy = baseline(plain, data, indices, *axes)
    # The two draw their own fading, so they agree only up to sampling error.
    gaps = (
        np.abs(estimates.loss.ravel() - loss.ravel()).max(),
        np.abs(estimates.energy.ravel() - energy.ravel()).max(),
    )
    print(
        f"| {name} | {len(indices):,} | {our_pass:.2f} s, {their_pass:.2f} s | {their_pass / our_pass:.1f}x "
        f"| {our_twin:.2f} s, {their_twin:.0f} s | {their_twin / our_twin:.0f}x | {gaps[0]:.3f}, {gaps[1]:.1f} |",
        flush=True,
    )


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--samples", default=6_000)
@click.option("--other-sizes", is_flag=True, help="Untrained networks of other sizes, on random events.")
@click.option("--only", type=click.Choice(OTHER_SIZES), multiple=True, help="Some of those.")
def main(data, samples, other_sizes, only):
    torch.set_num_threads(thread_count())
    print(f"On {thread_count()} cores. Times are ours, then snnTorch's.")
    print(
        "| Network | Samples | One pass | Ratio | Twin | Ratio | Largest gap in loss, energy |\n"
        + "|---" * 7
        + "|"
    )
    if other_sizes or only:
        for name in only or OTHER_SIZES:
            model = workloads.model_of(name)
            data = open_data(ProgramData(workloads.recordings(name, samples)), "Train", model.shape)
            compare(f"{name}, {model.header.signal_rate:.1%} active", model, data, np.arange(samples))
    else:
        model = load_model("nmnist")
        data = open_data(data, "Train", model.shape)
        compare("nmnist", model, data, unseen(data, model.trained_on).indices[:samples])


if __name__ == "__main__":
    main()
