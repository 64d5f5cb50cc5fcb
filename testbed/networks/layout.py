"""Neurons and weights, laid out for the loops that run them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from testbed.networks.graph import Layer, Synapses
from testbed.networks.loops import Patches, Product, Rows
from testbed.networks.products import in_bands, pack, round_up
from testbed.networks.vectors import LANES
from testbed.networks.wiring import pooled_indices


@dataclass(frozen=True)
class Slots:
    """Where a layer's neurons sit: `places` [neuron] among `count` slots. Spare slots never fire."""

    shape: tuple[int, ...]
    places: np.ndarray
    count: int

    def filled(self, values: np.ndarray, dtype: type) -> np.ndarray:
        """`values` [..., neuron] as [..., slot]."""
        if self.count == values.shape[-1] and self.in_order:
            return np.require(values, dtype, ["C", "W"])
        filled: np.ndarray = np.zeros((*values.shape[:-1], self.count), dtype)
        filled[..., self.index] = values
        return filled

    @cached_property
    def in_order(self) -> bool:
        return bool((self.places == np.arange(len(self.places))).all())

    @property
    def index(self) -> slice | np.ndarray:
        """`places`, as a slice where one will do, which is much faster."""
        return slice(len(self.places)) if self.in_order else self.places


def slots_in_order(shape: tuple[int, ...], multiple: int) -> Slots:
    return Slots(shape, np.arange(math.prod(shape)), round_up(math.prod(shape), multiple))


def slots_of(layer: Layer) -> Slots:
    """A convolution's channels sit side by side, so that one spike reaches runs of neighbouring slots."""
    if not any(synapses.convolves for synapses in layer.synapses):
        return slots_in_order(layer.shape, LANES)
    channels, positions = layer.shape[0], math.prod(layer.shape[1:])
    places = (np.arange(channels)[:, None] + channels * np.arange(positions)).ravel()
    # A patch's last vector may reach past its last neuron.
    return Slots(layer.shape, places, round_up(layer.size, LANES) + LANES * bool(channels % LANES))


def dense_weights(
    synapses: Synapses, source: Slots, target: Slots, part: slice, product: bool
) -> Rows | Product:
    """The weights into a `part` of the `target` slots. Each neuron of a pool gets the pool's row."""
    rows = np.full(source.count, -1)
    rows[source.places] = pooled_indices(synapses, source.shape)
    weights = np.pad(target.filled(synapses.weights, np.int8)[:, part], ((0, 1), (0, 0)))[rows]
    return Product(pack(weights, source.count)) if product else Rows(in_bands(weights))


def patches(synapses: Synapses, source: Slots, target: Slots) -> Patches:
    """All patches are of one size, so that no branch is mispredicted. Those at the edges hold zeros."""
    (channels, _, *kernel), columns = synapses.weights.shape, target.shape[2]
    (row_taps, row_kinds, tops), (column_taps, column_kinds, lefts) = (
        _taps(source.shape[1 + axis], target.shape[1 + axis], kernel[axis], synapses, axis)
        for axis in range(2)
    )
    weights = np.pad(synapses.weights, ((0, 0), (0, 0), (0, 1), (0, 1))).transpose(1, 2, 3, 0)
    # [source channel, kind of row, kind of column, row, column, channel]
    blocks = weights[:, row_taps[:, None, :, None], column_taps[None, :, None, :]]
    channel, row, column = np.indices(source.shape).reshape(3, -1)
    table = np.zeros((source.count, 2), np.int32)
    table[source.places, 0] = (channel * len(row_taps) + row_kinds[row]) * len(column_taps) + column_kinds[
        column
    ]
    table[source.places, 1] = (tops[row] * columns + lefts[column]) * channels
    runs = blocks.reshape(
        -1, column_taps.shape[1] * channels
    )  # Each is a patch's row, on neighbouring slots.
    runs = np.pad(runs, ((0, 0), (0, -runs.shape[1] % LANES)))
    places = np.arange(row_taps.shape[1])[:, None] * columns * channels + np.arange(0, runs.shape[1], LANES)
    return Patches(runs.reshape(-1, places.size * LANES).copy(), table, places.ravel().astype(np.uint32))


def _taps(inputs: int, outputs: int, kernel: int, synapses: Synapses, axis: int) -> tuple[np.ndarray, ...]:
    """Along one axis: each kind of patch's places in the kernel, or -1; each input's kind; its first output."""
    pool, stride = synapses.pool[axis], synapses.stride[axis]
    pooled, reach = np.arange(inputs) // pool, min(math.ceil(kernel / stride), outputs)
    padded = pooled + synapses.padding[axis]
    firsts = (padded // stride - reach + 1).clip(0, outputs - reach)
    taps = padded[:, None] - stride * (firsts[:, None] + np.arange(reach))
    taps[(taps < 0) | (taps >= kernel) | (pooled >= inputs // pool)[:, None]] = -1
    kinds, kind = np.unique(taps, axis=0, return_inverse=True)
    return kinds, kind, firsts
