"""Encoder and decoder as hierarchical processes of Lava's own parts, one network step to a Lava step.

Run them with `select_tag="fixed_pt"`. Frames follow each other with no gap, and each starts from rest.
Every port is flat: a layer with rows and columns is numbered as in `testbed.networks.graph`.
"""

from functools import partial
from itertools import count
from typing import Any

import numpy as np
from lava.magma.core.decorator import implements, requires, tag
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyOutPort, PyRefPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.model.sub.model import AbstractSubProcessModel
from lava.magma.core.process.ports.ports import InPort, OutPort, RefPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol
from lava.proc.dense.process import Dense
from lava.proc.io.source import RingBuffer
from lava.proc.lif.models import PyLifResetModelBitAcc
from lava.proc.lif.process import LIF, LIFReset
from lava.proc.prodneuron.process import ProdNeuron
from lava.proc.sparse.process import DelaySparse, Sparse
from lava.utils.weightutils import SignMode
from scipy import sparse

from testbed.errors import InputError
from testbed.networks.graph import (
    CONSTANT,
    CURRENT_SHIFT,
    FULL_DECAY,
    INPUT,
    STATE_LIMIT,
    Layer,
    Network,
    bias_parts,
)  # fmt: skip
from testbed.networks.loihi_fit import GRADED_BITS, lags, stock_refusals
from testbed.networks.model import Model
from testbed.networks.wiring import connections

DENSE_DELAY = 1


class StockNetwork(AbstractProcess):
    """A network, for frames of `steps` that begin `start` steps into the run.

    delay: steps from `s_in` to `s_out`.
    """

    def __init__(self, network: Network, steps: int, start: int, bits: int, direct: bool = False) -> None:
        if not network.layers:
            raise InputError("This decoder has no layers. Count the encoder's spikes in its place.")
        for layer, reason in stock_refusals(network).items():
            raise InputError(f"Lava's own processes cannot run the layer {layer!r}: {reason}.")
        super().__init__(network=network, steps=steps, start=start, bits=bits, direct=direct)
        self.delay = lags(network, direct)[network.layers[-1].name] + (not network.layers[-1].neurons.spiking)
        self.s_in, self.s_out = InPort(shape=(network.inputs,)), OutPort(shape=(network.outputs,))


class StockEncoder(StockNetwork):
    """Binary spikes on `s_in` [input]. On `s_out` [split neuron], binary spikes or graded ones' levels."""

    def __init__(self, model: Model, steps: int, start: int = 0) -> None:
        super().__init__(model.encoder, steps, start, bits=0)


class StockDecoder(StockNetwork):
    """Graded spikes on `s_in` [split neuron]. On `s_out` [class], binary spikes or a readout's voltages.

    With a hypernetwork, `gains_in` [hidden neuron] takes its factors in every step, `gains_delay` steps after
    `s_in`. With `direct`, no synapses lead into the multiplier: that is faster, but only a simulator can.
    """

    gains_delay = DENSE_DELAY

    def __init__(self, model: Model, steps: int, start: int = 0, direct: bool = False) -> None:
        super().__init__(model.decoder, steps, start, GRADED_BITS, direct)
        if model.decoder.scaled:
            self.gains_in = InPort(shape=(model.decoder.gain_count,))


