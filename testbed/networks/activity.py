"""Spikes, synaptic operations and sparsity of the spiking layers, as NeuroBench defines them."""

from collections import Counter
from dataclasses import replace

import numpy as np

from testbed.networks.graph import CONSTANT, INPUT, Layer, Network, Synapses
from testbed.networks.model import Model
from testbed.networks.wiring import connections, pooled_indices


class Activity:
    """Totals over all frames so far.

    spikes: by layer, as `encoder_NAME` and `decoder_NAME`. A readout has none, and is left out.
    operations: `accumulates` and `multiply_accumulates` are the effective ones, pairs of a non-zero input
        and a non-zero weight. `dense` counts every pair. Biases are no operations, and pooling comes first.
    """

    def __init__(self, model: Model) -> None:
        self._networks, self._outputs = model.networks, 0
        self._fan_out: dict[Synapses, tuple[np.ndarray, int]] = {}
        self.spikes: Counter[str] = Counter()
        self.operations = Counter(accumulates=0, multiply_accumulates=0, dense=0)
        for side, network in self._networks.items():
            self.spikes.update({f"{side}_{own.name}": 0 for own in network.layers if own.neurons.spiking})
            for _, synapses in _weighted(network):
                self._fan_out[synapses] = _fan_out(synapses, network.shapes[synapses.source])

    def add(
        self, side: str, inputs: np.ndarray, gains: np.ndarray | None, outputs: dict[str, np.ndarray]
    ) -> None:
        """Count a run of the `encoder` or `decoder`. `inputs` and each layer's `outputs` are [frame, step, value]."""
        network, sources = self._networks[side], outputs | {INPUT: inputs}
        for layer, synapses in _weighted(network):
            values = sources[synapses.source]
            if synapses.source == layer.name:
                values = np.pad(values, ((0, 0), (1, 0), (0, 0)))[:, :-1]
            if gains is not None and network.takes_gains(layer, synapses):
                values = values * gains[:, None]
            self._operate(synapses, _pooled(values, synapses, network.shapes[synapses.source]))
        for layer in network.layers:
            if layer.neurons.spiking:
                self.spikes[f"{side}_{layer.name}"] += np.count_nonzero(outputs[layer.name])
                self._outputs += outputs[layer.name].size

    def activation_sparsity(self) -> float:
        """Zero outputs over all outputs, pooled over layers, steps and frames."""
        return 1 - self.spikes.total() / self._outputs

    def connection_sparsity(self) -> float:
        """Zero weights over all weights."""
        weights = [synapses.weights for synapses in self._fan_out]
        return 1 - sum(map(np.count_nonzero, weights)) / sum(map(np.size, weights))

    def _operate(self, synapses: Synapses, values: np.ndarray) -> None:
        fan_out, pairs = self._fan_out[synapses]
        effective = np.count_nonzero(values, axis=1) @ fan_out
        graded = (values.max(axis=(1, 2)) > 1) | (values.min(axis=(1, 2)) < -1)
        self.operations["accumulates"] += int(effective[~graded].sum())
        self.operations["multiply_accumulates"] += int(effective[graded].sum())
        self.operations["dense"] += len(values) * values.shape[1] * pairs


def _weighted(network: Network) -> list[tuple[Layer, Synapses]]:
    return [(layer, own) for layer in network.layers for own in layer.synapses if own.source != CONSTANT]


def _fan_out(synapses: Synapses, source: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """The non-zero weights that each pooled input meets, and all pairs of an input and a weight."""
    axis = 0 if synapses.convolves else 1
    counts = np.count_nonzero(synapses.weights, axis=axis, keepdims=True)
    matrix = connections(replace(synapses, weights=counts, pool=(1, 1)), synapses.pooled(source))
    return matrix.sum(axis=1), matrix.nnz * synapses.weights.shape[axis]


def _pooled(values: np.ndarray, synapses: Synapses, source: tuple[int, ...]) -> np.ndarray:
    if synapses.pool == (1, 1):
        return values
    places = pooled_indices(synapses, source)
    members = np.argsort(places)[np.count_nonzero(places < 0) :].reshape(places.max() + 1, -1)
    return values[..., members].sum(axis=3, dtype=np.int32)
