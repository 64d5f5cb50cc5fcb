"""The receiver's samples, kept beside each batch when a run asks for them."""

from pathlib import PurePosixPath
from typing import Any

import numpy as np

from host.runs.run import RAW, Run
from testbed.link.signals import Capture, Pulses, RawBurst
from testbed.protocols import Radio


class Tap:
    """A radio for one batch, which holds on to the bursts that `radio` kept."""

    def __init__(self, radio: Radio) -> None:
        self._radio = radio
        self.bursts: list[RawBurst] = []

    def exchange(self, pulses: Pulses, rng: np.random.Generator) -> Capture:
        capture = self._radio.exchange(pulses, rng)
        self.bursts += capture.raw
        return capture

    def describe(self) -> dict[str, Any]:
        return self._radio.describe()


def write_raw(run: Run, batch: str, bursts: list[RawBurst]) -> None:
    """Store the bursts of the batch whose file is named `batch`."""
    (run.path / RAW).mkdir(exist_ok=True)
    arrays = {f"{name}{n}": array for n, burst in enumerate(bursts) for name, array in vars(burst).items()}
    run.write_arrays(_name(batch), **arrays)


def read_raw(run: Run, batch: str) -> list[RawBurst]:
    arrays = run.read_arrays(_name(batch))
    return [RawBurst(arrays[f"codes{n}"], arrays[f"spans{n}"]) for n in range(len(arrays) // 2)]


def _name(batch: str) -> str:
    return f"{RAW}/{PurePosixPath(batch).name}"
