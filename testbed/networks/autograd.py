"""Differentiable forms of the engine's operations. Forward passes give the engine's integers."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch.nn.functional import embedding_bag

from testbed.data.events import SpikeTrains
from testbed.networks.graph import CURRENT_SHIFT, DECAY_BITS, Layer

SURROGATE_SHARPNESS = 3.0


def rounded(values: torch.Tensor) -> torch.Tensor:
    """Rounded half up, with the gradient of the identity."""
    return values + (torch.floor(values + 0.5) - values).detach()


def fire(drive: torch.Tensor, layer: Layer) -> torch.Tensor:
    """Spikes [frame, step, neuron] of a LIF layer, from the sums of its stored weights."""
    return _Lif.apply(drive, layer)


def add_active_rows(weights: torch.Tensor, sensed: SpikeTrains) -> torch.Tensor:
    """`sensed` times `weights` [input, neuron], as [frame, step, neuron], at a cost per spike."""
    packed = sensed.packed()
    edges = np.append(packed.bounds[:, :-1], len(packed.pixels)).astype(np.int32)
    ones = np.ones(len(packed.pixels), np.int8)
    matrix = csr_array((ones, packed.pixels.astype(np.int32), edges), shape=(len(edges) - 1, len(weights)))
    return _SparseProduct.apply(weights, matrix).view(len(sensed), sensed.steps, -1)


class _SparseProduct(torch.autograd.Function):
    """A binary matrix times weights. Torch's own backward pass for this is several times slower."""

    @staticmethod
    def forward(context: Any, weights: torch.Tensor, matrix: csr_array) -> torch.Tensor:
        context.matrix = matrix
        return _sum_rows(matrix, weights)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple:
        return _sum_rows(context.matrix.T.tocsr(), gradient.contiguous()), None


def _sum_rows(matrix: csr_array, rows: torch.Tensor) -> torch.Tensor:
    indices, edges = (torch.as_tensor(x, device=rows.device) for x in (matrix.indices, matrix.indptr))
    return embedding_bag(indices, rows.detach(), edges, mode="sum", include_last_offset=True)


class _Lif(torch.autograd.Function):
    """Backpropagation through time with a fast-sigmoid surrogate; the reset passes no gradient."""

    @staticmethod
    def forward(context: Any, drive: torch.Tensor, layer: Layer) -> torch.Tensor:
        neurons, shift = layer.neurons, layer.synapses[0].shift
        threshold, keep = neurons.threshold << CURRENT_SHIFT, 1 - neurons.decay / (1 << DECAY_BITS)
        charged, spikes = torch.empty_like(drive), torch.empty_like(drive)
        voltage = torch.zeros_like(drive[:, 0])
        for step in range(drive.shape[1]):
            current = drive[:, step] * 2.0 ** (1 - shift)
            torch.add(voltage.mul_(keep).trunc_(), current.floor_(), alpha=1 << CURRENT_SHIFT, out=voltage)
            charged[:, step] = voltage
            voltage.addcmul_(voltage, torch.gt(voltage, threshold, out=spikes[:, step]), value=-1)
        context.save_for_backward(charged, spikes)
        context.constants = threshold, keep, 2.0 ** (1 + CURRENT_SHIFT - shift)
        return spikes

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple:
        (charged, spikes), (threshold, keep, gain) = context.saved_tensors, context.constants
        result, carried = torch.empty_like(charged), torch.zeros_like(charged[:, 0])
        for step in reversed(range(charged.shape[1])):
            distance = (charged[:, step] - threshold).abs_().mul_(SURROGATE_SHARPNESS / threshold).add_(1)
            carried.addcmul_(carried, spikes[:, step], value=-1).mul_(keep)
            carried.addcdiv_(gradient[:, step], distance.square_(), value=gain / threshold)
            result[:, step] = carried
        return result, None
