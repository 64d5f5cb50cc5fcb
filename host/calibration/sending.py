"""Gives a procedure the tables that it asks for: stored ones, or those of batches, which are sent if missing."""

import functools
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from drivers.sides import Resend
from host.background import ON_AIR, open_scene, require_same_background, share
from host.bench.npus import TORCH
from host.bench.opening import Bench, configured_npu, make_link, open_bench
from host.calibration.inputs import Inputs
from host.calibration.resuming import find_samples, require_same_bench, require_same_files
from host.config import Config
from host.runs import format1
from host.runs.iq import write_raw
from host.runs.records import BenchRecord, Plan, Resends
from host.runs.rounds import (
    Arrays,
    Round,
    Rounds,
    capture_arrays,
    example_arrays,
    measured,
    stored_capture,
    stored_example,
)
from host.runs.run import BATCHES, BENCH, CERTIFICATE, RESENDS, SAMPLES, Run
from testbed.batches import Stream, Track, generator, map_batches
from testbed.data.dataset import Dataset
from testbed.errors import InputError
from testbed.links import Link
from testbed.networks.native import native_npu
from testbed.pipeline import Pipeline
from testbed.table import Table
from testbed.thresholds import Thresholds
from testbed.timeline import follow

NATIVE_SPIKES = "native", "lava", "lava-stock", TORCH


class Sender:
    """Opens the bench, into `stack`, only if a batch is missing. A run that has its certificate sends nothing."""

    def __init__(
        self, run: Run, config: Config, plan: Plan, inputs: Inputs | None, stack: ExitStack, track: Track
    ) -> None:
        self._run, self._config, self._plan, self._inputs = run, config, plan, inputs
        self._stack, self._track, self._lock = stack, track, threading.Lock()
        self.rounds = Rounds(run, plan)
        self._bench: Bench | None = None

    def round(self, number: int, settings: Sequence[Thresholds]) -> Round:
        """A batch is stored before anything is made of it, and nothing is ever sent because of an outcome."""
        if self.rounds.has(number):
            return self.rounds.read(number)
        stored = self.rounds.is_sent(number)
        if not (stored or self._bench or self._plan.explores or self._run.has(CERTIFICATE)):
            self._open()
        pipeline = self._bench.pipeline if self._bench else self._offline_pipeline

        # With many classes, there is no room to hold the scores twice.
        scores = np.empty((len(settings), len(self.rounds.rows), self._link.model.shape.classes))

        def work(batch: int, rows: np.ndarray) -> tuple[list[Table], Arrays]:
            if self._bench and not self._run.has(self.rounds.batch_name(number, batch)):
                arrays = self._send(self._bench, number, batch, self.rounds.rows.rows(rows), settings)
            else:
                arrays = self.rounds.read_batch(number, batch)
            if "scores" in arrays:
                tables = [self.rounds.table(arrays, rows)]
            else:
                tables = pipeline.replay(stored_capture(arrays), self.rounds.rows.rows(rows), settings)
            for own, table in zip(scores, tables, strict=True):
                own[rows] = table.columns.pop("scores")
            return tables, {name: array for name, array in arrays.items() if name not in ("chips", "scores")}

        title = ("Stored" if stored else "On air") + f", candidate {number + 1}" * (
            self._config.method == "paper"
        )
        rows = np.arange(len(self.rounds.rows))
        tables, batches = zip(
            *map_batches(work, rows, self._plan.batch_size, self._track, title), strict=True
        )
        example = stored_example(format1.example(batches[0], self._link.model, self._config.link.noise_rate))
        return Round(
            [
                Table(Table.join(parts).columns | {"scores": own})
                for own, *parts in zip(scores, *tables, strict=True)
            ],
            [follow(pipeline, example, setting) for setting in settings if example],
            example,
            np.concatenate([batch["lost"] for batch in batches]),
            np.array([batch["span"] for batch in batches]),
        )

    @functools.cached_property
    def _link(self) -> Link:
        return make_link(self._config, self._run.model(), self._run.fitted())

    @functools.cached_property
    def _offline_pipeline(self) -> Pipeline:
        """For stored captures: one with the spikes of the NPU that the run began on."""
        if (npu := self._run.bench().npu) in NATIVE_SPIKES:
            return Pipeline(self._link, native_npu(self._link.model))
        opening = configured_npu(self._config.model_copy(update={"npu": npu}), self._link.model)
        return Pipeline(self._link, self._stack.enter_context(opening)[0])

    @functools.cached_property
    def _samples(self) -> tuple[Dataset, np.ndarray]:
        if self._inputs:
            return self._inputs.data, self._inputs.pool.indices[self._inputs.on_air]
        require_same_files(self._config, self._plan, self._link)
        return find_samples(self._config, self._link.model, self._run.read_arrays(SAMPLES), self._track)

    def _send(
        self, bench: Bench, number: int, batch: int, rows: Table, settings: Sequence[Thresholds]
    ) -> Arrays:
        """`replay` keeps the capture. `paper` sends far more frames, and keeps only their table."""
        # The runs of `like` chose the shortlist and may have this seed, but they had other samples.
        apart = [int(self._plan.digests[SAMPLES], 16)] if self._config.like else []
        began, rng = time.time(), generator(self._config.seed, Stream.ON_AIR, number, batch, *apart)
        sensor = self._link.grid_of(settings).sensor
        sent = bench.pipeline.transmit(
            *self._samples, rows, sensor, bench.path, rng, self._link.longest(settings)
        )
        if self._config.method == "paper":
            (table,) = bench.pipeline.replay(sent, rows, settings)
            arrays = measured(table.columns)
        else:
            arrays = capture_arrays(sent)
        arrays |= example_arrays(None if batch else sent.example) | {"span": np.array([began, time.time()])}
        if sent.capture.raw:
            write_raw(self._run, self.rounds.batch_name(number, batch), sent.capture.raw)
        self.rounds.write_batch(number, batch, arrays)
        return arrays

    def _open(self) -> None:
        self._samples  # noqa: B018 - so that changed data is refused before a radio is opened
        (self._run.path / BATCHES).mkdir(exist_ok=True)
        before = self._run.radio()
        if before is None and any((self._run.path / BATCHES).glob("*.npz")):
            raise InputError(f"{self._run.path / BENCH} is missing. Restore it from a copy of the run.")
        scene = self._inputs.scene if self._inputs else open_scene(self._config, self._link)
        require_same_background(scene, self._plan)
        self._bench = self._stack.enter_context(
            open_bench(self._config, self._link, before, self._note, share(scene, ON_AIR))
        )
        record = BenchRecord(npu=self._bench.npu, radio=self._bench.path.radio.describe())
        if before is None:
            self._run.write(BENCH, record)
        else:
            require_same_bench(self._run.bench(), record)
        self._run.remember_places(self._config)

    def _note(self, resend: Resend) -> None:
        with self._lock:
            self._run.write(RESENDS, Resends(resends=[*self._run.resends(), resend]))
