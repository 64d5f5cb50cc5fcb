"""A network in floating point, as it is between a NIR file and quantising."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from testbed.networks.graph import CONSTANT, INPUT, Synapses
from testbed.networks.wiring import connections


@dataclass(frozen=True, eq=False)
class FloatLayer:
    """Neurons whose threshold is 1. In each step

        current = (1 − current_leak) · current + Σ weights · spikes
        voltage = (1 − leak) · voltage + current + bias

    and a voltage above 1 gives a spike and returns to 0. Without `spiking`, the voltage is the output.

    synapses: with float64 weights, and no shift.
    bias: float64 [neuron].
    file_threshold: the largest threshold in the file, before all was divided by it.
    """

    name: str
    shape: tuple[int, ...]
    synapses: tuple[Synapses, ...]
    bias: np.ndarray
    leak: float
    current_leak: float = 1.0
    spiking: bool = True
    file_threshold: float = 1.0


@dataclass(frozen=True, eq=False)
class FloatNetwork:
    """Layers in the order in which they run. The last gives the output."""

    input_shape: tuple[int, ...]
    layers: tuple[FloatLayer, ...]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {INPUT: self.input_shape, CONSTANT: (1,)} | {layer.name: layer.shape for layer in self.layers}

    def trace(self, inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Each layer's output [frame, step, neuron] from rest, for `inputs` [frame, step, input]."""
        frames, steps, _ = inputs.shape
        outputs = {INPUT: inputs, CONSTANT: np.ones((frames, steps, 1), bool)}
        for layer in self.layers:
            matrices = {own.source: connections(own, self.shapes[own.source]) for own in layer.synapses}
            current, voltage, fired = np.zeros((3, frames, len(layer.bias)))
            output = np.zeros((frames, steps, len(layer.bias)), bool if layer.spiking else float)
            for step in range(steps):
                current *= 1 - layer.current_leak
                for source, matrix in matrices.items():
                    spikes = fired if source == layer.name else outputs[source][:, step]
                    current += (csr_array(spikes) @ matrix).toarray()
                voltage = (1 - layer.leak) * voltage + current + layer.bias
                fired = (voltage > 1) & layer.spiking
                output[:, step] = fired if layer.spiking else voltage
                voltage[fired] = 0
            outputs[layer.name] = output
        return {layer.name: outputs[layer.name] for layer in self.layers}

    def transposed(self) -> "FloatNetwork":
        """The same network for an input whose rows and columns have changed places."""

        def synapses(own: Synapses, layer: FloatLayer) -> Synapses:
            source = own.pooled(self.shapes[own.source])
            weights = own.weights.swapaxes(2, 3) if own.convolves else own.weights[_order(source)]
            weights = weights if own.convolves else weights[:, _order(layer.shape)]
            return Synapses(own.source, weights, 0, own.pool[::-1], own.stride[::-1], own.padding[::-1])

        layers = (
            replace(
                layer,
                shape=_swapped(layer.shape),
                synapses=tuple(synapses(own, layer) for own in layer.synapses),
                bias=layer.bias[_order(layer.shape)],
            )
            for layer in self.layers
        )
        return FloatNetwork(_swapped(self.input_shape), tuple(layers))


def _swapped(shape: Sequence[int]) -> tuple[int, ...]:
    return shape[0], *shape[:0:-1]


def _order(shape: tuple[int, ...]) -> np.ndarray:
    """[neuron]: each one's number before rows and columns were swapped."""
    numbers = np.arange(np.prod(shape)).reshape(shape)
    return numbers.swapaxes(1, 2).ravel() if len(shape) == 3 else numbers
