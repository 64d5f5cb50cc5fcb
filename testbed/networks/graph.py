"""A spiking network as a graph of layers, in Lava's fixed-point format. docs/networks.md gives the arithmetic.

A layer's neurons are numbered as NumPy flattens its shape: (channel · rows + row) · columns + column.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter
from pydantic.dataclasses import dataclass

INPUT = "input"  # The source that is the network's input.
CONSTANT = "constant"  # A source of one neuron that fires in every step: a bias on the current.

STATE_LIMIT = 1 << 23
DECAY_BITS = 12
FULL_DECAY = 4095
CURRENT_SHIFT = 6
BIAS_MANTISSA = 1 << 12
BIAS_EXPONENT = 7
MAX_NEURONS = 1 << 20

Size = Annotated[int, Field(ge=1, le=MAX_NEURONS)]
Padding = Annotated[int, Field(ge=0, le=1_024)]
Shape = tuple[Size] | tuple[Size, Size, Size]  # (neurons,) or (channels, rows, columns).

_STRICT = ConfigDict(extra="forbid", arbitrary_types_allowed=True)


@dataclass(frozen=True, config=_STRICT)
class Neurons:
    """A layer's constants: Lava's `vth`, `dv` and `du`. Decays are in 4096ths a step.

    `Neurons(500, 410)` is LIF, `Neurons(500, 0)` is IF, and a lower `current_decay` gives current-based LIF.
    Without `spiking` it is a leaky readout, whose output is its voltage over the threshold.
    With more `bits` than one its spikes are graded, after Wu et al. (arXiv:2411.04728): a spike's level is the
    number of whole thresholds that the voltage exceeds, up to `top_level`. The voltage then returns to zero.
    """

    threshold: Annotated[int, Field(ge=0, lt=1 << 17)]
    decay: Annotated[int, Field(ge=0, le=FULL_DECAY)]
    current_decay: Annotated[int, Field(ge=0, le=FULL_DECAY)] = FULL_DECAY
    spiking: bool = True
    bits: Annotated[int, Field(ge=1, le=8)] = 1

    @property
    def binary(self) -> bool:
        """Whether the output is bool spikes. If not, it is float32 in units of a full spike."""
        return self.spiking and self.bits == 1

    @property
    def top_level(self) -> int:
        """That of a full spike."""
        return (1 << self.bits) - 1

    def levels(self, voltages: np.ndarray) -> np.ndarray:
        """Of the spikes at these `voltages`, before their reset. 0 is no spike."""
        return ((voltages - 1) // (self.threshold << CURRENT_SHIFT)).clip(0, self.top_level)


@dataclass(frozen=True, eq=False, config=_STRICT)
class Synapses:
    """What a layer takes from one `source`: the sum of weights times spikes, times 2^(1 − shift), rounded down.

    source: `INPUT`, `CONSTANT`, an earlier layer, or the layer itself, whose spikes arrive one step late.
    weights: int8. Dense: [input, neuron]. Convolution: [channel, source channel, row, column], as in torch.
    pool: rows and columns of the source that are summed first. Those left over at its edges are dropped.
    stride, padding: a convolution's, in rows and columns.
    """

    source: str
    weights: Annotated[np.ndarray, Field(exclude=True)]
    shift: Annotated[int, Field(ge=-6, le=8)] = 0
    pool: tuple[Size, Size] = (1, 1)
    stride: tuple[Size, Size] = (1, 1)
    padding: tuple[Padding, Padding] = (0, 0)

    @property
    def convolves(self) -> bool:
        return self.weights.ndim == 4

    def pooled(self, source: tuple[int, ...]) -> tuple[int, ...]:
        """The shape that the weights meet, behind a source of shape `source`."""
        if self.pool == (1, 1):
            return source
        return source[0], source[1] // self.pool[0], source[2] // self.pool[1]

    def output_shape(self, source: tuple[int, ...]) -> tuple[int, ...]:
        """The shape that they give, behind a source of shape `source`."""
        if not self.convolves:
            return self.weights.shape[1:]
        axes = zip(self.pooled(source)[1:], self.weights.shape[2:], self.stride, self.padding, strict=True)
        return len(self.weights), *((side + 2 * pad - kernel) // by + 1 for side, kernel, by, pad in axes)


@dataclass(frozen=True, eq=False, config=_STRICT)
class Layer:
    """Neurons, and the synapses into them.

    bias: int32 [neuron], added to the voltage in every step. `nearest_bias` gives values that Lava can hold.
    """

    name: Annotated[str, Field(min_length=1, max_length=200)]
    shape: Shape
    neurons: Neurons
    synapses: tuple[Synapses, ...]
    bias: Annotated[np.ndarray | None, Field(exclude=True)] = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def recurrent(self) -> bool:
        return any(synapses.source == self.name for synapses in self.synapses)


@dataclass(frozen=True, eq=False, config=_STRICT)
class Network:
    """Layers in the order in which they run. The last gives the output; with none, the input is the output.

    input_unit: the input's value that stands for one spike. A decoder with 1 expects decided spikes, 0 or 1.
    scaled: each frame's gains multiply the first layer's spikes on their way to later layers.

    A graph that does not hold together raises a `ValueError` that names the layer.
    """

    input_shape: Shape
    layers: tuple[Layer, ...]
    input_unit: Annotated[int, Field(ge=1, le=2_047)] = 1
    scaled: bool = False

    def __post_init__(self) -> None:
        # The kernels check no bounds, so every array must be what the graph says.
        known: dict[str, tuple[int, ...]] = {INPUT: self.input_shape, CONSTANT: (1,)}
        for layer in self.layers:
            if layer.name in known:
                raise ValueError(f"the name of layer {layer.name!r} is taken")
            known[layer.name] = layer.shape
            if fault := next(_faults(layer, known, layer is self.layers[-1]), None):
                raise ValueError(f"layer {layer.name!r} {fault}")
        if self.scaled and len(self.layers) < 2:
            raise ValueError("gains need a layer to scale, and a later one")

    @property
    def inputs(self) -> int:
        return math.prod(self.input_shape)

    @property
    def outputs(self) -> int:
        return self.layers[-1].size if self.layers else self.inputs

    @property
    def neuron_count(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def gain_count(self) -> int:
        """Columns of the gains that it takes."""
        return self.layers[0].size if self.scaled else 0

    @property
    def binary(self) -> bool:
        """Whether the output is bool spikes. If not, it is float32 in units of a full spike."""
        return bool(self.layers) and self.layers[-1].neurons.binary

    @property
    def output_type(self) -> type:
        return bool if self.binary else np.float32

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of everything that can be a source."""
        return {INPUT: self.input_shape, CONSTANT: (1,)} | {layer.name: layer.shape for layer in self.layers}

    def evidence(self, values: np.ndarray) -> np.ndarray:
        """The float32 output, from graded spikes' levels, a readout's voltages, or the input if it has no layers."""
        unit = self.input_unit
        if self.layers:
            neurons = self.layers[-1].neurons
            unit = neurons.top_level if neurons.spiking else neurons.threshold << CURRENT_SHIFT
        return values.astype(np.float32) / np.float32(unit)

    def takes_gains(self, layer: Layer, synapses: Synapses) -> bool:
        """Whether the spikes reach these synapses of `layer` multiplied by the gains."""
        return self.scaled and synapses.source == self.layers[0].name != layer.name

    def describe(self) -> dict[str, Any]:
        """All but the arrays and the defaults, as JSON values."""
        return _NETWORK.dump_python(self, mode="json", exclude_defaults=True)

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Weights as `prefix.LAYER.SYNAPSES` and biases as `prefix.LAYER.bias`, each counted from 0."""
        arrays: dict[str, np.ndarray] = {}
        for number, layer in enumerate(self.layers):
            arrays |= {f"{prefix}.{number}.{n}": each.weights for n, each in enumerate(layer.synapses)}
            if layer.bias is not None:
                arrays[f"{prefix}.{number}.bias"] = layer.bias
        return arrays

    @staticmethod
    def restore(description: dict[str, Any], arrays: Mapping[str, np.ndarray], prefix: str) -> "Network":
        """The network behind `describe` and `arrays`."""

        def filled(layer: dict[str, Any], key: str) -> dict[str, Any]:
            synapses = [own | {"weights": arrays[f"{key}.{n}"]} for n, own in enumerate(layer["synapses"])]
            return layer | {"synapses": synapses, "bias": arrays.get(f"{key}.bias")}

        layers = [filled(layer, f"{prefix}.{n}") for n, layer in enumerate(description["layers"])]
        return _NETWORK.validate_python(description | {"layers": layers})


_NETWORK = TypeAdapter(Network)


def bias_parts(bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lava's `bias_mant` and `bias_exp` that come nearest to `bias`."""
    bias = np.asarray(bias, float)
    exponent = sum(abs(bias) > BIAS_MANTISSA << power for power in range(BIAS_EXPONENT))
    exponent += (np.ldexp(bias, -exponent).round() == BIAS_MANTISSA) & (exponent < BIAS_EXPONENT)
    mantissa = np.ldexp(bias, -exponent).round().clip(-BIAS_MANTISSA, BIAS_MANTISSA - 1)
    return mantissa.astype(np.int32), np.asarray(exponent, np.int32)


