"""An NPU with instruments attached."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.networks.activity import Activity
from testbed.networks.engine import Engine
from testbed.networks.model import Model
from testbed.protocols import Npu


class Probe:
    """Passes calls from one thread to `npu`, times them and compares their spikes with the engine's.

    A back end gives only its outputs, so the hidden spikes are the engine's.
    spikes, mismatches: the back end's output spikes, and its outputs that are not the engine's.
    latest: the last calls' spikes by layer, the sensor's first, each [frame, step, neuron].
    """

    def __init__(self, model: Model, npu: Npu) -> None:
        self._model, self._npu, self._engine = model, npu, Engine(model)
        self.activity = Activity(model)
        self.latest: dict[str, np.ndarray] = {}
        self.spikes, self.mismatches, self.seconds = 0, 0, 0.0

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        spikes = self._compare(self._engine.encode, self._npu.encode, sensed)
        self.latest["sensor"] = sensed.dense(self._model.shape.inputs)
        self._count("encoder", self.latest["sensor"], None, self._engine.encoder.trace(sensed), spikes)
        return spikes

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        spikes = self._compare(self._engine.decode, self._npu.decode, inputs, gains)
        self._count("decoder", inputs, gains, self._engine.decoder.trace(inputs, gains), spikes)
        return spikes

    def _compare(self, native: Callable, other: Callable, *arrays: Any) -> np.ndarray:
        expected = native(*arrays)  # First, so that compiling the engine is not timed.
        began = time.perf_counter()
        spikes = other(*arrays)
        self.seconds += time.perf_counter() - began
        self.mismatches += np.count_nonzero(spikes != expected)
        return spikes

    def _count(
        self, side: str, inputs: np.ndarray, gains: np.ndarray | None, layers: dict, output: np.ndarray
    ) -> None:
        spiking = [layer.name for layer in self._model.networks[side].layers if layer.neurons.spiking]
        if layers:
            *_, last = layers
            layers[last] = output
            self.spikes += np.count_nonzero(output) * (last in spiking)
        self.activity.add(side, inputs, gains, layers)
        self.latest |= {f"{side}_{name}": layers[name] for name in spiking}
