"""The spiking networks in the Neuromorphic Intermediate Representation."""

import math
import re
from typing import Any

import nir
import numpy as np

from testbed.errors import InputError
from testbed.networks.graph import (
    CONSTANT,
    CURRENT_SHIFT,
    DECAY_BITS,
    FULL_DECAY,
    INPUT,
    Layer,
    Network,
    Synapses,
)
from testbed.networks.model import GAIN_UNIT, Model
from testbed.networks.wiring import connections

NETWORKS = ("encoder", "decoder")
DT = 1e-4  # NIR holds no time step, and snnTorch's importer assumes this one.
NO_LEAK = (
    2.0**-40
)  # That importer gives `IF` a leak and another reset. This leak is too small to change a float.
NOT_CARRIED = (
    "The hypernetwork or the equaliser. The decoder's input is what they make of the received signal, and the "
    "hypernetwork's gains, which change with every frame, are taken as 1.",
    "Fixed-point arithmetic. Sums and decays are not rounded, currents do not wrap and voltages do not clip, "
    "so some spikes will differ.",
    "The time step, and the reset before each frame. Use forward Euler with `dt` = 0.0001, as snnTorch does, "
    "and start each frame from rest. One such step stands for the metadata's `step_us` of a recording.",
    "Sensing, the radio link, the wake-up receiver and the certified thresholds.",
)


def nir_graph(model: Model, name: str) -> nir.NIRGraph:
    """One of `NETWORKS`. A voltage is in the units of Lava's `vth`, and a spike is 1 for one step."""
    network = model.networks[name]
    if graded := [layer.name for layer in network.layers if layer.neurons.bits > 1]:
        raise InputError(
            f"The {name}'s layer {graded[0]!r} has graded spikes, and NIR's neurons spike only 0 or 1. "
            "Share the model's own file, or train one without spike_bits."
        )
    graph = _Builder(network)
    for layer in network.layers:
        graph.add_layer(layer)
    last = network.layers[-1].name if network.layers else INPUT
    end = graph.ends[last]
    if not network.layers:
        end = graph.add(
            "counts", nir.Linear(np.eye(network.inputs, dtype=np.float32) / network.input_unit), end
        )
    graph.add("output", nir.Output(np.array(graph.shapes[last])), end)
    metadata: dict[str, Any] = {"dt": DT, "step_us": model.shape.step_us, "input_unit": network.input_unit}
    metadata |= {"sensor": np.array(model.shape.input_shape)}
    metadata |= {"model": model.digest(), "not_carried": "\n".join(NOT_CARRIED)}
    return nir.NIRGraph(graph.nodes, graph.edges, metadata=metadata)


