"""Products of integer matrices, dense and sparse, for which NumPy has no fast path.

Their arrays are C-contiguous, and padded with zeros to the shapes of the laid-out weights.
"""

import math

import numpy as np

from testbed.kernels import inner_kernel
from testbed.networks.vectors import BAND, LANES, ROWS, add_sum_of_rows, add_tile

CACHE_LINE = 64  # Bytes.
SHORT_SUM = 256  # Of int8 weights, which fits 16 bits.


def round_up(size: int, multiple: int) -> int:
    return size + -size % multiple


def pack(weights: np.ndarray, inputs: int) -> np.ndarray:
    """int8 `weights` [input, output] for `add_product`, padded to an even number of `inputs`.

    Returns int16 [vector of outputs, pair of inputs, lane, input of the pair].
    """
    padded = np.zeros((inputs, round_up(weights.shape[1], LANES)), np.int8)
    padded[: len(weights), : weights.shape[1]] = weights
    packed = aligned((padded.shape[1] // LANES, inputs // 2, LANES, 2), np.int16)
    for side in range(2):
        packed[..., side] = padded[side::2].reshape(inputs // 2, -1, LANES).swapaxes(0, 1)
    return packed


def in_bands(weights: np.ndarray) -> np.ndarray:
    """int8 `weights` [input, output] for `add_rows`, as [band, input, output]. A band stays in a core's own cache."""
    inputs, outputs = weights.shape
    bands = aligned((math.ceil(outputs / BAND), inputs, BAND), np.int8)
    bands[:] = np.pad(weights, ((0, 0), (0, -outputs % BAND))).reshape(inputs, -1, BAND).swapaxes(0, 1)
    return bands


@inner_kernel
def add_product(totals: np.ndarray, inputs: np.ndarray, packed: np.ndarray) -> None:
    """Add int16 `inputs` [row, input] times the weights to int32 `totals` [row, output]."""
    for vector in range(len(packed)):
        for row in range(0, len(inputs), ROWS):
            add_tile(totals, inputs, packed, row, vector)


@inner_kernel
def add_rows(totals: np.ndarray, bands: np.ndarray, active: np.ndarray, first: int, stop: int) -> None:
    """Add the weights of the inputs `active[first:stop]` to int32 `totals` [output]."""
    while first < stop:
        add_sum_of_rows(totals, bands, active, first, min(first + SHORT_SUM, stop))
        first += SHORT_SUM


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array of zeros that starts on a cache line. Loads that straddle two take half as long again."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)
