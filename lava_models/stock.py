"""The `lava-stock` NPU: the hierarchical processes, with a call's frames end to end in one long run."""

import threading

import numpy as np
from lava.magma.core.process.ports.ports import InPort
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.io.source import RingBuffer

from lava_models.processes import StockDecoder, StockEncoder, StockNetwork, end_to_end
from testbed.data.events import SpikeTrains
from testbed.networks.graph import Network
from testbed.networks.loihi_fit import GRADED_BITS
from testbed.networks.model import Model


class StockNpu:
    """Runs on Lava's CPU simulator. See `testbed.protocols.Npu` for the arrays, `StockDecoder` for `direct`.

    A run holds its input densely, at four bytes for each input and step.
    """

    def __init__(self, model: Model, direct: bool = False) -> None:
        self._model, self._direct = model, direct
        self._lock = threading.Lock()  # Lava keeps its processes in global tables.

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        network = self._model.encoder
        if not len(sensed) * sensed.steps:
            return np.zeros((len(sensed), sensed.steps, network.outputs), network.output_type)
        inputs = self._padded(sensed.dense(network.inputs))
        with self._lock:
            encoder = StockEncoder(self._model, inputs.shape[1])
            self._feed(end_to_end(inputs), encoder.s_in, bits=0)
            return self._output(encoder, network, *inputs.shape[:2])[:, : sensed.steps]

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        (frames, steps, _), network = inputs.shape, self._model.decoder
        if not network.layers:
            return network.evidence(inputs)
        if not frames * steps:
            return np.zeros((frames, steps, network.outputs), network.output_type)
        inputs = self._padded(inputs)
        with self._lock:
            decoder = StockDecoder(self._model, inputs.shape[1], direct=self._direct)
            self._feed(end_to_end(inputs), decoder.s_in, GRADED_BITS)
            if network.scaled:
                each_step = np.repeat(gains[:, None], inputs.shape[1], axis=1)
                self._feed(end_to_end(each_step, decoder.gains_delay), decoder.gains_in, GRADED_BITS)
            return self._output(decoder, network, *inputs.shape[:2])[:, :steps]

    def _output(self, process: StockNetwork, network: Network, frames: int, steps: int) -> np.ndarray:
        recorded = self._record(process, process.delay + frames * steps)[process.delay :].reshape(
            frames, steps, -1
        )
        return recorded != 0 if network.binary else network.evidence(recorded)

    def _padded(self, frames: np.ndarray) -> np.ndarray:
        """`frames` [frame, step, value], at a length by which the neurons can be reset."""
        return frames

    def _feed(self, data: np.ndarray, port: InPort, bits: int) -> None:
        """Play `data` [value, time] into `port`, as graded spikes of `bits`, or binary ones at 0."""
        RingBuffer(data=data).s_out.connect(port)

    def _record(self, network: StockNetwork, steps: int) -> np.ndarray:
        """Run the graph that ends in `network`; its output, [step, neuron]."""
        # A sink's `Var` would be read back one element at a time.
        network.s_out.flag_external_pipe()
        network.run(RunSteps(steps, blocking=False), Loihi2SimCfg(select_tag="fixed_pt"))
        pipe = network.procs.output.s_out.external_pipe_csp_recv_port
        spikes = np.array([pipe.recv() for _ in range(steps)])
        network.wait()
        network.stop()
        pipe.join()
        return spikes
