"""The planned batches: each is read from the run if it is there, and otherwise sent and stored."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeVar

import numpy as np

from drivers.sides import Resend
from host.bench.npus import placed_npu
from host.bench.opening import Bench, open_bench
from host.calibration.inputs import Inputs
from host.calibration.resuming import find_samples, require_same_bench, require_same_files
from host.config import Config
from host.runs.iq import Tap, write_raw
from host.runs.records import BenchRecord, Plan, Resends
from host.runs.run import BATCHES, BENCH, CERTIFICATE, PLAN, RESENDS, SAMPLES, Run
from testbed.batches import Stream, Track, generator, map_batches
from testbed.calibration.blocks import block_numbers
from testbed.data.dataset import BLOCK
from testbed.data.events import Events
from testbed.errors import InputError
from testbed.networks.engine import Engine
from testbed.pipeline import Example, Pipeline

Result = TypeVar("Result")
Arrays = dict[str, np.ndarray]
Send = Callable[[Bench, Events, np.random.Generator], tuple[Arrays, Example | None]]

EXAMPLE = "example_"  # Begins the names of the arrays that a round's first batch holds for the report.


class Sender:
    """Opens the bench, into `stack`, only if a batch is missing. A run that has its certificate sends nothing.

    labels, blocks: [sample], as `Outcomes.measure` takes them. `independent` counts the blocks.
    frames, lost: frames in the batches met so far, and those of them that the radio lost.
    seconds: how long those batches took on air, whenever that was.
    """

    def __init__(
        self, run: Run, config: Config, plan: Plan, inputs: Inputs | None, stack: ExitStack, track: Track
    ) -> None:
        self._run, self._config, self._plan, self._inputs = run, config, plan, inputs
        self._stack, self._track, self._lock = stack, track, threading.Lock()
        self._samples, self._plan_digest = run.read_arrays(SAMPLES), run.digest(PLAN)
        self.model, self.labels = run.model(), self._samples["labels"]
        self.blocks = block_numbers(self._samples["hashes"][:, BLOCK])
        self.independent = plan.blocks
        self.bench: Bench | None = None
        self.frames = self.lost = 0
        self._spans: list[tuple[float, float]] = []

    def replaying_pipeline(self) -> Pipeline:
        """What decodes the first round: the bench's pipeline, or with nothing to send, one with the same spikes."""
        config = self._config
        self._prepare(self._names(0))
        if self.bench:
            return self.bench.pipeline
        if self._run.bench().npu != "loihi":
            return Pipeline(self.model, config.link, Engine(self.model))
        chip, _ = self._stack.enter_context(placed_npu("loihi", self.model, config.loihi, config.nodes))
        return Pipeline(self.model, config.link, chip)

    def round(
        self, number: int, send: Send | None, use: Callable[[Arrays], Result], description: str
    ) -> Iterable[Result]:
        """`use` of each batch of one pass over the planned samples. `send` makes a batch that is missing.

        A batch is stored before anything is made of it, and nothing is ever sent because of an outcome.
        """
        names = self._names(number)
        stored = self._prepare(names)

        def work(batch: int, positions: np.ndarray) -> Result:
            name, key = names[batch], f"{self._plan_digest}/{number}/{batch}"
            if send is None or self.bench is None or self._run.has(name):
                arrays = self._run.read_arrays(name)
                if str(arrays.get("key")) != key:
                    raise InputError(
                        f"{self._run.path / name} was not sent as this batch of this plan: it has been replaced, "
                        f"or {PLAN} has changed. Restore them from a copy of the run."
                    )
            else:
                began, rng = time.time(), generator(self._config.seed, Stream.ON_AIR, number, batch)
                tap = Tap(self.bench.radio)
                events = self._data.read(self._indices[positions])
                arrays, example = send(replace(self.bench, radio=tap), events, rng)
                if example and batch == 0:
                    arrays |= {EXAMPLE + field: value for field, value in example._asdict().items()}
                arrays |= {"key": np.array(key), "span": np.array([began, time.time()])}
                if tap.bursts:
                    write_raw(self._run, name, tap.bursts)
                self._run.write_arrays(name, **arrays)
            with self._lock:
                self.frames += len(arrays["lost"])
                self.lost += int(arrays["lost"].sum())
                self._spans.append(tuple(arrays["span"]))
            return use(arrays)

        title = f"{'Stored' if stored else 'On air'}{description}"
        return map_batches(work, np.arange(self._plan.samples), self._plan.batch_size, self._track, title)

    def example(self, number: int) -> Example | None:
        """The frame that a stored round kept for drawing, if it kept one."""
        arrays = self._run.read_arrays(self._names(number)[0])
        names = [EXAMPLE + field for field in Example._fields]
        return Example(*(arrays[name] for name in names)) if arrays.keys() >= set(names) else None

    @property
    def seconds(self) -> float:
        total = reached = 0.0
        for began, ended in sorted(self._spans):
            total, reached = total + max(ended - max(began, reached), 0), max(ended, reached)
        return total

    def _names(self, number: int) -> list[str]:
        batches = range(0, self._plan.samples, self._plan.batch_size)
        return [f"{BATCHES}/{number:03d}-{batch:05d}.npz" for batch in range(len(batches))]

    def _prepare(self, names: list[str]) -> bool:
        """Whether all of these batches are stored. If not, and they may be sent, the bench is opened."""
        stored = all(map(self._run.has, names))
        if not stored and self.bench is None and not self._run.has(CERTIFICATE):
            self._open()
        return stored

    def _open(self) -> None:
        if self._inputs:
            self._data, self._indices = self._inputs.data, self._inputs.pool.indices[self._inputs.on_air]
        else:
            require_same_files(self._config, self._plan, self.model)
            self._data, self._indices = find_samples(self._config, self.model, self._samples, self._track)
        (self._run.path / BATCHES).mkdir(exist_ok=True)
        before = self._run.radio()
        if before is None and any((self._run.path / BATCHES).glob("*.npz")):
            raise InputError(f"{self._run.path / BENCH} is missing. Restore it from a copy of the run.")
        opening = self._inputs.supplies.bench if self._inputs else open_bench
        self.bench = self._stack.enter_context(opening(self._config, self.model, before, self._note))
        record = BenchRecord(npu=self.bench.npu, radio=self.bench.radio.describe())
        if before is None:
            self._run.write(BENCH, record)
        else:
            require_same_bench(self._run.bench(), record)
        self._run.remember_places(self._config)

    def _note(self, resend: Resend) -> None:
        with self._lock:
            self._run.write(RESENDS, Resends(resends=[*self._run.resends(), resend]))
