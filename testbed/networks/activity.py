"""Spikes, synaptic operations and sparsity of the spiking layers, as NeuroBench defines them."""

from collections import Counter

import numpy as np

from testbed.networks.model import SPIKING_LAYERS, Model


class Activity:
    """Totals over all frames so far.

    spikes: by layer.
    operations: `accumulates` and `multiply_accumulates` are the effective ones, pairs of a non-zero input
        and a non-zero weight. `dense` counts every pair.
    """

    def __init__(self, model: Model) -> None:
        self._weights = {layer: model.weights[layer] for layer in SPIKING_LAYERS}
        self._fan_out = {layer: np.count_nonzero(weights, axis=1) for layer, weights in self._weights.items()}
        self._outputs = 0
        self.spikes = Counter(dict.fromkeys(SPIKING_LAYERS, 0))
        self.operations = Counter(accumulates=0, multiply_accumulates=0, dense=0)

    def add(self, layer: str, inputs: np.ndarray, spikes: np.ndarray) -> None:
        """Count a layer's `inputs` [frame, step, input] and its `spikes` [frame, step, neuron]."""
        effective = np.count_nonzero(inputs, axis=1) @ self._fan_out[layer]
        graded = (inputs.max(axis=(1, 2)) > 1) | (inputs.min(axis=(1, 2)) < -1)
        self.operations["accumulates"] += int(effective[~graded].sum())
        self.operations["multiply_accumulates"] += int(effective[graded].sum())
        self.operations["dense"] += inputs.size * spikes.shape[2]
        self.spikes[layer] += np.count_nonzero(spikes)
        self._outputs += spikes.size

    def activation_sparsity(self) -> float:
        """Zero outputs over all outputs, pooled over layers, steps and frames."""
        return 1 - self.spikes.total() / self._outputs

    def connection_sparsity(self) -> float:
        """Zero weights over all weights."""
        connected = sum(int(fan_out.sum()) for fan_out in self._fan_out.values())
        return 1 - connected / sum(weights.size for weights in self._weights.values())
