"""From NIR's nodes to layers in floating point. NIR's equations are stepped by forward Euler."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import nir
import numpy as np
from pydantic import ValidationError

from testbed.errors import InputError
from testbed.importing.floating import FloatLayer, FloatNetwork
from testbed.importing.linear import Pair, Projection, Signal
from testbed.importing.nir_files import NirGraph
from testbed.networks.graph import CONSTANT, DECAY_BITS, INPUT, MAX_NEURONS, Synapses

SPIKING = nir.IF, nir.LIF, nir.CubaLIF
NEURONS = *SPIKING, nir.I, nir.LI, nir.CubaLI
WIRES = nir.Input, nir.Output
LINEAR = nir.Affine, nir.Linear, nir.Conv1d, nir.Conv2d, nir.SumPool2d, nir.AvgPool2d, nir.Flatten, nir.Scale
RESOLUTION = 1 / (1 << DECAY_BITS)  # Of a leak, once it is quantised.


def needs_dt(graph: NirGraph) -> bool:
    """Whether the time step changes anything. Libraries that count in steps write IF neurons with r = 1."""
    neurons = [node for node in graph.nodes.values() if isinstance(node, NEURONS)]
    return not all(isinstance(node, nir.IF | nir.I) and np.all(node.r == 1) for node in neurons)


def require_runnable(graph: NirGraph) -> None:
    """Refuse every node of a kind that the engine has no layer for."""
    others = [
        (name, node) for name, node in graph.nodes.items() if not isinstance(node, NEURONS + LINEAR + WIRES)
    ]
    if others:
        raise InputError(
            f"These nodes cannot be run: {', '.join(f'{name!r} ({type(node).__name__})' for name, node in others)}. "
            f"The testbed runs {', '.join(kind.__name__ for kind in LINEAR + NEURONS)}. Export the network "
            "without them, or give it from Python as torch modules."
        )


def float_network(graph: NirGraph, sensor: Projection, dt: float) -> FloatNetwork:
    """The layers that lead to the output. `sensor` gives the graph's input, and `dt` is in the graph's unit of time."""
    require_runnable(graph)
    walk = _Walk(graph, sensor)
    names = _running_order(graph)
    layers = [walk.layer(name, dt) for name in names]
    for layer in layers[:-1]:
        if not layer.spiking:
            raise _cannot_run(
                graph, layer.name, "it does not spike, and only the last neurons may be a readout"
            )
    return FloatNetwork(sensor.source_shape, tuple(layers))


class _Walk:
    """Turns each node of neurons into a layer, once those that feed it have been turned."""

    def __init__(self, graph: NirGraph, sensor: Projection) -> None:
        self._graph = graph
        self._spikes = {graph.input: Signal.of(sensor, graph.input_shape)}

    def layer(self, name: str, dt: float) -> FloatLayer:
        node = self._graph.nodes[name]
        # The layer's shape follows from the layers before it, and its own spikes need that shape.
        ahead = self._sum(name, dict(self._spikes) | {name: None})
        if ahead is None:
            raise _cannot_run(self._graph, name, "nothing leads to it from the input")
        grids = [own.grid for own in ahead.projections if own.grid]
        shape = grids[0] if grids else ahead.shape if len(ahead.shape) == 3 else (len(ahead.bias),)
        with _named(self._graph, name):
            if math.prod(shape) > MAX_NEURONS:
                raise ValueError(f"it has {math.prod(shape):,} neurons, and the limit is {MAX_NEURONS:,}")
            self._spikes[name] = Signal.of(Projection.of(name, shape), ahead.shape)
            recurrent = name in _sources(self._graph, name)
            signal = (recurrent and self._sum(name, dict(self._spikes))) or ahead
            return _neurons(name, node, signal, shape, dt)

    def _sum(self, name: str, known: dict) -> Signal | None:
        """The input of a node. `known` holds each output that is worked out, or None for one to leave out."""
        total = None
        for source in self._graph.feeds[name]:
            if source not in known:
                given = self._sum(source, known)
                with _named(self._graph, source):
                    known[source] = given and _linear(self._graph.nodes[source], given)
            if known[source]:
                with _named(self._graph, name):
                    total = total.plus(known[source]) if total else known[source]
        return total


def _running_order(graph: NirGraph) -> list[str]:
    """The nodes of neurons that reach the output. Weights after the last of them make the output a readout."""
    _in_order({name: own for name, own in graph.feeds.items() if not isinstance(graph.nodes[name], NEURONS)})
    last = graph.output
    while isinstance(graph.nodes[last], (*WIRES, nir.Flatten)) and len(graph.feeds[last]) == 1:
        (last,) = graph.feeds[last]
    needs: dict[str, list[str]] = {}
    waiting = [last if isinstance(graph.nodes[last], NEURONS) else graph.output]
    while waiting:
        if (name := waiting.pop()) not in needs:
            needs[name] = sorted(_sources(graph, name) - {name, graph.input})
            waiting += needs[name]
    return _in_order(needs)


def _in_order(needs: dict[str, list[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise InputError(
            f"The nodes {', '.join(map(repr, error.args[1][1:]))} form a loop that cannot be run. A loop must pass "
            "through exactly one node of neurons. Give such a network from Python as torch modules."
        ) from error


def _sources(graph: NirGraph, name: str) -> set[str]:
    """The neurons, or the input, that reach a node with no other neurons between."""
    met, waiting, sources = set(), list(graph.feeds[name]), set()
    while waiting:
        if (own := waiting.pop()) == graph.input or isinstance(graph.nodes[own], NEURONS):
            sources.add(own)
        elif own not in met:
            met.add(own)
            waiting += graph.feeds[own]
    return sources


def _linear(node: nir.NIRNode, signal: Signal) -> Signal:
    """The output of a node that has no state."""
    if isinstance(node, nir.Affine | nir.Linear):
        return signal.weighted(node.weight, _bias(node))
    if isinstance(node, nir.Scale):
        return signal.scaled(node.scale)
    if isinstance(node, nir.Flatten):
        # Libraries differ on whether they count a batch axis, and the order of values is the same either way.
        return replace(signal, shape=(len(signal.bias),))
    if isinstance(node, nir.SumPool2d | nir.AvgPool2d):
        window = _pair(node.kernel_size)
        pooled = signal.pooled(window, _pair(node.stride), _pair(node.padding))
        return pooled.scaled(np.array(1 / math.prod(window))) if isinstance(node, nir.AvgPool2d) else pooled
    if isinstance(node, nir.Conv2d):
        return _convolved(signal, node, node.weight, _pair)
    if isinstance(node, nir.Conv1d):
        channels = signal.shape[0] if len(signal.shape) > 1 else node.weight.shape[1] * int(node.groups)
        row = replace(signal, shape=np.reshape(signal.bias, (channels, 1, -1)).shape)
        row = _convolved(row, node, node.weight[:, :, None], _along_row)
        return replace(row, shape=row.shape[::2])
    return signal


def _convolved(signal: Signal, node: nir.NIRNode, weights: np.ndarray, pair: Callable[..., Pair]) -> Signal:
    """Groups and dilation become zeros in an ordinary kernel."""
    (down, across), groups = pair(node.dilation, 1), int(node.groups)
    channels, each, rows, columns = weights.shape
    kernel = np.zeros((channels, each * groups, (rows - 1) * down + 1, (columns - 1) * across + 1))
    for channel, own in enumerate(weights):
        kernel[channel, channel * groups // channels * each :][:each, ::down, ::across] = own
    if not isinstance(node.padding, str):
        padding = pair(node.padding, 0)
    elif node.padding == "valid":
        padding = 0, 0
    elif kernel.shape[2] % 2 and kernel.shape[3] % 2:
        padding = kernel.shape[2] // 2, kernel.shape[3] // 2
    else:
        raise ValueError("its padding is 'same' with an even kernel, which pads one side more than the other")
    return signal.convolved(kernel, pair(node.stride, 1), padding, _bias(node))


def _neurons(name: str, node: nir.NIRNode, signal: Signal, shape: tuple[int, ...], dt: float) -> FloatLayer:
    """Resistances, input weights and thresholds differ freely between neurons, as they go into the weights."""

    def each(parameter: str, otherwise: float) -> np.ndarray:
        values = getattr(node, parameter, None)
        return signal.each(np.array(otherwise) if values is None else values)

    threshold, spiking = each("v_threshold", 1), isinstance(node, SPIKING)
    if threshold.min() <= 0 or each("v_reset", 0).any():
        raise ValueError("its v_threshold must be above 0 and its v_reset must be 0, as on Loihi")
    # Weights that go straight to the output are a readout that keeps nothing.
    leak, current_leak, gain = 1.0, 1.0, each("r", 1) / threshold
    if isinstance(node, nir.IF | nir.I):
        leak, gain = 0.0, gain * dt
    elif isinstance(node, NEURONS):
        leak = _leak(each("tau" if hasattr(node, "tau") else "tau_mem", dt), dt)
        current_leak = _leak(each("tau_syn", dt), dt)
        gain = gain * leak * current_leak * each("w_in", 1)
    drive, bias = signal.scaled(gain), leak * each("v_leak", 0) / threshold
    synapses = [(own if own.grid == shape else own.flat()).synapses() for own in drive.projections]
    if current_leak < 1 and drive.bias.any():
        synapses.append(Synapses(CONSTANT, drive.bias[None]))
    else:
        bias = bias + drive.bias
    if not all(np.isfinite(own).all() for own in (bias, *(own.weights for own in synapses))):
        raise ValueError("it, or the weights into it, hold a value that is infinite or not a number")
    if name in (INPUT, CONSTANT):
        raise ValueError("the testbed keeps that name for itself")
    return FloatLayer(name, shape, tuple(synapses), bias, leak, current_leak, spiking, float(threshold.max()))


def _leak(taus: np.ndarray, dt: float) -> float:
    """The share that is lost in a step."""
    if not taus.min() * (1 + RESOLUTION) >= dt:
        raise ValueError(
            f"its time constant {taus.min():g} is shorter than the step, so check --dt, now {dt:g}"
        )
    if np.ptp(dt / taus) > RESOLUTION:
        raise ValueError(
            f"its time constants range from {taus.min():g} to {taus.max():g}, and a layer has one for all its neurons"
        )
    leak = float(np.mean(dt / taus))
    return 1.0 if leak > 1 - RESOLUTION / 2 else leak


def _bias(node: nir.NIRNode) -> np.ndarray:
    bias = getattr(node, "bias", None)
    return np.zeros(1) if bias is None else np.asarray(bias, float)


def _pair(value: np.ndarray, _: int = 0) -> Pair:
    rows, columns = np.broadcast_to(value, 2).tolist()
    return int(rows), int(columns)


def _along_row(value: np.ndarray, neutral: int) -> Pair:
    return neutral, int(np.ravel(value)[0])


@contextmanager
def _named(graph: NirGraph, name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        raise _cannot_run(graph, name, reason) from error


def _cannot_run(graph: NirGraph, name: str, reason: str) -> InputError:
    return InputError(f"The node {name!r} ({type(graph.nodes[name]).__name__}) cannot be run: {reason}.")
