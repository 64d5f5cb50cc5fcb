"""What lies between two layers of neurons, folded into one set of synapses from each source.

Pooling and convolution keep their form wherever the result is still a convolution. All else becomes a matrix.
A `ValueError` says what does not fit, and the caller names the node.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags, identity

from testbed.networks.graph import MAX_NEURONS, Synapses
from testbed.networks.wiring import connections

MAX_WEIGHTS = 1 << 26  # From one source into one layer, with convolutions written out.

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Projection:
    """A linear map from the spikes of a `source`. Its weights are a `kernel`, or else a `matrix`.

    kernel: float64 [channel, source channel, row, column].
    matrix: sparse [pooled source neuron, value].
    """

    source: str
    source_shape: tuple[int, ...]
    kernel: np.ndarray | None = None
    matrix: csr_array | None = None
    pool: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)

    @classmethod
    def of(cls, source: str, shape: tuple[int, ...]) -> "Projection":
        """The spikes themselves."""
        if len(shape) == 3:
            _require_few(shape[0] ** 2)
            return cls(source, shape, kernel=np.eye(shape[0])[..., None, None])
        return cls(source, shape, matrix=csr_array(identity(shape[0])))

    @property
    def grid(self) -> tuple[int, ...] | None:
        """Channels, rows and columns of a convolution's output."""
        return None if self.kernel is None else self.synapses().output_shape(self.source_shape)

    @property
    def pointwise(self) -> bool:
        """Whether it mixes channels and nothing else."""
        geometry = self.kernel is not None and (self.kernel.shape[2:], self.stride, self.padding)
        return geometry == ((1, 1), (1, 1), (0, 0))

    def synapses(self) -> Synapses:
        if self.kernel is not None:
            return Synapses(self.source, self.kernel, 0, self.pool, self.stride, self.padding)
        matrix = self.written_out()
        _require_few(math.prod(matrix.shape))
        return Synapses(self.source, matrix.toarray(), 0, self.pool)

    def written_out(self) -> csr_array:
        """[pooled source neuron, value]."""
        if self.kernel is None:
            return self.matrix
        own = self.synapses()
        return _written_out(replace(own, pool=(1, 1)), own.pooled(self.source_shape))

    def through(self, matrix: csr_array) -> "Projection":
        """Followed by `matrix` [value, new value]."""
        return Projection(self.source, self.source_shape, matrix=self.written_out() @ matrix, pool=self.pool)

    def flat(self) -> "Projection":
        return Projection(self.source, self.source_shape, matrix=self.written_out(), pool=self.pool)

    def scaled(self, factors: np.ndarray) -> "Projection":
        """Followed by `factors` [value]."""
        if self.kernel is not None:
            by_channel = factors.reshape(len(self.kernel), -1)
            if (by_channel == by_channel[:, :1]).all():
                return replace(self, kernel=self.kernel * by_channel[:, :1, None, None])
        return self.through(csr_array(diags(factors)))

    def convolved(self, then: Synapses, grid: tuple[int, ...]) -> "Projection":
        """Followed by a convolution, which takes the values as a `grid`."""
        if self.kernel is None or self.grid != grid or not (self.pointwise or then.padding == (0, 0)):
            return self.through(_written_out(then, grid))
        # Two convolutions in a row are one with a wider kernel, unless the second pads.
        first, sides = self.kernel, np.array(self.kernel.shape[2:])
        rows, columns = sides + (np.array(then.weights.shape[2:]) - 1) * self.stride
        _require_few(len(then.weights) * first.shape[1] * rows * columns)
        kernel = np.zeros((len(then.weights), first.shape[1], rows, columns))
        for row, column in np.ndindex(then.weights.shape[2:]):
            top, left = row * self.stride[0], column * self.stride[1]
            part = np.tensordot(then.weights[:, :, row, column], first, axes=1)
            kernel[:, :, top : top + sides[0], left : left + sides[1]] += part
        stride, padding = _times(self.stride, then.stride), max(self.padding, then.padding)
        return replace(self, kernel=kernel, stride=stride, padding=padding)

    def plus(self, other: "Projection") -> "Projection":
        """The sum of two paths from one source."""
        if self.kernel is not None and other.kernel is not None:
            forms = {(own.kernel.shape, own.pool, own.stride, own.padding) for own in (self, other)}  # type: ignore[union-attr]
            if len(forms) == 1:
                return replace(self, kernel=self.kernel + other.kernel)
        first, second = (_written_out(own.synapses(), own.source_shape) for own in (self, other))
        return Projection(self.source, self.source_shape, matrix=first + second)


