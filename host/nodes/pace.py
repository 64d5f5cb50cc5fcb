"""How much work goes in one call to an NPU, how long it may take, and the progress of a slow one."""

import math
import threading
import time
from collections import Counter
from dataclasses import dataclass

from host.progress import log
from testbed.networks.loihi_fit import LoihiSettings
from testbed.networks.model import Model
from testbed.networks.wiring import fan_in

RUN_STEPS = 1 << 13
RUN_VALUES = 1 << 25  # A stock run holds its input densely.
PROGRESS_SECONDS = 15.0


@dataclass(frozen=True)
class Pace:
    """Allowances for a call, each about fifty times what one core needs. The defaults suit the engine.

    call_steps: the steps in a call, over all of its frames, beyond which a batch is split.
    """

    setup_seconds: float = 0.0
    step_seconds: float = 0.0
    synapse_seconds: float = 2e-9
    call_steps: float = math.inf


def pace_of(npu: str, model: Model, loihi: LoihiSettings) -> Pace:
    """The stock graph is built anew for each call, and its processes meet at a barrier in every step."""
    if npu in ("lava", "native"):
        return Pace()
    setup = loihi.wait_seconds if npu == "loihi" else 30.0
    layers = (*model.encoder.layers, *model.decoder.layers)
    widest = max(model.encoder.inputs, model.split, model.decoder.gain_count)
    # A sparse matrix is gone through in every step, however few spikes reach it.
    listed = sum(fan_in(own) * layer.size for layer in layers for own in layer.synapses if own.convolves)
    step = 0.01 * sum(len(layer.synapses) for layer in layers) + 1e-7 * listed
    return Pace(setup, step, 1e-7, min(RUN_STEPS, RUN_VALUES // widest))


class ProgressLog:
    """Says now and then how far an NPU has got, for one on which a single batch takes long."""

    def __init__(self, npu: str) -> None:
        self._npu, self._lock = npu, threading.Lock()
        self._frames: Counter[str] = Counter()
        self._began = self._told = time.monotonic()

    def ran(self, kind: str, frames: int) -> None:
        with self._lock:
            self._frames[kind] += frames
            if (now := time.monotonic()) - self._told >= PROGRESS_SECONDS:
                self._told = now
                log.info(
                    f"{self._npu} has encoded {self._frames['encode']:,} frames and decoded "
                    f"{self._frames['decode']:,} in {now - self._began:,.0f} s."
                )
