"""Synapses of any kind, written out as a list of connections."""

import math

import numpy as np
from scipy.sparse import csr_array

from testbed.networks.graph import Synapses


def pooled_indices(synapses: Synapses, source: tuple[int, ...]) -> np.ndarray:
    """[source neuron]: the pooled input that it adds to, or -1 if pooling drops it."""
    if synapses.pool == (1, 1):
        return np.arange(math.prod(source))
    (_, rows, columns), (channel, row, column) = synapses.pooled(source), np.indices(source).reshape(3, -1)
    row, column = row // synapses.pool[0], column // synapses.pool[1]
    return np.where((row < rows) & (column < columns), (channel * rows + row) * columns + column, -1)


def fan_in(synapses: Synapses) -> int:
    """The most connections that one neuron has through them."""
    weights = synapses.weights
    return math.prod(synapses.pool) * (weights[0].size if synapses.convolves else len(weights))


def connections(synapses: Synapses, source: tuple[int, ...]) -> csr_array:
    """[source neuron, neuron], of the weights' type. Weights of zero are entries too."""
    pooled, weights = synapses.pooled(source), synapses.weights
    size = math.prod(synapses.output_shape(source))
    if synapses.convolves:
        inputs, neurons, values = _unrolled(synapses, pooled, synapses.output_shape(source))
    else:
        (inputs, neurons), values = np.indices(weights.shape, np.int32).reshape(2, -1), weights.ravel()
    # An empty last row serves the sources that pooling drops.
    matrix = csr_array((values, (inputs, neurons)), shape=(math.prod(pooled) + 1, size))
    return matrix[pooled_indices(synapses, source)]


def _unrolled(synapses: Synapses, pooled: tuple[int, ...], shape: tuple[int, ...]) -> list[np.ndarray]:
    """Input, neuron and weight of each connection of a convolution."""
    (down, across), (top, left) = synapses.stride, synapses.padding
    inputs = np.arange(math.prod(pooled), dtype=np.int32).reshape(pooled)
    inputs = np.pad(inputs, ((0, 0), (top, top), (left, left)), constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(inputs, (1, *synapses.weights.shape[2:]))[:, :, :, 0]
    # All three are [channel, source channel, row, column, kernel row, kernel column].
    parts = np.broadcast_arrays(
        windows[None, :, ::down, ::across],
        np.arange(math.prod(shape), dtype=np.int32).reshape(shape)[:, None, :, :, None, None],
        synapses.weights[:, :, None, None],
    )
    inside = parts[0] >= 0
    return [part[inside] for part in parts]
