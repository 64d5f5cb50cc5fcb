"""Encoder and decoder as Lava processes that run a batch of frames in each Lava step.

A port's shape is fixed and a batch's is not. So each step begins with the batch's sizes, and its arrays
follow flattened, in as many messages as they fill.
"""

import math
import os
import threading
import traceback
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.run_conditions import RunContinuous
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol

from testbed.data.events import SpikeTrains
from testbed.kernels import thread_count, threaded_map
from testbed.networks.engine import Engine
from testbed.networks.model import Model

MESSAGE_VALUES = 1 << 17
QUEUED_MESSAGES = 8


class Encoder(AbstractProcess):
    """`sizes` takes (frames, steps, input spikes); the other ports carry the arrays of `Npu.encode`."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine=engine)
        self.sizes = InPort(shape=(3,))
        self.pixels = InPort(shape=(MESSAGE_VALUES,))
        self.bounds = InPort(shape=(MESSAGE_VALUES,))
        self.spikes = OutPort(shape=(MESSAGE_VALUES,))


class Decoder(AbstractProcess):
    """`sizes` takes (frames, steps, inputs, gains); the others, the arrays of `Npu.decode`."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine=engine)
        self.sizes = InPort(shape=(4,))
        self.inputs = InPort(shape=(MESSAGE_VALUES,))
        self.gains = InPort(shape=(MESSAGE_VALUES,))
        self.spikes = OutPort(shape=(MESSAGE_VALUES,))


class _BatchModel(PyLoihiProcessModel):
    sizes = LavaPyType(PyInPort.VEC_DENSE, np.int64)
    spikes = LavaPyType(PyOutPort.VEC_DENSE, bool)

    def run_spk(self) -> None:
        try:
            _send(self.spikes, self.run_batch(self.proc_params["engine"], *self.sizes.recv()))
        except Exception:
            # Lava would swallow the reason and leave the caller waiting.
            traceback.print_exc()
            os._exit(1)


@implements(proc=Encoder, protocol=LoihiProtocol)
@requires(CPU)
class EncoderModel(_BatchModel):
    pixels = LavaPyType(PyInPort.VEC_DENSE, np.uint16)
    bounds = LavaPyType(PyInPort.VEC_DENSE, np.int32)

    def run_batch(self, engine: Engine, frames: int, steps: int, spikes: int) -> np.ndarray:
        pixels = _receive(self.pixels, spikes)
        bounds = _receive(self.bounds, frames, steps + 1).astype(np.int64)
        return _on_all_cores(lambda part: engine.encode(SpikeTrains(pixels, bounds[part])), frames)


@implements(proc=Encoder, protocol=LoihiProtocol)
@requires(CPU)
class GradedEncoderModel(EncoderModel):
    """For an encoder whose spikes have amplitudes."""

    spikes = LavaPyType(PyOutPort.VEC_DENSE, np.float32)


@implements(proc=Decoder, protocol=LoihiProtocol)
@requires(CPU)
class DecoderModel(_BatchModel):
    inputs = LavaPyType(PyInPort.VEC_DENSE, np.int16)
    gains = LavaPyType(PyInPort.VEC_DENSE, np.int16)

    def run_batch(self, engine: Engine, frames: int, steps: int, split: int, scaled: int) -> np.ndarray:
        inputs = _receive(self.inputs, frames, steps, split)
        gains = _receive(self.gains, frames, scaled)
        return _on_all_cores(lambda part: engine.decode(inputs[part], gains[part]), frames)


@implements(proc=Decoder, protocol=LoihiProtocol)
@requires(CPU)
class ReadoutModel(DecoderModel):
    """For a decoder whose evidence is real numbers."""

    spikes = LavaPyType(PyOutPort.VEC_DENSE, np.float32)


class LavaNpu:
    """The `lava` NPU. See `testbed.protocols.Npu` for the arrays.

    Lava cannot stop a process that waits for input, and waits for ever on one that has died. So this
    belongs in a supervised worker whose process group is killed at the end, as `host.nodes.local` does.
    """

    def __init__(self, model: Model) -> None:
        self._networks, decoder = model.networks, model.decoder
        engine = Engine(model)
        # Compile once, before Lava forks.
        engine.encode(SpikeTrains(np.zeros(0, np.uint16), np.zeros((0, 1), np.int64)))
        engine.decode(np.zeros((0, 0, decoder.inputs), np.int16), np.zeros((0, decoder.gain_count), np.int16))
        self._encoder = _Running(
            Encoder(engine), EncoderModel if model.encoder.binary else GradedEncoderModel
        )
        self._decoder = _Running(Decoder(engine), DecoderModel if decoder.binary else ReadoutModel)

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        sizes = np.array([len(sensed), sensed.steps, len(sensed.pixels)])
        output = len(sensed), sensed.steps, self._networks["encoder"].outputs
        return self._encoder.step(output, sizes=sizes, pixels=sensed.pixels, bounds=sensed.bounds)

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        sizes = np.array([*inputs.shape, gains.shape[1]])
        output = *inputs.shape[:2], self._networks["decoder"].outputs
        return self._decoder.step(output, sizes=sizes, inputs=inputs, gains=gains)


class _Running:
    """A process on a Lava runtime of its own, with its ports open to the outside."""

    def __init__(self, process: AbstractProcess, model: type) -> None:
        self._process, self._lock = process, threading.Lock()
        for port in (*process.in_ports, *process.out_ports):
            port.flag_external_pipe(QUEUED_MESSAGES)
        # Unless it is given the model, Lava runs every file in this folder to look for one.
        process.run(RunContinuous(), Loihi2SimCfg(exception_proc_model_map={process: model}))

    def step(self, output: tuple[int, ...], **arrays: np.ndarray) -> np.ndarray:
        """Feed each named port, in the order that the model reads them; return spikes of shape `output`."""
        with self._lock:
            for name, array in arrays.items():
                _send(getattr(self._process, name).external_pipe_csp_send_port, array)
            return _receive(self._process.spikes.external_pipe_csp_recv_port, *output)


def _send(port: Any, array: np.ndarray) -> None:
    """Send an array as one message or more, the last padded with zeros."""
    values, size = array.ravel(), port.shape[0]
    for first in range(0, max(len(values), 1), size):
        part = values[first : first + size]
        port.send(
            part if len(part) == size else np.concatenate([part, np.zeros(size - len(part), part.dtype)])
        )


def _receive(port: Any, *shape: int) -> np.ndarray:
    """The array that `_send` sent."""
    count = math.prod(shape)
    messages = [port.recv() for _ in range(0, max(count, 1), port.shape[0])]
    return np.concatenate(messages)[:count].reshape(shape)


def _on_all_cores(run: Callable[[slice], np.ndarray], frames: int) -> np.ndarray:
    edges = np.linspace(0, frames, thread_count() + 1, dtype=int)
    return np.concatenate(list(threaded_map(run, (slice(*edge) for edge in pairwise(edges)))))
