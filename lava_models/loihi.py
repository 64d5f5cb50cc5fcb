"""The `loihi` NPU: the stock graph under `Loihi2HwCfg`. It needs Intel's extension, and has not run on a chip."""

import importlib
from typing import Any

import numpy as np
from lava.magma.core.model.py.model import AbstractPyProcessModel
from lava.magma.core.process.ports.ports import InPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2HwCfg
from lava.proc.io import sink, source
from lava.utils import loihi

from lava_models.processes import StockNetwork
from lava_models.stock import StockNpu
from testbed.errors import BenchError
from testbed.networks.loihi_fit import LoihiSettings, padded_steps
from testbed.networks.model import Model


class LoihiNpu(StockNpu):
    """Holds a board for one call at a time, so that encoder and decoder can share it."""

    def __init__(self, model: Model, settings: LoihiSettings) -> None:
        super().__init__(model)
        generation = loihi.ChipGeneration(settings.generation)
        try:
            if settings.address is None:
                loihi.use_slurm_host(settings.partition, settings.board, generation)
            else:
                loihi.use_ethernet_host(settings.address, settings.host_binary, generation)
        except ValueError as error:
            raise BenchError(f"{error} Check [loihi] in the bench file.") from error
        self._adapters = importlib.import_module("lava.proc.embedded_io.spike")

    def _padded(self, frames: np.ndarray) -> np.ndarray:
        steps = frames.shape[1]
        return np.pad(frames, ((0, 0), (0, padded_steps(steps) - steps), (0, 0)))

    def _feed(self, data: np.ndarray, port: InPort, bits: int) -> None:
        adapter = self._adapters.PyToNxAdapter(shape=port.shape, num_message_bits=bits)
        super()._feed(data, adapter.inp, bits)
        adapter.out.connect(port)

    def _record(self, network: StockNetwork, steps: int) -> np.ndarray:
        adapter = self._adapters.NxToPyAdapter(shape=network.s_out.shape)
        answers = sink.RingBuffer(shape=network.s_out.shape, buffer=steps)
        network.s_out.connect(adapter.inp)
        adapter.out.connect(answers.a_in)
        # The chip's models carry no tag, so `select_tag` would pass them over. Only the buffers need to be told.
        buffers = {source.RingBuffer: source.PySendModelFixed, sink.RingBuffer: sink.PyReceiveModelFixed}
        network.run(RunSteps(steps), ChipOnly(exception_proc_model_map=buffers))
        spikes = answers.data.get().T
        network.stop()
        return spikes


class ChipOnly(Loihi2HwCfg):
    """`Loihi2HwCfg` puts a process on the CPU when it has no model for the chip. This refuses instead."""

    def select(self, process: AbstractProcess, proc_models: list[type]) -> Any:
        chosen = super().select(process, proc_models)
        if isinstance(process.parent_proc, StockNetwork) and issubclass(chosen, AbstractPyProcessModel):
            raise BenchError(
                f"Intel's extension has no Loihi 2 model of {type(process).__name__}, so it would run on the "
                "CPU. Install the extension that matches Lava 0.10.0, or use `--npu lava-stock`."
            )
        return chosen
