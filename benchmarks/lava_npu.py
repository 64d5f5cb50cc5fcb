"""Frames per second of `--npu lava` beside a graph of stock Lava processes.

Both encode and decode the same frames with the same model, on the same cores. The stock graph gets its
best form: one long run, without the relays that a chip needs, and not charged for building and stopping it.
It runs alone and then once on each core at a time, and the better rate counts.

    python benchmarks/lava_npu.py
"""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import click
import numpy as np

from host.datasets import open_data
from host.nodes.local import local_npu
from lava_models.stock import StockNpu
from testbed.data.events import SpikeTrains
from testbed.kernels import thread_count, threaded_map
from testbed.link.sensing import observe
from testbed.networks.model import GAIN_UNIT, Model, load_model
from testbed.protocols import Npu
from testbed.settings import LinkSettings

PULSE = 16  # A decoder input for one pulse at unit gain.
ENCODER_STEPS, DECODER_STEPS = 53, 58  # Of a frame of 60, less the wake-up signal, guard and pilots.


def sense(model: Model, data: str | None, frames: int, rng: np.random.Generator) -> SpikeTrains:
    """Recordings in sensor noise."""
    recordings = open_data(data, "Train", model.shape)
    events = recordings.read(rng.choice(len(recordings.labels), frames, replace=False))
    seen = observe(events, model.shape, LinkSettings(), rng)
    return seen.windows(np.arange(frames), np.zeros(frames, np.int64), ENCODER_STEPS)


def receive(model: Model, sent: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Decoder inputs and gains: the encoder's spikes [frame, step, antenna] in noise."""
    pulses = PULSE * np.pad(sent, ((0, 0), (0, DECODER_STEPS - ENCODER_STEPS), (0, 0)))
    gains = rng.integers(GAIN_UNIT - 16, GAIN_UNIT + 17, (len(sent), model.decoder.gain_count), np.int16)
    return rng.normal(pulses, 3).round().astype(np.int16), gains


def run(npu: Npu, sensed: SpikeTrains, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Every output spike of both networks, [frame, output]."""
    return np.hstack(
        [spikes.reshape(len(sensed), -1) for spikes in (npu.encode(sensed), npu.decode(inputs, gains))]
    )


def timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def run_stock(
    model: Model, sensed: SpikeTrains, inputs: np.ndarray, gains: np.ndarray, frames: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The spikes of `frames`, as `run` gives them, and the seconds for one in [encoder, decoder]."""
    stock, spikes, costs = StockNpu(model, direct=True), [], []
    for network in (
        lambda part: stock.encode(SpikeTrains(sensed.pixels, sensed.bounds[part])),
        lambda part: stock.decode(inputs[part], gains[part]),
    ):
        network(frames[:1])  # Lava imports its process models on first use.
        _, setup_seconds = timed(partial(network, frames[:1]))
        output, seconds = timed(partial(network, frames))
        spikes.append(output.reshape(len(frames), -1))
        costs.append((seconds - setup_seconds) / (len(frames) - 1))
    return np.hstack(spikes), np.array(costs)


@click.command(help=__doc__)
@click.option("--model", "name", default="nmnist", show_default=True, help="A shipped model or a file.")
@click.option("--data", help="Recordings that fit the model. Default: the embedded digits.")
@click.option("--frames", type=click.IntRange(32, 1_000), default=64, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=40, show_default=True, help="Batches for `lava`.")
def main(name: str, data: str | None, frames: int, repeats: int) -> None:
    model, rng = load_model(name), np.random.default_rng(0)
    sensed = sense(model, data, frames, rng)

    start = time.perf_counter()
    with local_npu(model) as npu:
        start_seconds = time.perf_counter() - start
        inputs, gains = receive(model, npu.encode(sensed), rng)
        batches = threaded_map(lambda _: run(npu, sensed, inputs, gains), range(repeats))
        spikes, seconds = timed(lambda: np.array(list(batches)))
    rate = repeats * frames / seconds

    cores, stock_rate, mismatches = thread_count(), 0.0, 0
    print(f"{frames} frames of {sensed.counts().sum() / frames:,.0f} input spikes, {cores} cores")
    for graphs in sorted({1, cores}):
        with ProcessPoolExecutor(graphs) as pool:
            shares = np.array_split(np.arange(frames), graphs)
            outputs, costs = zip(
                *pool.map(partial(run_stock, model, sensed, inputs, gains), shares), strict=True
            )
        expected = np.concatenate(outputs)
        mismatches += np.count_nonzero(spikes != expected)
        encoder, decoder = np.sum(1 / np.array(costs), axis=0)
        both = 1 / (1 / encoder + 1 / decoder)
        stock_rate = max(stock_rate, both)
        print(
            f"stock Lava  {both:9,.1f} frames/s, {graphs} at a time: encoder {encoder:.1f}, decoder {decoder:.1f}"
        )
    print(f"--npu lava  {rate:9,.1f} frames/s, after {start_seconds:.1f} s to start")
    print(f"{rate / stock_rate:,.0f}x; {mismatches} of {np.count_nonzero(expected):,} spikes differ")
    if mismatches:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