class _Graph(AbstractSubProcessModel):
    """Each layer works on a frame some steps behind the input, and is reset as that frame reaches it."""

    def __init__(self, proc: StockNetwork) -> None:
        self._params, self._numbers = proc.proc_params, count()
        network = self._network = self._params["network"]
        self._lags = lags(network, self._params["direct"])
        self._spikes = {INPUT: proc.s_in}
        if any(own.source == CONSTANT for layer in network.layers for own in layer.synapses):
            always = LIF(shape=(1,), du=FULL_DECAY, dv=FULL_DECAY, vth=0, bias_mant=1)
            self._spikes[CONSTANT] = self._part(always).s_out
        for layer in network.layers:
            last = self._layer(layer)
            if network.scaled and layer is network.layers[0]:
                self._scaled = self._times_gains(last.s_out, proc.gains_in)
        if not network.layers[-1].neurons.spiking:
            last = self._part(Voltmeter(last))
        last.s_out.connect(proc.s_out)
        if proc.s_out.external_pipe_flag:  # Lava opens pipes on leaves only.
            last.s_out.flag_external_pipe()
        self.output = last

    def _layer(self, layer: Layer) -> LIFReset:
        network, steps, constants = self._network, self._params["steps"], layer.neurons
        # Lava counts steps from 1.
        reset = (1 + self._params["start"] + self._lags[layer.name]) % steps
        mantissa, exponent = (0, 0) if layer.bias is None else bias_parts(layer.bias)
        kind = partial(GradedLIF, top_level=constants.top_level) if constants.bits > 1 else LIFReset
        neurons = self._part(
            kind(
                shape=(layer.size,),
                du=constants.current_decay,
                dv=constants.decay,
                vth=constants.threshold if constants.spiking else STATE_LIMIT >> CURRENT_SHIFT,
                bias_mant=mantissa,
                bias_exp=exponent,
                reset_interval=steps,
                reset_offset=reset,
            )
        )
        self._spikes[layer.name] = neurons.s_out
        for own in layer.synapses:
            spikes, wait = self._spikes[own.source], 0
            if own.source == layer.name:
                # A reset does not stop spikes on their way, so those of a frame's last step are held back.
                gate = np.tile(np.arange(steps) != (reset - 2) % steps, (layer.size, 1))
                spikes = self._product(spikes, self._part(RingBuffer(data=gate.astype(int))).s_out)
            elif own.source != CONSTANT:
                wait = self._lags[layer.name] - self._lags[own.source] - DENSE_DELAY
            if network.takes_gains(layer, own):
                spikes, wait = self._scaled, wait - (not self._params["direct"])
            matrix = own.weights
            if own.convolves or own.pool != (1, 1):
                matrix = connections(own, network.shapes[own.source])
            self._synapses(spikes, matrix, own.shift, self._params["bits"], wait).connect(neurons.a_in)
        return neurons

    def _times_gains(self, spikes: OutPort, gains: InPort) -> OutPort:
        """Scaling the spikes is W·diag(ω), with no weight rewritten."""
        if not self._params["direct"]:
            # On a chip, only synapses reach a neuron.
            identity = sparse.identity(spikes.shape[0], np.int8)
            spikes = self._synapses(spikes, identity, 1, 0)
            gains = self._synapses(gains, identity, 1, GRADED_BITS)
        return self._product(spikes, gains)

    def _product(self, first: OutPort, second: OutPort) -> OutPort:
        product = self._part(ProdNeuron(shape=first.shape, vth=0, exp=0))
        first.connect(product.a_in1)
        second.connect(product.a_in2)
        return product.s_out

    def _synapses(self, spikes: OutPort, stored: Any, shift: int, bits: int, wait: int = 0) -> OutPort:
        """`spikes` through a model's weights [input, output], `wait` steps later than usual.

        Lava's mixed-sign weights are twice those. Its `Conv` ignores `weight_exp`, so convolutions are `Sparse`.
        """
        weights = 2 * stored.T.astype(np.int32)
        options = {"weight_exp": -shift, "num_message_bits": bits, "sign_mode": SignMode.MIXED}
        if wait:
            weights = sparse.csr_matrix(weights)
            delays = wait * (weights != 0).astype(int)
            synapses = DelaySparse(weights=weights, delays=delays, max_delay=wait, **options)
        elif sparse.issparse(weights):
            synapses = Sparse(weights=sparse.csr_matrix(weights), **options)
        else:
            synapses = Dense(weights=weights, **options)
        spikes.connect(self._part(synapses).s_in)
        return synapses.a_out

    def _part(self, process: AbstractProcess) -> Any:
        """Lava looks for a model's processes among its attributes."""
        setattr(self, f"part_{next(self._numbers)}", process)
        return process


@implements(proc=StockEncoder, protocol=LoihiProtocol)
class StockEncoderModel(_Graph):
    pass


@implements(proc=StockDecoder, protocol=LoihiProtocol)
class StockDecoderModel(_Graph):
    pass


class GradedLIF(LIFReset):
    """A spike carries the number of whole thresholds that the voltage exceeded. Lava has no such LIF."""

    def __init__(self, top_level: int, **constants: Any) -> None:
        super().__init__(**constants)
        self.proc_params["top_level"] = top_level


class GradedLIFModel(PyLifResetModelBitAcc):
    """Current, voltage and reset are Lava's own."""

    implements_process = GradedLIF  # `@implements` refuses to replace an inherited one.

    def spiking_activation(self) -> np.ndarray:
        return np.clip((self.v - 1) // self.effective_vth, 0, self.proc_params["top_level"])

    def reset_voltage(self, spike_vector: np.ndarray) -> None:
        super().reset_voltage(spike_vector > 0)


class Voltmeter(AbstractProcess):
    """Sends the voltages of `neurons` on `s_out`, one step late. Lava's LIF has no port for them."""

    def __init__(self, neurons: LIFReset) -> None:
        super().__init__()
        self.voltages, self.s_out = RefPort(shape=neurons.v.shape), OutPort(shape=neurons.v.shape)
        self.voltages.connect_var(neurons.v)


@implements(proc=Voltmeter, protocol=LoihiProtocol)
@requires(CPU)
@tag("fixed_pt")
class VoltmeterModel(PyLoihiProcessModel):
    voltages = LavaPyType(PyRefPort.VEC_DENSE, np.int32)
    s_out = LavaPyType(PyOutPort.VEC_DENSE, np.int32)
    _read = 0

    def run_spk(self) -> None:
        self.s_out.send(np.full(self.s_out.shape, self._read, np.int32))

    def post_guard(self) -> bool:
        return True

    def run_post_mgmt(self) -> None:
        self._read = self.voltages.read()


def end_to_end(frames: np.ndarray, start: int = 0) -> np.ndarray:
    """A `RingBuffer`'s data [value, time] for `frames` [frame, step, value], `start` steps into the run."""
    return np.pad(frames.reshape(-1, frames.shape[2]), ((start, 0), (0, 0))).T
