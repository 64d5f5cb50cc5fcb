"""What a run stores of its rounds on air: batches as they were heard, and the tables that they give."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from host.runs import format1
from host.runs.records import Plan
from host.runs.run import BATCHES, PLAN, TABLES, Run
from testbed.errors import InputError
from testbed.link.signals import Capture
from testbed.pipeline import Example, Transmission
from testbed.table import Table
from testbed.timeline import Timeline

Arrays = dict[str, np.ndarray]
MEASURED = (
    "scores",
    "energy",
    "latency",
    "heard",
    "lost",
    "wake_ups",
    "disagreement",
)  # The last, of an ensemble.


@dataclass(frozen=True)
class Round:
    """One pass over the planned frames, with a table and perhaps a timeline for each setting.

    lost: bool [frame on air]. spans: [batch, start/end], in Unix time.
    """

    tables: list[Table]
    timelines: list[Timeline]
    example: Example | None
    lost: np.ndarray
    spans: np.ndarray


class Rounds:
    """The files of a run's rounds. Each is tied by a key to its place in the plan."""

    def __init__(self, run: Run, plan: Plan) -> None:
        self._run, self._plan, self.rows = run, plan, run.schedule()
        self._digest = run.digest(PLAN)
        self.batches = -(-len(self.rows) // plan.batch_size)

    def batch_name(self, number: int, batch: int) -> str:
        return f"{BATCHES}/{number:03d}-{batch:05d}.npz"

    def is_sent(self, number: int) -> bool:
        return all(self._run.has(self.batch_name(number, batch)) for batch in range(self.batches))

    def write_batch(self, number: int, batch: int, arrays: Arrays) -> None:
        self._run.write_arrays(
            self.batch_name(number, batch), key=f"{self._digest}/{number}/{batch}", **arrays
        )

    def read_batch(self, number: int, batch: int) -> Arrays:
        """An exploration's batches are those of the run that it explores."""
        digest = self._plan.explores.plan if self._plan.explores else self._digest
        return format1.batch(self._read(self.batch_name(number, batch), f"{digest}/{number}/{batch}"))

    def has(self, number: int) -> bool:
        return self._run.has(self._name(number))

    def write(self, number: int, done: Round) -> None:
        (self._run.path / TABLES).mkdir(exist_ok=True)
        arrays: Arrays = {}
        for n, table in enumerate(done.tables):
            arrays |= _prefixed(f"{n}.", measured(table.columns))
        for n, timeline in enumerate(done.timelines):
            arrays |= _prefixed(f"{n}.timeline_", timeline._asdict())
        facts = {"key": f"{self._digest}/{number}", "lost": done.lost, "spans": done.spans}
        self._run.write_arrays(self._name(number), **arrays, **facts, **example_arrays(done.example))

    def read(self, number: int) -> Round:
        arrays = self._read(self._name(number), f"{self._digest}/{number}")
        settings = range(sum(name.endswith(".scores") for name in arrays))
        tables = [self.table(measured(arrays, f"{n}.")) for n in settings]
        example = stored_example(arrays)
        timelines = [
            Timeline(*(arrays[f"{n}.timeline_{f}"] for f in Timeline._fields)) for n in settings if example
        ]
        return Round(tables, timelines, example, arrays["lost"], arrays["spans"])

    def table(self, arrays: Arrays, rows: np.ndarray | slice = slice(None)) -> Table:
        return Table(self.rows.rows(rows).columns | measured(arrays))

    def _name(self, number: int) -> str:
        return f"{TABLES}/{number:03d}.npz"

    def _read(self, name: str, key: str) -> Arrays:
        arrays = self._run.read_arrays(name)
        if str(arrays.get("key")) != key:
            raise InputError(
                f"{self._run.path / name} was not sent as this batch of this plan: it has been replaced, "
                f"or {PLAN} has changed. Restore them from a copy of the run."
            )
        return arrays


def measured(arrays: Arrays, prefix: str = "") -> Arrays:
    """The measured columns among `arrays`."""
    return {name: arrays[prefix + name] for name in MEASURED if prefix + name in arrays}


def capture_arrays(sent: Transmission) -> Arrays:
    capture = {"chips": sent.capture.chips, "lost": sent.capture.lost}
    return capture | {"starts": sent.starts, "frames": sent.frames, "onsets": sent.onsets}


def stored_capture(arrays: Arrays) -> Transmission:
    return Transmission(
        Capture(arrays["chips"], arrays["lost"]), arrays["starts"], arrays["frames"], arrays["onsets"]
    )


def example_arrays(example: Example | None) -> Arrays:
    return _prefixed("example_", example._asdict()) if example else {}


def stored_example(arrays: Arrays) -> Example | None:
    names = [f"example_{field}" for field in Example._fields]
    return Example(*(arrays[name] for name in names)) if arrays.keys() >= set(names) else None


def airtime(spans: Iterable[np.ndarray]) -> float:
    """The seconds that `spans` cover, overlaps counted once."""
    total = reached = 0.0
    for began, ended in sorted(map(tuple, spans)):
        total, reached = total + max(ended - max(began, reached), 0), max(ended, reached)
    return total


def _prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}
