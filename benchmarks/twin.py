"""One pass of the link, and the twin on the paper's grid, beside snnTorch on the same weights, samples and cores.

The baseline is handed its dense frames for free. Ours are timed from recordings on disk.
"""

import itertools
import time

import click
import numpy as np
import torch
from snntorch_link import SnnTorchLink

from host.datasets import open_data
from testbed.batches import LARGEST_BATCH
from testbed.candidates import PAPER_GRID
from testbed.data.selection import unseen
from testbed.kernels import thread_count
from testbed.link.channel import link_channel
from testbed.link.sensing import observe
from testbed.live import send_live
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.outcomes import Thresholds
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings
from testbed.sim import SimRadio
from testbed.twin import Twin

ONE_PASS = Thresholds(sense=2, wake=0.3, decide=3)


def best_of_three(work):
    results = []
    for _ in range(3):
        began = time.perf_counter()
        result = work()
        results.append(time.perf_counter() - began)
    return min(results), result


def baseline(link, data, indices, pairs):
    """Seconds, and mean loss [pair, λd] and energy [pair], with one pass per (λs, λw) pair."""
    rng, seconds = np.random.default_rng(0), 0.0
    errors, energy = np.zeros((len(pairs), len(PAPER_GRID.decide))), np.zeros(len(pairs))
    for batch in np.array_split(indices, -(-len(indices) // LARGEST_BATCH)):
        dense = observe(data.read(batch), link.shape, link.link, rng).dense(link.shape.inputs)
        frames = torch.tensor(dense).transpose(0, 1).contiguous().float()
        began = time.perf_counter()
        for row, pair in enumerate(pairs):
            scores, steps = link(frames, *pair, rng)
            errors[row] += (
                scores.numpy()[np.arange(len(batch)), data.labels[batch], None] > PAPER_GRID.decide
            ).sum(axis=0)
            energy[row] += steps.sum().item()
        seconds += time.perf_counter() - began
    return seconds, errors / len(indices), energy / len(indices)


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--model", default="nmnist")
@click.option("--samples", default=6_000)
@click.option("--one-pass-only", is_flag=True, help="Leave out the twin, whose baseline takes minutes.")
def main(data, model, samples, one_pass_only):
    torch.set_num_threads(thread_count())
    model, link, channel = load_model(model), LinkSettings(), ChannelSettings()
    data = open_data(data, "Train", model.shape)
    indices = unseen(data, model.trained_on).indices[:samples]
    plain, radio = SnnTorchLink(model, link, channel), SimRadio(link_channel(channel, model.shape))
    print(f"{len(indices):,} {data.description}, {thread_count()} cores")

    pipeline = Pipeline(model, link, Engine(model))
    ours, outcomes = best_of_three(lambda: send_live(pipeline, radio, data, indices, ONE_PASS, 0))
    theirs, loss, energy = min(
        (baseline(plain, data, indices, [ONE_PASS[:2]]) for _ in range(3)), key=lambda x: x[0]
    )
    measured = outcomes.measure(data.labels[indices], ONE_PASS.decide)
    print(f"One pass: {ours:.2f} s against {theirs:.1f} s: {theirs / ours:.1f}x")
    print(
        f"  loss {measured.loss:.3f} and {loss[0, 1]:.3f}, energy {measured.energy:.1f} and {energy[0]:.1f}"
    )
    if one_pass_only:
        return

    ours, estimates = best_of_three(lambda: Twin(model, link, channel, data, indices, 0).estimate(PAPER_GRID))
    theirs, loss, energy = baseline(
        plain, data, indices, list(itertools.product(PAPER_GRID.sense, PAPER_GRID.wake))
    )
    print(f"Twin: {ours:.2f} s against {theirs:.0f} s: {theirs / ours:.0f}x")
    gaps = (
        np.abs(estimates.loss.ravel() - loss.ravel()).max(),
        np.abs(estimates.energy.ravel() - energy).max(),
    )
    print("  largest gap over the grid, with independent fading: loss {:.3f}, energy {:.1f}".format(*gaps))


if __name__ == "__main__":
    main()