def nearest_bias(bias: np.ndarray) -> np.ndarray:
    """int32: `bias`, in units of voltage, rounded to 13 bits times a power of two. The largest is 524,160."""
    return np.left_shift(*bias_parts(bias))


def _faults(layer: Layer, known: dict[str, tuple[int, ...]], last: bool) -> Iterator[str]:
    """What is wrong with a layer. Each test relies on those before it, so take only the first."""
    sources = [synapses.source for synapses in layer.synapses]
    if layer.size > MAX_NEURONS:
        yield f"has over {MAX_NEURONS:,} neurons"
    if not set(sources) - {layer.name, CONSTANT}:
        yield "has no synapses from the input or an earlier layer"
    if len(set(sources)) < len(sources):
        yield "has two sets of synapses from one source"
    if not layer.neurons.spiking and layer.neurons.bits > 1:
        yield "does not spike, so it has no bits"
    if not layer.neurons.binary and (not last or layer.recurrent or not layer.neurons.threshold):
        kind = "has graded spikes" if layer.neurons.spiking else "does not spike"
        yield f"{kind}, so it must come last, not be recurrent, and have a threshold above 0"
    bias = np.zeros(layer.size, np.int32) if layer.bias is None else layer.bias
    if bias.dtype != np.int32 or bias.shape != (layer.size,) or (bias != nearest_bias(bias)).any():
        yield f"needs a bias from `nearest_bias` for each of its {layer.size:,} neurons"
    for synapses in layer.synapses:
        name, weights = synapses.source, synapses.weights
        if name not in known:
            yield f"takes spikes from {name!r}, which is neither the input, itself nor an earlier layer"
        if weights.dtype != np.int8 or weights.ndim not in (2, 4) or not weights.size:
            yield f"needs int8 weights from {name!r}, with two axes or four"
        if len(known[name]) != 3 and (synapses.convolves or synapses.pool != (1, 1)):
            yield f"pools or convolves {name!r}, which has no rows and columns"
        if not synapses.convolves and (synapses.stride, synapses.padding) != ((1, 1), (0, 0)):
            yield f"has a stride or padding on its dense synapses from {name!r}"
        pooled, gives = synapses.pooled(known[name]), synapses.output_shape(known[name])
        if synapses.convolves:
            fits = weights.shape[1] == pooled[0] and gives == layer.shape and min(pooled) > 0
        else:
            fits = weights.shape == (math.prod(pooled), layer.size)
        if not fits:
            yield f"has the shape {layer.shape}, which weights {weights.shape} from {name!r} {pooled} do not give"
