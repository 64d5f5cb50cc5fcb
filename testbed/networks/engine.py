"""The spiking networks in Lava's fixed-point arithmetic: the `native` NPU."""

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.networks.graph import (
    CONSTANT,
    CURRENT_SHIFT,
    DECAY_BITS,
    FULL_DECAY,
    INPUT,
    STATE_LIMIT,
    Layer,
    Network,
    Synapses,
)  # fmt: skip
from testbed.networks.layout import Slots, dense_weights, patches, slots_in_order, slots_of
from testbed.networks.loops import GRADED, LISTED, PACKED, Feed, Product, Source, last_steps, run_layer
from testbed.networks.model import Model
from testbed.networks.products import aligned, round_up
from testbed.networks.vectors import BAND, LANES, ROWS

Inputs = SpikeTrains | np.ndarray

CACHED_WEIGHTS = (
    400_000  # Larger layers run in parts, each of which stays in a core's own cache for all frames.
)
BLOCK_SUMS = 8_192  # Steps are added up together, so far as their sums stay in its first cache.
HELD_SPIKES = 1 << 28  # Bits. Larger batches run a few frames at a time.


class Engine:
    """Event-driven encoder and decoder. See `testbed.protocols.Npu` for the arrays, and `Runner` for streams."""

    def __init__(self, model: Model) -> None:
        self.encoder, self.decoder = map(Runner, model.networks.values())

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        return self.encoder.run(sensed)

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return self.decoder.run(inputs, gains)


