"""Encoder and decoder as hierarchical processes of Lava's own parts, one network step to a Lava step.

Run them with `select_tag="fixed_pt"`. Frames follow each other with no gap, and each starts from rest.
"""

import numpy as np
from lava.magma.core.decorator import implements
from lava.magma.core.model.sub.model import AbstractSubProcessModel
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol
from lava.proc.dense.process import Dense
from lava.proc.lif.process import LIFReset
from lava.proc.prodneuron.process import ProdNeuron
from lava.utils.weightutils import SignMode

from testbed.networks.loihi_fit import GRADED_BITS
from testbed.networks.model import Model

FULL_DECAY = 4095
DENSE_DELAY = 1


class StockNetwork(AbstractProcess):
    """Two spiking layers, for frames of `steps` that begin `start` steps into the run.

    delay: steps from `s_in` to `s_out`.
    """

    def __init__(self, model: Model, network: str, steps: int, start: int, delay: int, bits: int) -> None:
        super().__init__(model=model, network=network, steps=steps, start=start, bits=bits)
        self.delay = delay
        self.s_in = InPort(shape=(model.networks[network].inputs,))
        self.s_out = OutPort(shape=(model.networks[network].outputs,))


class StockEncoder(StockNetwork):
    """Binary spikes, from `s_in` [input] to `s_out` [antenna]."""

    def __init__(self, model: Model, steps: int, start: int = 0) -> None:
        super().__init__(model, "encoder", steps, start, delay=2 * DENSE_DELAY, bits=0)


class StockDecoder(StockNetwork):
    """Graded spikes on `s_in` [antenna], binary spikes on `s_out` [class].

    `gains_in` [hidden neuron] takes the hypernetwork's factors in every step, `gains_delay` steps after
    `s_in`. With `direct`, no synapses lead into the multiplier: that is faster, but only a simulator can.
    """

    gains_delay = DENSE_DELAY

    def __init__(self, model: Model, steps: int, start: int = 0, direct: bool = False) -> None:
        delay = (2 if direct else 3) * DENSE_DELAY
        super().__init__(model, "decoder", steps, start, delay, GRADED_BITS)
        self.direct = direct
        self.gains_in = InPort(shape=(model.decoder.gain_count,))


class _Layers(AbstractSubProcessModel):
    """Both layers, not yet joined to each other."""

    def __init__(self, proc: StockNetwork) -> None:
        self.first, self.hidden = _layer(proc, "hidden", DENSE_DELAY)
        self.second, self.output = _layer(proc, "output", proc.delay)
        proc.s_in.connect(self.first.s_in)
        self.output.s_out.connect(proc.s_out)
        if proc.s_out.external_pipe_flag:  # Lava opens pipes on leaves only.
            self.output.s_out.flag_external_pipe()


@implements(proc=StockEncoder, protocol=LoihiProtocol)
class StockEncoderModel(_Layers):
    def __init__(self, proc: StockEncoder) -> None:
        super().__init__(proc)
        self.hidden.s_out.connect(self.second.s_in)


@implements(proc=StockDecoder, protocol=LoihiProtocol)
class StockDecoderModel(_Layers):
    """Scaling the hidden spikes is W·diag(ω), with no weight rewritten."""

    def __init__(self, proc: StockDecoder) -> None:
        super().__init__(proc)
        spikes, gains = self.hidden.s_out, proc.gains_in
        if not proc.direct:
            # On a chip, only synapses reach a neuron.
            identity = np.eye(spikes.shape[0], dtype=np.int8)
            self.spike_relay, self.gain_relay = _synapses(identity, 1, 0), _synapses(identity, 1, GRADED_BITS)
            spikes.connect(self.spike_relay.s_in)
            gains.connect(self.gain_relay.s_in)
            spikes, gains = self.spike_relay.a_out, self.gain_relay.a_out
        self.product = ProdNeuron(shape=spikes.shape, vth=0, exp=0)
        spikes.connect(self.product.a_in1)
        gains.connect(self.product.a_in2)
        self.product.s_out.connect(self.second.s_in)


def end_to_end(frames: np.ndarray, start: int = 0) -> np.ndarray:
    """A `RingBuffer`'s data [value, time] for `frames` [frame, step, value], `start` steps into the run."""
    return np.pad(frames.reshape(-1, frames.shape[2]), ((start, 0), (0, 0))).T


def _layer(proc: StockNetwork, layer: str, delay: int) -> tuple[Dense, LIFReset]:
    """Synapses and their neurons, which are reset as each frame reaches them, `delay` steps after `s_in`."""
    params = proc.proc_params
    own = params["model"].networks[params["network"]].layers[layer == "output"]
    constants = own.neurons
    synapses = _synapses(own.synapses[0].weights, own.synapses[0].shift, params["bits"])
    neurons = LIFReset(
        shape=synapses.a_out.shape,
        du=FULL_DECAY,
        dv=constants.decay,
        vth=constants.threshold,
        reset_interval=params["steps"],
        reset_offset=(1 + params["start"] + delay) % params["steps"],  # Lava counts steps from 1.
    )
    synapses.a_out.connect(neurons.a_in)
    return synapses, neurons


def _synapses(stored: np.ndarray, shift: int, bits: int) -> Dense:
    """For a model's weights [input, output]. Lava's mixed-sign weights are twice those."""
    weights = 2 * stored.T.astype(np.int32)
    return Dense(weights=weights, weight_exp=-shift, num_message_bits=bits, sign_mode=SignMode.MIXED)
