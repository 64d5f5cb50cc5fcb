"""From floating point to Lava's integers, and the split into encoder and decoder."""

import math
from dataclasses import replace

import numpy as np

from testbed.errors import InputError
from testbed.importing.floating import FloatLayer, FloatNetwork
from testbed.networks.graph import (
    BIAS_EXPONENT,
    BIAS_MANTISSA,
    CONSTANT,
    CURRENT_SHIFT,
    DECAY_BITS,
    FULL_DECAY,
    INPUT,
    Layer,
    Network,
    Neurons,
    Synapses,
    nearest_bias,
)
from testbed.networks.settings import MAX_LAYER

OUTPUT = "output"  # The split that leaves the decoder nothing to do but count.
WEIGHT_LIMIT = 127
SHIFTS = range(8, -7, -1)  # From the finest weights to the coarsest.
# A higher threshold rounds sums more finely, and leaves less room: with this one, states reach 256 thresholds.
HIGHEST_THRESHOLD = 512
LOWEST_THRESHOLD = 16
BIAS_LIMIT = (BIAS_MANTISSA - 1) << BIAS_EXPONENT


def quantise(network: FloatNetwork) -> Network:
    """Each layer's threshold is chosen so that its largest weight fills 8 bits. No data is needed."""
    return Network(network.input_shape, tuple(map(_layer, network.layers)))  # type: ignore[arg-type]


def splits(network: Network) -> list[Layer]:
    """The spiking layers that everything later depends on, and on nothing before them."""
    usable, layers = [], network.layers
    for place, layer in enumerate(layers):
        earlier = {INPUT, *(own.name for own in layers[:place])}
        passed = any(own.source in earlier for later in layers[place + 1 :] for own in later.synapses)
        if layer.neurons.spiking and layer.size <= MAX_LAYER and not passed:
            usable.append(layer)
    return usable


def split(network: Network, node: str | None) -> tuple[Network, Network]:
    """The encoder, which ends with the layer `node`, and the decoder."""
    usable = {layer.name: layer for layer in splits(network)}
    name = network.layers[-1].name if node == OUTPUT and node not in usable else node
    if name not in usable:
        choices = ", ".join(f"{layer.name} ({layer.size:,} neurons)" for layer in usable.values())
        fault = (
            "Name the node whose spikes cross the air" if node is None else f"The split cannot be at {node!r}"
        )
        raise InputError(
            f"{fault}. It must be a node of at most {MAX_LAYER:,} spiking neurons that no path goes around. "
            + (f"These would do for --split: {choices}." if usable else "This graph has none.")
        )
    last = usable[name]
    place = network.layers.index(last) + 1

    def rewired(layer: Layer) -> Layer:
        synapses = (replace(own, source=INPUT) if own.source == name else own for own in layer.synapses)
        return replace(layer, synapses=tuple(synapses))

    return (
        Network(network.input_shape, network.layers[:place]),
        Network(last.shape, tuple(map(rewired, network.layers[place:]))),
    )


def _layer(layer: FloatLayer) -> Layer:
    threshold = _threshold(layer)
    decay, current_decay = (round(leak * (1 << DECAY_BITS)) for leak in (layer.leak, layer.current_leak))
    neurons = Neurons(threshold, min(decay, FULL_DECAY), max(current_decay - 1, 0), layer.spiking)
    synapses = tuple(_synapses(own, threshold) for own in layer.synapses)
    bias = nearest_bias(layer.bias * (threshold << CURRENT_SHIFT))
    return Layer(layer.name, layer.shape, neurons, synapses, bias if bias.any() else None)  # type: ignore[arg-type]


def _threshold(layer: FloatLayer) -> int:
    largest = max(abs(own.weights).max() for own in layer.synapses)
    with np.errstate(divide="ignore"):
        room = min(
            WEIGHT_LIMIT * _unit(SHIFTS[-1]) / largest, (BIAS_LIMIT >> CURRENT_SHIFT) / abs(layer.bias).max()
        )
    if room < LOWEST_THRESHOLD:
        raise InputError(
            f"The node {layer.name!r} cannot be run: a weight or bias into it is "
            f"{max(largest, abs(layer.bias).max()):,.0f} times its threshold, which Lava's integers cannot hold. "
            "Check --dt."
        )
    # A network that was in integers before, such as one that the testbed exported, keeps them.
    stated = round(layer.file_threshold)
    if LOWEST_THRESHOLD <= stated <= min(room, 1 << 16) and all(
        _is_exact(own, stated) for own in layer.synapses
    ):
        return stated
    highest = min(room, HIGHEST_THRESHOLD)
    spikes = max(abs(own.weights).max() for own in layer.synapses if own.source != CONSTANT)
    filling = (WEIGHT_LIMIT * _unit(shift) / max(spikes, 1e-30) for shift in SHIFTS)
    return math.floor(max((own for own in filling if own <= highest), default=highest))


def _synapses(synapses: Synapses, threshold: int) -> Synapses:
    weights = synapses.weights * threshold
    low, high = weights.min(), weights.max()  # Eight bits hold one more below zero than above.
    shift = next(own for own in SHIFTS if max(high / _unit(own), -low / _unit(own) - 1) < WEIGHT_LIMIT + 0.5)
    return replace(synapses, weights=np.rint(weights / _unit(shift)).astype(np.int8, order="C"), shift=shift)


def _is_exact(synapses: Synapses, threshold: int) -> bool:
    stored = _synapses(synapses, threshold)
    return np.allclose(synapses.weights * threshold / _unit(stored.shift), stored.weights, rtol=0, atol=1e-3)


def _unit(shift: int) -> float:
    """What a stored weight of 1 adds, in the units of the threshold."""
    return 2.0 ** (1 - shift)
