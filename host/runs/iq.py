"""The receiver's samples, kept beside each batch when a run asks for them."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from host.runs.run import RAW, Run
from testbed.link.signals import RawBurst


def write_raw(run: Run, batch: str, bursts: Sequence[RawBurst]) -> None:
    """Store the bursts of the batch whose file is named `batch`."""
    (run.path / RAW).mkdir(exist_ok=True)
    arrays = {f"{name}{n}": array for n, burst in enumerate(bursts) for name, array in vars(burst).items()}
    run.write_arrays(_name(batch), **arrays)


def read_raw(run: Run, batch: str) -> list[RawBurst]:
    arrays = run.read_arrays(_name(batch))
    return [RawBurst(arrays[f"codes{n}"], arrays[f"spans{n}"]) for n in range(len(arrays) // 2)]


def _name(batch: str) -> str:
    return f"{RAW}/{PurePosixPath(batch).name}"
