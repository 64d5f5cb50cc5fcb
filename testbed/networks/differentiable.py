"""A network's graph in torch, with weights held in the engine's units and rounded on every pass."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn.functional import avg_pool2d, conv2d

from testbed.data.events import SpikeTrains
from testbed.networks.autograd import add_active_rows, fire, rounded
from testbed.networks.graph import CONSTANT, INPUT, Network, Synapses

INT8 = -128, 127


class Int8Weights(torch.nn.Module):
    """Arrays of 8-bit weights, each learned as floats."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self.floats = torch.nn.ParameterDict(
            {name: torch.tensor(values, dtype=torch.float32) for name, values in arrays.items()}
        )

    def forward(self, name: str) -> torch.Tensor:
        """What would be stored, with the gradient of the floats."""
        return rounded(self.floats[name])

    def stored(self, name: str) -> np.ndarray:
        return self(name).detach().cpu().numpy().astype(np.int8)

    @torch.no_grad()
    def clamp(self) -> None:
        """Keep them in the range that can be stored."""
        for values in self.floats.values():
            values.clamp_(*INT8)


class DifferentiableNetwork(torch.nn.Module):
    """`Runner(network).run`, with surrogate gradients. Weights are learned; neurons and biases stay."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._network = network
        self.weights = Int8Weights(
            {
                f"{number}_{place}": synapses.weights
                for number, layer in enumerate(network.layers)
                for place, synapses in enumerate(layer.synapses)
            }
        )

    def forward(self, inputs: SpikeTrains | torch.Tensor, gains: torch.Tensor | None = None) -> torch.Tensor:
        """The output [frame, step, neuron], from `inputs` [frame, step, input] and `gains` [frame, neuron]."""
        network = self._network
        if not network.layers:
            assert isinstance(inputs, torch.Tensor)
            return inputs / network.input_unit
        outputs = {INPUT: inputs}
        for number, layer in enumerate(network.layers):
            drives, recurrence = [], ()
            for place, synapses in enumerate(layer.synapses):
                weights, shape = self.weights(f"{number}_{place}"), network.shapes[synapses.source]
                if synapses.source == layer.name:
                    recurrence = partial(_drive, synapses, shape), weights  # type: ignore[assignment]
                    continue
                source = (
                    weights.new_ones(1, 1, 1) if synapses.source == CONSTANT else outputs[synapses.source]
                )
                if network.takes_gains(layer, synapses):
                    assert gains is not None
                    source = source * gains[:, None]
                drive = _drive(synapses, shape, source, weights)
                if synapses.shift > 1:
                    drive.detach().floor_()  # In place, for these are the largest arrays. Gradients pass through.
                drives.append(drive)
            output = outputs[layer.name] = fire(sum(drives[1:], drives[0]), layer, *recurrence)
        return output

    def quantised(self) -> Network:
        """The integer network that the forward pass computes."""
        layers = []
        for number, layer in enumerate(self._network.layers):
            synapses = (
                replace(own, weights=self.weights.stored(f"{number}_{place}"))
                for place, own in enumerate(layer.synapses)
            )
            layers.append(replace(layer, synapses=tuple(synapses)))
        return replace(self._network, layers=tuple(layers))


def _drive(
    synapses: Synapses, shape: tuple[int, ...], source: SpikeTrains | torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """What `synapses` give [..., neuron] before it is rounded down, from a `source` [..., input] of this `shape`."""
    scale, is_plain = math.ldexp(2, -synapses.shift), not synapses.convolves and synapses.pool == (1, 1)
    if isinstance(source, SpikeTrains):
        if is_plain:
            return add_active_rows(weights * scale, source)
        source = torch.as_tensor(source.dense(math.prod(shape)), device=weights.device).to(weights.dtype)
    if is_plain:
        return source @ (weights * scale)
    maps = source.reshape(-1, *shape)
    if synapses.pool != (1, 1):
        maps = avg_pool2d(maps, synapses.pool, divisor_override=1)
    if not synapses.convolves:
        sums = maps.flatten(1) @ (weights * scale)
    else:
        sums = conv2d(maps, weights, None, synapses.stride, synapses.padding)
        sums.detach().round_()  # A GPU may convolve by transforms, which miss whole numbers by a little.
        sums.mul_(scale)
    return sums.reshape(*source.shape[:-1], math.prod(sums.shape[1:]))
