"""The planned batches: each is read from the run if it is there, and otherwise sent and stored."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import TypeVar

import numpy as np

from drivers.bursts import Discard
from host.bench import Bench, open_bench
from host.config import Config
from host.datasets import open_data
from host.planning import Inputs, channel_digest
from host.raw import Tap, write_raw
from host.records import BenchRecord, Plan, Resend, Resends
from host.runs import BATCHES, BENCH, CERTIFICATE, PLAN, RESENDS, SAMPLES, Run
from testbed.batches import Stream, Track, generator, map_batches
from testbed.calibration.blocks import block_numbers
from testbed.data.dataset import BLOCK, FINGERPRINT, TIMING, Dataset
from testbed.data.events import Events
from testbed.data.selection import unseen
from testbed.errors import InputError
from testbed.link.channel import link_channel
from testbed.networks.model import SHIPPED, load_model
from testbed.pipeline import Example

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

    def is_stored(self, round_number: int) -> bool:
        """Whether every batch of a round is in the run."""
        return all(map(self._run.has, self._names(round_number)))

    def round(
        self, number: int, send: Send | None, use: Callable[[Arrays], Result], description: str
    ) -> Iterable[Result]:
        """`use` of each batch of one pass over the planned samples. `send` makes a batch that is missing.

        A batch is stored before anything is made of it, and nothing is ever sent because of an outcome.
        """
        names, stored = self._names(number), self.is_stored(number)
        if not stored and self.bench is None and not self._run.has(CERTIFICATE):
            self._open()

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

    def _open(self) -> None:
        if self._inputs:
            self._data, self._indices = self._inputs.data, self._inputs.pool.indices[self._inputs.on_air]
        else:
            self._require_same_files()
            self._data, self._indices = self._find_samples()
        (self._run.path / BATCHES).mkdir(exist_ok=True)
        before = self._run.radio()
        if before is None and any((self._run.path / BATCHES).glob("*.npz")):
            raise InputError(f"{self._run.path / BENCH} is missing. Restore it from a copy of the run.")
        opening = self._inputs.supplies.bench if self._inputs else open_bench
        self.bench = self._stack.enter_context(opening(self._config, self.model, before, self._note))
        record = BenchRecord(npu=self.bench.npu, radio=self.bench.radio.describe())
        if before is None:
            self._run.write(BENCH, record)
            return
        for key in before | record.radio:
            if before.get(key) != record.radio.get(key):
                raise InputError(
                    f"The radio's {key} is {record.radio.get(key)!r}, but the run began with {before.get(key)!r}. "
                    "A certificate covers one bench: restore it, or start a new run."
                )

    def _note(self, discard: Discard) -> None:
        resend = Resend(time=datetime.now(timezone.utc).isoformat(timespec="seconds"), **asdict(discard))
        with self._lock:
            self._run.write(RESENDS, Resends(resends=[*self._run.resends(), resend]))

    def _require_same_files(self) -> None:
        config, digests = self._config, self._plan.digests
        # The run has its own copy of the model, so the original may be gone, but not silently different.
        own_file = config.model not in SHIPPED and Path(config.model).exists()
        if own_file and load_model(config.model).digest() != digests["model"]:
            raise InputError(
                f"The model {config.model} has changed since the plan. Restore it, or start a new run."
            )
        link_channel(config.channel, self.model.shape)
        if channel_digest(config.channel) != digests["channel"]:
            raise InputError(
                f"The channel {config.channel.name} has changed since the plan. Restore it, or start a new run."
            )

    def _find_samples(self) -> tuple[Dataset, np.ndarray]:
        """The planned samples in the data set as it is now, by content."""
        data = open_data(self._config.data, "Train", self.model.shape, self._config.clips, self._track)
        pool = unseen(data, self.model.trained_on, self._track)
        index_of = dict(zip(_contents(pool.hashes, data.labels[pool.indices]), pool.indices, strict=True))
        indices = np.array([index_of.get(own, -1) for own in _contents(self._samples["hashes"], self.labels)])
        if len(gone := np.flatnonzero(indices < 0)):
            raise InputError(
                f"The data set {self._config.model_dump()['data'] or 'of embedded digits'} has changed since the plan: "
                f"{len(gone):,} planned recordings are missing or different, among them number "
                f"{self._samples['numbers'][gone[0]]} of class {self.labels[gone[0]]}. "
                "Restore it, give its new place with --data, or start a new run."
            )
        return data, indices


def _contents(hashes: np.ndarray, labels: np.ndarray) -> Iterable[tuple[int, ...]]:
    return zip(hashes[:, FINGERPRINT].tolist(), hashes[:, TIMING].tolist(), labels.tolist(), strict=True)
