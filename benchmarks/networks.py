"""The engine against the same graphs in batched torch, each on one core.

The weights are random, and each threshold is set so that its layer fires at the rate of a trained network's.
Torch runs in float32 with no gradients, at its best batch size and memory format, and gets its input already dense.
"""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from testbed.data.digits import Digits
from testbed.data.events import SpikeTrains
from testbed.link.sensing import observe
from testbed.networks.engine import Runner
from testbed.networks.graph import INPUT, Layer, Network, Neurons, Synapses
from testbed.networks.model import load_model
from testbed.settings import LinkSettings

FRAMES = 128
RNG = np.random.default_rng(0)


def weights(*shape: int) -> np.ndarray:
    return RNG.normal(1, 30, shape).clip(-127, 127).astype(np.int8)


def tuned(input_shape: tuple, sensed: SpikeTrains, decay: int, layers: list) -> Network:
    """A network of `layers`, each a name, a firing rate and synapses."""
    network, few = Network(input_shape, ()), SpikeTrains(sensed.pixels, sensed.bounds[:8])
    for name, rate, *synapses in layers:
        shape, low, high = synapses[0].output_shape(network.shapes[synapses[0].source]), 0, 1 << 14
        while high - low > 1:
            layer = Layer(name, shape, Neurons((low + high) // 2, decay), tuple(synapses))
            tried = replace(network, layers=(*network.layers, layer))
            low, high = (
                (layer.neurons.threshold, high)
                if Runner(tried).run(few).mean() > rate
                else (low, layer.neurons.threshold)
            )
        network = tried
    return network


def cnn() -> tuple[Network, SpikeTrains]:
    """The shape and firing rates of the NIR project's N-MNIST network, on 40 steps of digits."""
    shape, link = load_model("nmnist").shape, LinkSettings(frame_steps=40, background_adds=False)
    sensed = observe(Digits("Test").read(np.arange(FRAMES)), shape, link, RNG)
    return tuned(shape.input_shape, sensed, 0, [
        ("1", 0.016, Synapses(INPUT, weights(16, 2, 5, 5), stride=(2, 2), padding=(1, 1))),
        ("3", 0.024, Synapses("1", weights(16, 16, 3, 3), padding=(1, 1))),
        ("6", 0.079, Synapses("3", weights(8, 16, 3, 3), pool=(2, 2), padding=(1, 1))),
        ("10", 0.057, Synapses("6", weights(128, 256), pool=(2, 2))),
        ("12", 0.072, Synapses("10", weights(256, 10))),
    ]), sensed  # fmt: skip


def speech() -> tuple[Network, SpikeTrains]:
    """192 inputs, a quarter of them active, for 50 steps."""
    dense = RNG.random((FRAMES * 50, 192)) < 0.25
    edges = np.concatenate([[0], dense.sum(axis=1).cumsum()])
    sensed = SpikeTrains(
        dense.nonzero()[1].astype(np.uint16), edges[50 * np.arange(FRAMES)[:, None] + np.arange(51)]
    )
    return tuned((192,), sensed, 410, [
        ("first", 0.1, Synapses(INPUT, weights(192, 192)), Synapses("first", weights(192, 192))),
        ("split", 0.2, Synapses("first", weights(192, 10) + 2)),
        ("second", 0.1, Synapses("split", weights(10, 128)), Synapses("second", weights(128, 128), shift=1)),
        ("classes", 0.1, Synapses("second", weights(128, 10))),
    ]), sensed  # fmt: skip


class InTorch:
    """The same graph with real numbers, one step at a time so that a batch stays in the cache."""

    def __init__(self, network: Network, layout: torch.memory_format) -> None:
        self._network, self._weights = network, {}
        for own in (own for layer in network.layers for own in layer.synapses):
            values = torch.tensor(own.weights * 2.0 ** (1 - own.shift), dtype=torch.float32)
            self._weights[own] = values.contiguous(memory_format=layout) if own.convolves else values

    @torch.inference_mode()
    def __call__(self, steps: list[torch.Tensor]) -> torch.Tensor:
        spikes, voltages, outputs = {}, {}, []
        for spikes[INPUT] in steps:
            for layer in self._network.layers:
                voltage = None
                for own in layer.synapses:
                    if own.source in spikes:
                        voltage = self._add(voltage, own, spikes[own.source])
                if layer.name in voltages:
                    voltage.add_(voltages[layer.name], alpha=1 - layer.neurons.decay / 4096)
                fired = spikes[layer.name] = torch.gt(
                    voltage, layer.neurons.threshold, out=torch.empty_like(voltage)
                )
                voltages[layer.name] = voltage.addcmul_(voltage, fired, value=-1)
            outputs.append(fired)
        return torch.stack(outputs, dim=1)

    def _add(self, total: torch.Tensor | None, own: Synapses, spikes: torch.Tensor) -> torch.Tensor:
        if own.pool != (1, 1):
            spikes = functional.avg_pool2d(spikes, own.pool, divisor_override=1)
        if own.convolves:
            return functional.conv2d(spikes, self._weights[own], None, own.stride, own.padding)
        return (
            spikes.flatten(1) @ self._weights[own]
            if total is None
            else total.addmm_(spikes, self._weights[own])
        )


def seconds(work, repeats: int) -> float:
    """The least CPU time of several runs."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def in_torch(
    network: Network, sensed: SpikeTrains, batch: int, layout: torch.memory_format
) -> tuple[float, np.ndarray]:
    """Seconds, and the output spikes."""
    dense = torch.tensor(sensed.dense(network.inputs)).float().unflatten(2, network.input_shape)
    batches = [
        [step.contiguous(memory_format=layout) for step in part.unbind(1)] for part in dense.split(batch)
    ]
    run = InTorch(network, layout)
    spikes = torch.cat([run(steps) for steps in batches]).numpy()
    return seconds(lambda: [run(steps) for steps in batches], 3), spikes


def main() -> None:
    torch.set_num_threads(1)
    print(
        "| Network | Torch, frames/s | Engine, frames/s | Ratio | Same spikes without leak |\n|---|---|---|---|---|"
    )
    for name, (network, sensed) in {"Convolutional": cnn(), "Recurrent": speech()}.items():
        layouts = [torch.contiguous_format, torch.channels_last][: 1 + (len(network.input_shape) == 3)]
        tried = [in_torch(network, sensed, batch, layout) for batch in (16, 64, FRAMES) for layout in layouts]
        theirs, ours = min(time for time, _ in tried), seconds(partial(Runner(network).run, sensed), 10)
        # Only a leak is rounded, so without one the two must agree exactly.
        exact = replace(
            network, layers=[replace(own, neurons=replace(own.neurons, decay=0)) for own in network.layers]
        )
        agree = (Runner(exact).run(sensed) == in_torch(exact, sensed, FRAMES, layouts[0])[1]).mean()
        print(
            f"| {name} | {FRAMES / theirs:,.0f} | {FRAMES / ours:,.0f} | {theirs / ours:.1f}x | {agree:.1%} |"
        )


if __name__ == "__main__":
    main()