class Runner:
    """Runs one network. Any thread may call it.

    inputs: `SpikeTrains`, or int16 [frame, step, input].
    gains: int16 [frame, first layer's neuron], if the network is scaled.
    state: int32 [frame, 3, neuron], every neuron's current, voltage and last spike, layer after layer.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self._slots = {layer.name: slots_of(layer) for layer in network.layers}
        self._slots[INPUT] = slots_in_order(network.input_shape, 2)
        self._stages: dict[bool, list[_Stage]] = {}

    def rest(self, frames: int) -> np.ndarray:
        """The state before a first step."""
        return np.zeros((frames, 3, self.network.neuron_count), np.int32)

    def run(self, inputs: Inputs, gains: np.ndarray | None = None) -> np.ndarray:
        """The output [frame, step, neuron], from rest."""
        return self._output(inputs, gains, None)

    def resume(
        self, state: np.ndarray, inputs: Inputs, gains: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The output from `state` on, and the state after the last step."""
        _check("state", state.shape, (len(inputs), 3, self.network.neuron_count))
        state = state.copy()
        return self._output(inputs, gains, state), state

    def trace(self, inputs: Inputs, gains: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Every layer's output [frame, step, neuron] by name, from rest and before any gains."""
        return self._layers(inputs, gains, None, self.network.layers)

    def _output(self, inputs: Inputs, gains: np.ndarray | None, state: np.ndarray | None) -> np.ndarray:
        network = self.network
        if network.layers:
            return self._layers(inputs, gains, state, network.layers[-1:])[network.layers[-1].name]
        values = inputs.dense(network.inputs) if isinstance(inputs, SpikeTrains) else inputs
        return network.evidence(values)

    def _layers(
        self, inputs: Inputs, gains: np.ndarray | None, state: np.ndarray | None, wanted: tuple[Layer, ...]
    ) -> dict[str, np.ndarray]:
        network, frames = self.network, len(inputs)
        if isinstance(inputs, SpikeTrains):
            steps, graded = inputs.steps, False
        else:
            steps, graded = inputs.shape[1], True
            _check("inputs", inputs.shape, (frames, steps, network.inputs))
        if network.scaled:
            _check("gains", () if gains is None else gains.shape, (frames, network.gain_count))
        if graded not in self._stages:
            self._stages[graded] = [_Stage(network, layer, self._slots, graded) for layer in network.layers]
        size = max(HELD_SPIKES // ((steps + 1) * sum(slots.count for slots in self._slots.values())), 1)
        outputs: dict[str, list[np.ndarray]] = {layer.name: [] for layer in wanted}
        for first in range(0, max(frames, 1), size):
            part, neuron = slice(first, first + size), 0
            sources, busy = {}, {}
            sources[INPUT], busy[INPUT] = _input(inputs, part, self._slots[INPUT])
            for stage in self._stages[graded]:
                layer = stage.layer
                own = None if state is None else state[part, :, neuron : neuron + layer.size]
                raw = stage.run(sources, busy, steps, None if gains is None else gains[part], own)
                if layer in wanted:
                    outputs[layer.name].append(stage.output(raw))
                neuron += layer.size
        return {
            name: parts[0] if len(parts) == 1 else np.concatenate(parts) for name, parts in outputs.items()
        }


class _Stage:
    """One layer, laid out for `run_layer`. `graded` says whether the network's input is."""

    def __init__(self, network: Network, layer: Layer, slots: dict[str, Slots], graded: bool) -> None:
        self.layer, self._network, self._all, self._slots = layer, network, slots, slots[layer.name]
        neurons, count = layer.neurons, self._slots.count
        # The first can be added up ahead of the neurons, so it is never the recurrent one.
        self._synapses = [own for own in layer.synapses if own.source != CONSTANT]
        self._synapses.sort(key=lambda own: own.source == layer.name)
        main, unit = self._synapses[0], 1 << DECAY_BITS
        threshold = neurons.threshold << CURRENT_SHIFT if neurons.spiking else STATE_LIMIT
        self._constants = main.shift, unit - neurons.current_decay - 1, unit - neurons.decay, threshold
        self._bias = self._slots.filled(np.zeros(layer.size) if layer.bias is None else layer.bias, np.int32)
        self._steady = np.zeros(count, np.int32)
        for own in layer.synapses:
            if own.source == CONSTANT:
                self._steady += self._slots.filled(own.weights[0] * 2.0 // 2.0**own.shift, np.int32)
        alone = len(layer.synapses) == 1
        # Such a layer fires only in steps that bring it spikes.
        self._plain = (
            alone and neurons.binary and neurons.current_decay == FULL_DECAY and not self._bias.any()
        )

        def laid_out(own: Synapses, part: slice) -> tuple:
            if own.convolves:
                return patches(own, slots[own.source], self._slots)
            product = graded if own.source == INPUT else network.takes_gains(layer, own) or count == LANES
            return dense_weights(own, slots[own.source], self._slots, part, product)

        size = count
        if alone and neurons.binary and not main.convolves:
            size = BAND * max(CACHED_WEIGHTS // (BAND * slots[main.source].count), 1)
        parts = [slice(first, min(first + size, count)) for first in range(0, count, size)]
        self._parts = [(part, [laid_out(own, part) for own in self._synapses]) for part in parts]

    def run(
        self,
        sources: dict[str, Source],
        busy: dict[str, np.ndarray],
        steps: int,
        gains: np.ndarray | None,
        state: np.ndarray | None,
    ) -> np.ndarray:
        """Add this layer to `sources` and `busy`, and update `state`. Returns what `output` takes."""
        layer, slots, frames = self.layer, self._slots, len(busy[INPUT])
        plain = self._plain and state is None
        busy[layer.name] = busy[self._synapses[0].source] if plain else np.full(frames, steps)
        bits = np.zeros((frames, steps + 1, slots.count // LANES), np.uint16)
        sources[layer.name] = Source(
            PACKED, bits=bits, values=np.ones((1, 1, slots.count), np.int16), first=1
        )
        voltages = np.zeros((0 if layer.neurons.binary else frames, steps, slots.count), np.int32)
        held = np.zeros((0, 3, slots.count), np.int32) if state is None else slots.filled(state, np.int32)
        bits[: len(held), 0] = np.packbits(held[:, 2], axis=1, bitorder="little").view(np.uint16)
        fed = [self._source(own, sources[own.source], gains) for own in self._synapses]

        for part, weights in self._parts:
            width = round_up(part.stop - part.start, BAND)
            # A product works on `ROWS` steps at once.
            block = max(BLOCK_SUMS // width // ROWS * ROWS, ROWS if isinstance(weights[0], Product) else 1)
            main, *others = (
                _feed(*feed, self._all[feed[1].source].count, block)
                for feed in zip(weights, self._synapses, fed, strict=True)
            )
            cells, own = aligned((4, width), np.int32), held[:, :2, part].copy()
            cells[2, : own.shape[2]] = self._bias[part]
            sums = aligned((block + 1, width), np.int32)
            run_layer(
                main, tuple(others), self._constants, plain, busy[layer.name], own, cells, self._steady[part], sums,
                bits, part.start // LANES, voltages,
            )  # fmt: skip
            held[:, :2, part] = own

        if state is not None:
            state[:, :2], state[:, 2] = held[:, :2, slots.index], _unpacked(bits[:, -1])[:, slots.index]
        return bits if layer.neurons.binary else voltages

    def output(self, raw: np.ndarray) -> np.ndarray:
        """The layer's output [frame, step, neuron]."""
        neurons = self.layer.neurons
        if neurons.binary:
            return np.ascontiguousarray(_unpacked(raw)[:, 1:, self._slots.index])
        voltages = raw[..., self._slots.index]
        return self._network.evidence(neurons.levels(voltages) if neurons.spiking else voltages)

    def _source(self, synapses: Synapses, source: Source, gains: np.ndarray | None) -> Source:
        if synapses.source == self.layer.name:
            return source._replace(first=0)
        if gains is not None and self._network.takes_gains(self.layer, synapses):
            return source._replace(values=self._all[synapses.source].filled(gains[:, None], np.int16))
        return source


def _input(inputs: Inputs, part: slice, slots: Slots) -> tuple[Source, np.ndarray]:
    """A `part` of the frames, and for each the steps up to its last that is not silent."""
    if isinstance(inputs, SpikeTrains):
        pixels = np.require(inputs.pixels, np.uint16, ["C", "W"])
        bounds = np.require(inputs.bounds[part], np.int64, ["C", "W"])
        source = Source(LISTED, pixels, bounds, values=np.ones((1, 1, slots.count), np.int16))
        return source, (bounds < bounds[:, -1:]).sum(axis=1)
    values = slots.filled(inputs[part], np.int16)
    last_steps(values, busy := np.zeros(len(values), int))
    return Source(GRADED, values=values), busy


def _feed(weights: tuple, synapses: Synapses, source: Source, slots: int, block: int) -> Feed:
    spread = np.empty((block if isinstance(weights, Product) else 0, slots), np.int16)
    return Feed(weights, synapses.shift, source, np.empty(slots, np.uint32), spread)


def _unpacked(bits: np.ndarray) -> np.ndarray:
    ones = np.unpackbits(bits.ravel().view(np.uint8), bitorder="little").view(bool)
    return ones.reshape(*bits.shape[:-1], LANES * bits.shape[-1])


def _check(name: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape != expected:
        raise ValueError(f"The network takes {name} of shape {expected}, not {shape}.")