@dataclass(frozen=True, eq=False)
class Signal:
    """What a node gives: a projection from each source, plus `bias` [value]. `shape` is as NIR has it."""

    shape: tuple[int, ...]
    projections: tuple[Projection, ...]
    bias: np.ndarray

    @classmethod
    def of(cls, projection: Projection, shape: tuple[int, ...]) -> "Signal":
        return cls(shape, (projection,), np.zeros(math.prod(shape)))

    def plus(self, other: "Signal") -> "Signal":
        if len(self.bias) != len(other.bias):
            raise ValueError(f"its inputs have the shapes {self.shape} and {other.shape}")
        merged = {own.source: own for own in self.projections}
        for own in other.projections:
            merged[own.source] = merged[own.source].plus(own) if own.source in merged else own
        return Signal(max(self.shape, other.shape, key=len), tuple(merged.values()), self.bias + other.bias)

    def each(self, values: np.ndarray) -> np.ndarray:
        """float64 [value], from a node's parameter for all values, or for each."""
        values = np.asarray(values, float)
        if values.size == len(self.bias):
            return values.ravel()
        try:
            return np.broadcast_to(values, self.shape).ravel()
        except ValueError:
            raise ValueError(f"it has the shape {values.shape}, and its input has {self.shape}") from None

    def scaled(self, factors: np.ndarray) -> "Signal":
        factors = self.each(factors)
        return Signal(self.shape, tuple(own.scaled(factors) for own in self.projections), self.bias * factors)

    def weighted(self, weights: np.ndarray, bias: np.ndarray) -> "Signal":
        """After `weights` [output, input] and a `bias`."""
        if weights.ndim != 2 or weights.shape[1] != len(self.bias):
            raise ValueError(f"its weights have the shape {weights.shape}, and its input has {self.shape}")
        matrix = csr_array(weights.T.astype(float))
        projections = tuple(own.through(matrix) for own in self.projections)
        return Signal(weights.shape[:1], projections, weights @ self.bias + np.ravel(bias))

    def convolved(self, kernel: np.ndarray, stride: Pair, padding: Pair, bias: np.ndarray) -> "Signal":
        """After a convolution, with a `bias` [channel]. Its shape must be channels, rows and columns."""
        then = Synapses("", kernel, 0, (1, 1), stride, padding)
        if len(self.shape) != 3 or kernel.shape[1] != self.shape[0] or min(then.output_shape(self.shape)) < 1:
            raise ValueError(f"its kernel has the shape {kernel.shape}, and its input has {self.shape}")
        shape = then.output_shape(self.shape)
        if math.prod(shape) > MAX_NEURONS:
            raise ValueError(f"it gives {math.prod(shape):,} values, and the limit is {MAX_NEURONS:,}")
        own_bias = (np.zeros(shape) + np.reshape(bias, (-1, 1, 1))).ravel()
        carried = self.bias @ _written_out(then, self.shape) if self.bias.any() else 0
        return Signal(
            shape, tuple(own.convolved(then, self.shape) for own in self.projections), own_bias + carried
        )

    def pooled(self, window: Pair, stride: Pair, padding: Pair) -> "Signal":
        """After sum pooling, which is a convolution that keeps the channels apart."""
        kernel = np.eye(self.shape[0])[..., None, None] * np.ones(window)
        pooled = self.convolved(kernel, stride, padding, np.zeros(1))
        tiles = stride == window and padding == (0, 0)
        projections = (
            replace(own, pool=_times(own.pool, window))
            if tiles and own.pointwise and own.grid == self.shape
            else wide
            for own, wide in zip(self.projections, pooled.projections, strict=True)
        )
        return replace(pooled, projections=tuple(projections))


def _times(first: Pair, second: Pair) -> Pair:
    return first[0] * second[0], first[1] * second[1]


def _written_out(synapses: Synapses, source: tuple[int, ...]) -> csr_array:
    if synapses.convolves:
        _require_few(math.prod(synapses.output_shape(source)) * synapses.weights[0].size)
    matrix = connections(synapses, source)
    matrix.eliminate_zeros()
    return matrix


def _require_few(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise ValueError(f"it takes {weights:,} weights, and the limit is {MAX_WEIGHTS:,}")
