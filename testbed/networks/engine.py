"""The spiking networks in Lava's fixed-point arithmetic: the `native` NPU."""

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.networks.graph import CONSTANT, CURRENT_SHIFT, DECAY_BITS, INPUT, STATE_LIMIT, Network
from testbed.networks.model import Model
from testbed.networks.two_layers import TwoLayers, suits
from testbed.networks.wiring import connections


class Engine:
    """Encoder and decoder. See `testbed.protocols.Npu` for the arrays, and `Runner` for streams."""

    def __init__(self, model: Model) -> None:
        self.encoder, self.decoder = Runner(model.encoder), Runner(model.decoder)
        self._encoder = TwoLayers(model.encoder, False) if suits(model.encoder) else None
        self._decoder = (
            TwoLayers(model.decoder, True) if suits(model.decoder) and model.decoder.scaled else None
        )

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        return self._encoder.encode(sensed) if self._encoder else self.encoder.run(sensed)

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return self._decoder.decode(inputs, gains) if self._decoder else self.decoder.run(inputs, gains)


class Runner:
    """Runs one network on `inputs`: `SpikeTrains`, or int16 [frame, step, input].

    gains: int16 [frame, first layer's neuron], if the network is scaled.
    state: int32 [frame, 3, neuron], every neuron's current, voltage and last spike, layer after layer.
    """

    def __init__(self, network: Network) -> None:
        self._network = network

    def rest(self, frames: int) -> np.ndarray:
        """The state before a first step."""
        return np.zeros((frames, 3, self._network.neuron_count), np.int32)

    def run(self, inputs: SpikeTrains | np.ndarray, gains: np.ndarray | None = None) -> np.ndarray:
        """The output [frame, step, neuron], from rest."""
        return self.resume(self.rest(len(inputs)), inputs, gains)[0]

    def resume(
        self, state: np.ndarray, inputs: SpikeTrains | np.ndarray, gains: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The output from `state` on, and the state after the last step."""
        state = state.copy()
        return [*self._outputs(state, inputs, gains).values()][-1], state

    def trace(
        self, inputs: SpikeTrains | np.ndarray, gains: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Every layer's output [frame, step, neuron] by name, from rest and before any gains."""
        outputs = self._outputs(self.rest(len(inputs)), inputs, gains)
        return {layer.name: outputs[layer.name] for layer in self._network.layers}

    def _outputs(
        self, state: np.ndarray, inputs: SpikeTrains | np.ndarray, gains: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        network, first = self._network, 0
        values = inputs.dense(network.inputs) if isinstance(inputs, SpikeTrains) else inputs
        if not network.layers:
            return {INPUT: values.astype(np.float32) / np.float32(network.input_unit)}
        outputs = {CONSTANT: np.ones((*values.shape[:2], 1), bool), INPUT: values}
        for layer in network.layers:
            current, voltage, fired = state[:, :, first : first + layer.size].swapaxes(0, 1)
            neurons, first = layer.neurons, first + layer.size
            threshold = neurons.threshold << CURRENT_SHIFT
            matrices = [connections(own, network.shapes[own.source]) for own in layer.synapses]
            output = np.zeros((*values.shape[:2], layer.size), bool if neurons.spiking else np.float32)
            for step in range(values.shape[1]):
                current[:] = _decayed(current, neurons.current_decay + 1)
                for own, matrix in zip(layer.synapses, matrices, strict=True):
                    spikes = fired if own.source == layer.name else outputs[own.source][:, step]
                    spikes = spikes.astype(np.int32)
                    if gains is not None and network.takes_gains(layer, own):
                        spikes = spikes * gains
                    total = 2 * (spikes @ matrix)
                    current += total << max(-own.shift, 0) >> max(own.shift, 0) << CURRENT_SHIFT
                current += 2 * STATE_LIMIT * ((current <= -STATE_LIMIT).astype(int) - (current > STATE_LIMIT))
                charged = (
                    _decayed(voltage, neurons.decay) + current + (0 if layer.bias is None else layer.bias)
                )
                voltage[:] = charged.clip(1 - STATE_LIMIT, STATE_LIMIT - 1)
                fired[:] = (voltage > threshold) & neurons.spiking
                output[:, step] = fired if neurons.spiking else voltage / threshold
                voltage[fired != 0] = 0
            outputs[layer.name] = output
        return outputs


def _decayed(values: np.ndarray, decay: int) -> np.ndarray:
    kept = abs(values.astype(np.int64)) * ((1 << DECAY_BITS) - decay) >> DECAY_BITS
    return (np.sign(values) * kept).astype(np.int32)
