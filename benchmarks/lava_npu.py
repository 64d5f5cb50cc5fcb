"""Frames per second of `--npu lava` beside a graph of stock Lava processes.

Both encode and decode the same frames with the same model, on the same cores. The stock graph gets its
best form, one long run, and is not charged for building and stopping it.

    python benchmarks/lava_npu.py
"""

import time
from collections.abc import Callable
from functools import partial

import click
import numpy as np

from host.nodes.local import local_npu
from lava_models.stock import StockNpu
from testbed.data.digits import Digits
from testbed.data.events import SpikeTrains
from testbed.kernels import thread_count, threaded_map
from testbed.link.sensing import observe
from testbed.networks.model import GAIN_UNIT, Model, load_model
from testbed.protocols import Npu
from testbed.settings import LinkSettings

PULSE = 16  # A decoder input for one pulse at unit gain.
ENCODER_STEPS, DECODER_STEPS = 53, 58  # Of a frame of 60, less the wake-up signal, guard and pilots.


def sense(model: Model, frames: int, rng: np.random.Generator) -> SpikeTrains:
    """Emulated digits in sensor noise."""
    digits = Digits("Train")
    events = digits.read(rng.choice(len(digits.labels), frames, replace=False))
    seen = observe(events, model.shape, LinkSettings(), rng)
    return seen.windows(np.arange(frames), np.zeros(frames, np.int64), ENCODER_STEPS)


def receive(model: Model, sent: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Decoder inputs and gains: the encoder's spikes [frame, step, antenna] in noise."""
    pulses = PULSE * np.pad(sent, ((0, 0), (0, DECODER_STEPS - ENCODER_STEPS), (0, 0)))
    gains = rng.integers(GAIN_UNIT - 16, GAIN_UNIT + 17, (len(sent), model.shape.decoder_hidden), np.int16)
    return rng.normal(pulses, 3).round().astype(np.int16), gains


def run(npu: Npu, sensed: SpikeTrains, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Every output spike of both networks, flattened."""
    return np.concatenate([npu.encode(sensed).ravel(), npu.decode(inputs, gains).ravel()])


def timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


@click.command(help=__doc__)
@click.option("--model", "name", default="nmnist", show_default=True, help="A shipped model or a file.")
@click.option("--frames", type=click.IntRange(32, 1_000), default=256, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=40, show_default=True, help="Batches for `lava`.")
def main(name: str, frames: int, repeats: int) -> None:
    model, rng = load_model(name), np.random.default_rng(0)
    sensed = sense(model, frames, rng)

    start = time.perf_counter()
    with local_npu(model) as npu:
        start_seconds = time.perf_counter() - start
        inputs, gains = receive(model, npu.encode(sensed), rng)
        batches = threaded_map(lambda _: run(npu, sensed, inputs, gains), range(repeats))
        spikes, seconds = timed(lambda: np.array(list(batches)))
    rate = repeats * frames / seconds

    stock = StockNpu(model)
    one_frame = partial(run, stock, SpikeTrains(sensed.pixels, sensed.bounds[:1]), inputs[:1], gains[:1])
    one_frame()  # Lava imports its process models on first use.
    _, setup_seconds = timed(one_frame)
    expected, seconds = timed(partial(run, stock, sensed, inputs, gains))
    stock_rate = (frames - 1) / (seconds - setup_seconds)

    mismatches = np.count_nonzero(spikes != expected)
    print(f"{frames} frames of {sensed.counts().sum() / frames:,.0f} input spikes, {thread_count()} cores")
    print(f"stock Lava  {stock_rate:9,.1f} frames/s")
    print(f"--npu lava  {rate:9,.1f} frames/s, after {start_seconds:.1f} s to start")
    print(f"{rate / stock_rate:,.0f}x; {mismatches} of {np.count_nonzero(expected):,} spikes differ")
    if mismatches:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
