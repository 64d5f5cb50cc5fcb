"""An NPU on a node: the controller's stand-in for it, and the operations that the node serves."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from host.nodes.calls import Client
from host.nodes.messages import Message, MessageError
from host.nodes.pace import Pace, ProgressLog
from host.nodes.server import Operation
from testbed.data.events import SpikeTrains
from testbed.networks.graph import INPUT, Network
from testbed.networks.model import Model
from testbed.networks.wiring import fan_in
from testbed.protocols import Npu
from testbed.settings import MAX_STEPS

CALL_BYTES = 1 << 23  # Larger batches are split, which keeps messages small and deadlines short.
LOAD_SECONDS = 300.0  # The first load compiles the engine.
CALL_SECONDS = 5.0  # A call gets more for its work, by its `Pace`.
NEURON_COST = 10  # A neuron's step, in synapses.


class RemoteNpu:
    """Loads a model on a node and runs it there. See `testbed.protocols.Npu` for the arrays."""

    def __init__(self, client: Client, model: Model, pace: Pace, progress: ProgressLog | None = None) -> None:
        self._client, self._model, self._pace, self._progress = client, model, pace, progress
        client.call(Message("load", {"model": np.frombuffer(model.to_bytes(), np.uint8)}), LOAD_SECONDS)

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        network, outputs = self._model.encoder, self._model.split
        spikes: np.ndarray = np.empty((len(sensed), sensed.steps, outputs), network.output_type)
        step_bytes = 8 + spikes.itemsize * outputs
        frame_bytes = 2 * (sensed.bounds[:, -1] - sensed.bounds[:, 0]) + step_bytes * (sensed.steps + 1)
        for part in self._parts(frame_bytes, sensed.steps):
            packed = SpikeTrains(sensed.pixels, sensed.bounds[part]).packed()
            request = Message("encode", {"pixels": packed.pixels, "bounds": packed.bounds})
            self._run(request, network, len(packed.pixels), spikes[part])
        return spikes

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        (frames, steps, split), network = inputs.shape, self._model.decoder
        spikes: np.ndarray = np.empty((frames, steps, network.outputs), network.output_type)
        frame_bytes = np.full(
            frames, steps * (2 * split + spikes.itemsize * network.outputs) + 2 * network.gain_count
        )
        for part in self._parts(frame_bytes, steps):
            request = Message("decode", {"inputs": inputs[part], "gains": gains[part]})
            self._run(request, network, inputs[part].size, spikes[part])
        return spikes

    def _run(self, request: Message, network: Network, inputs: int, spikes: np.ndarray) -> None:
        """Fill `spikes` [frame, step, output] by a request that brings the `network` so many `inputs`."""
        (frames, steps, _), pace, synapses = spikes.shape, self._pace, 0.0
        for layer in network.layers:
            synapses += frames * steps * layer.size * NEURON_COST
            for own in layer.synapses:
                rounds = inputs / network.inputs if own.source == INPUT else frames * steps
                synapses += layer.size * fan_in(own) * rounds
        work = pace.setup_seconds + frames * steps * pace.step_seconds + synapses * pace.synapse_seconds
        spikes[:] = self._client.call(request, CALL_SECONDS + work).array(
            "spikes", spikes.dtype.type, *spikes.shape
        )
        if self._progress:
            self._progress.ran(request.kind, frames)

    def _parts(self, frame_bytes: np.ndarray, steps: int) -> list[slice]:
        """Runs of frames, each within `CALL_BYTES` and the pace's `call_steps`, and one frame more."""
        calls = np.cumsum(np.maximum(frame_bytes / CALL_BYTES, steps / self._pace.call_steps)) // 1
        firsts = np.flatnonzero(np.diff(calls, prepend=-1))
        return [slice(*edges) for edges in pairwise([*firsts, len(calls)])]


class NpuService:
    """Serves the NPU that `build` makes of a model. Kernels check no bounds, so this checks requests."""

    def __init__(self, build: Callable[[Model], Npu]) -> None:
        self._build = build
        self._loaded: tuple[Npu, Model] | None = None

    def operations(self) -> dict[str, Operation]:
        return {"load": self._load, "encode": self._encode, "decode": self._decode}

    def _load(self, request: Message) -> dict[str, np.ndarray]:
        if self._loaded:
            raise MessageError("a model is already loaded")
        model = Model.from_bytes(request.array("model", np.uint8, None).tobytes())
        self._loaded = self._build(model), model
        return {}

    def _encode(self, request: Message) -> dict[str, np.ndarray]:
        npu, model = self._npu()
        pixels = request.array("pixels", np.uint16, None)
        sensed = SpikeTrains(pixels, request.array("bounds", np.int64, None, None))
        _check_steps(sensed.steps)
        if pixels.max(initial=0) >= model.encoder.inputs:
            raise MessageError(f"pixels must be below the model's {model.encoder.inputs:,} inputs")
        edges = np.concatenate([[0], sensed.bounds.ravel(), [len(pixels)]])
        if (edges[1:] < edges[:-1]).any():
            raise MessageError("bounds must rise, and stay within pixels")
        return {"spikes": npu.encode(sensed)}

    def _decode(self, request: Message) -> dict[str, np.ndarray]:
        npu, model = self._npu()
        inputs = request.array("inputs", np.int16, None, None, model.split)
        _check_steps(inputs.shape[1])
        gains = request.array("gains", np.int16, len(inputs), model.decoder.gain_count)
        return {"spikes": npu.decode(inputs, gains)}

    def _npu(self) -> tuple[Npu, Model]:
        if not self._loaded:
            raise MessageError("no model is loaded")
        return self._loaded


def _check_steps(steps: int) -> None:
    if not 0 <= steps <= MAX_STEPS:
        raise MessageError(f"a frame must have 0 to {MAX_STEPS:,} steps")
