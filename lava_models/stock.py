"""Encoder and decoder as graphs of Lava's own fixed-point processes, one network step to a Lava step."""

import threading

import numpy as np
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.dense.process import Dense
from lava.proc.io.source import RingBuffer
from lava.proc.lif.process import LIFReset
from lava.proc.prodneuron.process import ProdNeuron
from lava.utils.weightutils import SignMode

from testbed.data.events import SpikeTrains
from testbed.networks.model import Model

FULL_DECAY = 4095
GRADED_BITS = 16
# Each `Dense` delays by one step.
HIDDEN_DELAY = 1
OUTPUT_DELAY = 2


class StockNpu:
    """Runs a call's frames end to end in one long run. See `testbed.protocols.Npu` for the arrays.

    A run holds its input densely, at four bytes for each input and step.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._lock = threading.Lock()  # Lava keeps its processes in global tables.

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        return self._run("encoder", sensed.dense(self._model.shape.inputs), None)

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return self._run("decoder", inputs, gains)

    def _run(self, network: str, inputs: np.ndarray, gains: np.ndarray | None) -> np.ndarray:
        """Output spikes from inputs [frame, step, input]. With `gains`, both layers take graded spikes."""
        frames, steps, _ = inputs.shape
        spikes = np.zeros((frames, steps, self._model.weights[f"{network}_output"].shape[1]), bool)
        if not spikes.size:
            return spikes
        bits = 0 if gains is None else GRADED_BITS
        with self._lock:
            first, hidden = self._layer(f"{network}_hidden", bits, steps, HIDDEN_DELAY)
            second, output = self._layer(f"{network}_output", bits, steps, OUTPUT_DELAY)
            RingBuffer(data=inputs.reshape(frames * steps, -1).T).s_out.connect(first.s_in)
            if gains is None:
                hidden.s_out.connect(second.s_in)
            else:
                product = ProdNeuron(shape=hidden.s_out.shape, vth=0, exp=0)
                each_step = np.roll(np.repeat(gains, steps, axis=0), HIDDEN_DELAY, axis=0)
                hidden.s_out.connect(product.a_in1)
                RingBuffer(data=each_step.T).s_out.connect(product.a_in2)
                product.s_out.connect(second.s_in)
            spikes[:] = _record(output, OUTPUT_DELAY + frames * steps)[OUTPUT_DELAY:].reshape(spikes.shape)
        return spikes

    def _layer(self, name: str, bits: int, steps: int, delay: int) -> tuple[Dense, LIFReset]:
        """Synapses and their neurons, which are reset as each frame reaches them, `delay` steps late."""
        weights, constants = (
            2 * self._model.weights[name].T.astype(np.int32),
            self._model.header.neurons[name],
        )
        synapses = Dense(
            weights=weights, weight_exp=-constants.shift, num_message_bits=bits, sign_mode=SignMode.MIXED
        )
        neurons = LIFReset(
            shape=(len(weights),),
            du=FULL_DECAY,
            dv=constants.decay,
            vth=constants.threshold,
            reset_interval=steps,
            reset_offset=1 + delay,  # Lava counts steps from 1.
        )
        synapses.a_out.connect(neurons.a_in)
        return synapses, neurons


def _record(neurons: LIFReset, steps: int) -> np.ndarray:
    """Run the graph that ends in `neurons`; their spikes, [step, neuron]."""
    # A sink's `Var` would be read back one element at a time.
    neurons.s_out.flag_external_pipe()
    neurons.run(RunSteps(steps, blocking=False), Loihi2SimCfg(select_tag="fixed_pt"))
    pipe = neurons.s_out.external_pipe_csp_recv_port
    spikes = np.array([pipe.recv() for _ in range(steps)])
    neurons.wait()
    neurons.stop()
    pipe.join()
    return spikes