class _Builder:
    """NIR cannot give a flat array rows and columns, so a convolution that it cannot hold is written as dense.

    ends, shapes: the node that gives each source's spikes, and their shape there.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self.nodes: dict[str, nir.NIRNode] = {}
        self.edges: list[tuple[str, str]] = []
        spatial = any(
            own.source == INPUT and own.convolves for layer in network.layers for own in layer.synapses
        )
        self.shapes: dict[str, tuple[int, ...]] = {
            INPUT: network.input_shape if spatial else (network.inputs,)
        }
        self.ends = {INPUT: self.add("input", nir.Input(np.array(self.shapes[INPUT])))}

    def add(self, name: str, node: nir.NIRNode, *sources: str) -> str:
        """Returns the node's name, which is `name` as far as HDF5 and torch allow."""
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        while name in self.nodes:
            name += "_"
        self.nodes[name] = node
        self.edges += [(source, name) for source in sources]
        return name

    def add_layer(self, layer: Layer) -> None:
        weighted = sorted(
            (own for own in layer.synapses if own.source != CONSTANT),
            key=lambda own: own.source == layer.name,
        )
        # A readout's output is its voltage in units of its threshold.
        unit = 1 if layer.neurons.spiking else 1 / layer.neurons.threshold
        bias, drift = (unit * values for values in _biases(layer))
        by_channel = bias.reshape(layer.shape[0], -1)
        self.shapes[layer.name] = layer.shape
        spatial = all(_square(own) and len(self.shapes[own.source]) == 3 for own in weighted)
        if not spatial or (by_channel != by_channel[:, :1]).any():
            self.shapes[layer.name] = (layer.size,)
        neurons = _neurons(layer, drift.reshape(self.shapes[layer.name]))
        self.ends[layer.name] = self.add(f"{layer.name}_neurons", neurons)
        for own in weighted:
            scale = (
                unit * 2.0 ** (1 - own.shift) * (GAIN_UNIT if self._network.takes_gains(layer, own) else 1)
            )
            end = self._add_synapses(layer, own, scale, (bias * (own is weighted[0])).astype(np.float32))
            self.edges.append((end, self.ends[layer.name]))

    def _add_synapses(self, layer: Layer, own: Synapses, scale: float, bias: np.ndarray) -> str:
        end, shape = self.ends[own.source], self.shapes[own.source]
        name = layer.name + "_recurrent" * (own.source == layer.name)
        convolves = len(self.shapes[layer.name]) == 3
        pools = own.pool != (1, 1) and len(shape) == 3 and convolves == own.convolves
        if pools:
            end = self.add(
                f"{name}_pool", nir.SumPool2d(np.array(own.pool), np.array(own.pool), np.zeros(2, int)), end
            )
            shape = own.pooled(shape)
        if convolves:
            weights, bias = (own.weights * scale).astype(np.float32), bias[:: math.prod(layer.shape[1:])]
            return self.add(
                f"{name}_weights", nir.Conv2d(shape[1:], weights, own.stride, own.padding, 1, 1, bias), end
            )
        # snnTorch's importer fails on a loop of just two nodes, so a recurrent layer's has a third.
        if len(shape) == 3 or own.source == layer.name:
            # Counted from the end, the axes are right with a batch's axis and without one.
            end = self.add(f"{name}_flat", nir.Flatten({"input": np.array(shape)}, -len(shape), -1), end)
        weights = own.weights
        if own.convolves or (own.pool != (1, 1) and not pools):
            weights = connections(own, self._network.shapes[own.source]).toarray()
        weights = (weights.T * scale).astype(np.float32)
        return self.add(
            f"{name}_weights", nir.Affine(weights, bias) if bias.any() else nir.Linear(weights), end
        )


def _square(synapses: Synapses) -> bool:
    """Whether they are a convolution that `nir` sizes rightly. It takes a kernel's height for its width too."""
    return synapses.convolves and synapses.weights.shape[2] == synapses.weights.shape[3]


def _biases(layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """[neuron]: what each step adds to the current, and what it adds to the voltage."""
    current = np.zeros(layer.size)
    for own in layer.synapses:
        if own.source == CONSTANT:
            current += own.weights[0] * 2.0 // 2.0**own.shift
    voltage = np.zeros(layer.size) if layer.bias is None else layer.bias / (1 << CURRENT_SHIFT)
    return (
        (current + voltage, 0 * voltage) if layer.neurons.current_decay == FULL_DECAY else (current, voltage)
    )


def _neurons(layer: Layer, drift: np.ndarray) -> nir.NIRNode:
    """Euler's step for these constants is v ← (1 − leak)·v + current + `drift`."""
    constants, ones = layer.neurons, np.ones(drift.shape)
    leak = constants.decay / (1 << DECAY_BITS) or NO_LEAK
    shared = {"r": ones / leak, "v_leak": drift / leak}
    if constants.spiking:
        shared["v_threshold"] = constants.threshold * ones
    if constants.current_decay == FULL_DECAY:
        return (nir.LIF if constants.spiking else nir.LI)(tau=ones * DT / leak, **shared)
    fading = (constants.current_decay + 1) / (1 << DECAY_BITS)
    kind = nir.CubaLIF if constants.spiking else nir.CubaLI
    return kind(tau_syn=ones * DT / fading, tau_mem=ones * DT / leak, w_in=ones / fading, **shared)
