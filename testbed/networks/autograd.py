"""Differentiable forms of the engine's operations. Forward passes give the engine's integers.

Sums are float32, which is exact up to 2^24. That is far beyond any drive that a threshold can tell apart.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch.nn.functional import embedding_bag

from testbed.data.events import SpikeTrains
from testbed.networks.graph import CURRENT_SHIFT, DECAY_BITS, FULL_DECAY, STATE_LIMIT, Layer

SURROGATE_SHARPNESS = 3.0
FEEDBACK_SHARE = 0.5  # Of the gradient that goes back through a recurrence. All of it would explode.

# A recurrent layer's spikes [row, neuron] and weights give its drive [row, neuron], not yet rounded down.
Recurrence = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def rounded(values: torch.Tensor) -> torch.Tensor:
    """Rounded half up, with the gradient of the identity."""
    return in_place_of(values, torch.floor(values.detach() + 0.5))


def in_place_of(values: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """`actual`, whose gradient goes straight through to `values`."""
    return _StraightThrough.apply(values, actual)


def fire(
    drive: torch.Tensor,
    layer: Layer,
    recurrence: Recurrence | None = None,
    weights: torch.Tensor | None = None,
) -> torch.Tensor:
    """A layer's output [frame, step, neuron] from rest.

    drive: from its other sources, in whole units of the threshold. weights: those of its `recurrence`.
    """
    return _Neurons.apply(drive, weights, layer, recurrence)


def add_active_rows(weights: torch.Tensor, sensed: SpikeTrains) -> torch.Tensor:
    """`sensed` times `weights` [input, neuron], as [frame, step, neuron], at a cost per spike."""
    packed = sensed.packed()
    edges = np.append(packed.bounds[:, :-1], len(packed.pixels)).astype(np.int32)
    if weights.is_cuda:  # It would only wait for the transpose that `_SparseProduct` makes.
        pixels, bags = (
            torch.as_tensor(x.astype(np.int32)).to(weights.device) for x in (packed.pixels, edges)
        )
        sums = embedding_bag(pixels, weights, bags, mode="sum", include_last_offset=True)
        return sums.view(len(sensed), sensed.steps, -1)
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


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
        return actual.detach()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple:
        return gradient, None


class _Neurons(torch.autograd.Function):
    """Backpropagation through time with a fast-sigmoid surrogate; the reset passes no gradient.

    For a graded spike the surrogate is flat from the first level's voltage to the top one's.
    """

    @staticmethod
    def forward(
        context: Any, drive: torch.Tensor, weights: Any, layer: Layer, recurrence: Recurrence | None
    ) -> torch.Tensor:
        neurons = layer.neurons
        threshold, (keep, keep_current) = neurons.threshold << CURRENT_SHIFT, _shares_kept(layer)
        bias = None if layer.bias is None else torch.as_tensor(layer.bias, device=drive.device)
        # Most layers cannot wrap their current, and are spared the test in every step.
        reach = max(-float(drive.min()), float(drive.max())) if drive.numel() else 0
        may_wrap = recurrence or reach * (1 << CURRENT_SHIFT) >= STATE_LIMIT * (1 - keep_current)
        charged, spikes = torch.empty_like(drive), torch.empty_like(drive)
        voltage, whole = torch.zeros_like(drive[:, 0]), torch.empty_like(drive[:, 0], dtype=torch.int32)
        # A state times its decay has 35 bits.
        current, decayed = drive.new_zeros((2, len(drive), drive.shape[2]), dtype=torch.float64)
        for step in range(drive.shape[1]):
            arriving, own = drive[:, step], charged[:, step]
            if recurrence and step:
                arriving = arriving + recurrence(spikes[:, step - 1], weights).floor_()
            # A cast truncates several times faster than `trunc` does.
            voltage.copy_(whole.copy_(decayed.copy_(voltage).mul_(keep)))
            if neurons.current_decay < FULL_DECAY or may_wrap:
                current.mul_(keep_current).trunc_().add_(arriving, alpha=1 << CURRENT_SHIFT)
                torch.add(voltage, _wrap(current) if may_wrap else current, out=own)
            else:
                torch.add(voltage, arriving, alpha=1 << CURRENT_SHIFT, out=own)
            if bias is not None:
                own.add_(bias)
            own.clamp_(1 - STATE_LIMIT, STATE_LIMIT - 1)
            torch.gt(own, threshold if neurons.spiking else STATE_LIMIT, out=spikes[:, step])
            torch.addcmul(own, own, spikes[:, step], value=-1, out=voltage)
        context.save_for_backward(charged, spikes, weights)
        context.layer, context.recurrence = layer, recurrence
        if neurons.binary:
            return spikes
        if not neurons.spiking:
            return charged / threshold
        levels = ((charged.int() - 1) // threshold).clamp_(0, neurons.top_level)
        # Divided by a tensor, since a GPU would multiply by a number's rounded inverse.
        return levels / charged.new_tensor(neurons.top_level)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple:
        charged, spikes, weights = context.saved_tensors
        layer = context.layer
        recurrence = context.recurrence
        threshold = max(layer.neurons.threshold, 1) << CURRENT_SHIFT
        keep, keep_current = _shares_kept(layer)
        full = threshold * layer.neurons.top_level
        gain = (1 << CURRENT_SHIFT) / full
        result, carried = torch.empty_like(charged), torch.zeros_like(charged[:, 0])
        if recurrence:
            # It is linear, so one pass through it serves every step.
            with torch.enable_grad():
                probe = torch.zeros_like(carried, requires_grad=True)
                echo = recurrence(probe, weights.detach())
        for step in reversed(range(charged.shape[1])):
            own, has_next = gradient[:, step], step + 1 < charged.shape[1]
            if recurrence and has_next:
                (fed_back,) = torch.autograd.grad(echo, probe, result[:, step + 1], retain_graph=True)
                own = own + FEEDBACK_SHARE * fed_back
            if layer.neurons.spiking:
                nearest = charged[:, step].clamp(threshold, full) if full > threshold else threshold
                distance = (charged[:, step] - nearest).abs_().mul_(SURROGATE_SHARPNESS / full).add_(1)
                carried.addcmul_(carried, spikes[:, step], value=-1).mul_(keep)
                carried.addcdiv_(own, distance.square_(), value=gain)
            else:
                carried.mul_(keep).add_(own, alpha=gain)
            result[:, step] = carried
            if keep_current and has_next:
                result[:, step].add_(result[:, step + 1], alpha=keep_current)
        if not recurrence:
            return result, None, None, None
        with torch.enable_grad():
            weights = weights.detach().requires_grad_()
            echo = recurrence(spikes[:, :-1].flatten(0, 1), weights)
        return result, torch.autograd.grad(echo, weights, result[:, 1:].flatten(0, 1))[0], None, None


def _shares_kept(layer: Layer) -> tuple[float, float]:
    """Of the voltage and of the current, from one step to the next."""
    whole = 1 << DECAY_BITS
    return 1 - layer.neurons.decay / whole, 1 - (layer.neurons.current_decay + 1) / whole


def _wrap(current: torch.Tensor) -> torch.Tensor:
    """In place, as Lava wraps a current that leaves its 24 bits."""
    turns = (current <= -STATE_LIMIT).to(torch.int8).sub_((current > STATE_LIMIT).to(torch.int8))
    return current.add_(turns, alpha=2 * STATE_LIMIT)
