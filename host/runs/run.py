"""A run's files. All but the resends and the places are written once."""

import functools
import json
import os
import shlex
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from host.config import GIVEN_DATA, Config
from host.runs import format1
from host.runs.folder import RecordFolder, holds_files
from host.runs.records import BenchRecord, Certificate, Places, Plan, Request, Resend, Resends
from testbed.candidates import Shortlist
from testbed.errors import InputError
from testbed.networks.model import Model, load_model
from testbed.table import Table
from testbed.thresholds import Grid
from testbed.twin import Estimates

REQUEST, PLAN, BENCH, CERTIFICATE = "request.json", "plan.json", "bench.json", "certificate.json"
MODEL, SAMPLES, TWIN, BATCHES = "model.npz", "samples.npz", "twin.npz", "batches"
SCHEDULE, FITTED, TABLES = "schedule.npz", "fitted.npz", "tables"
RESENDS, PLACES, RAW = "resends.json", "places.json", "iq"
TWIN_TABLES = "loss", "energy", "set_size", "wasted"

# A run's folder, one of its certificate files, or the result of `calibrate`.
RunLike = str | os.PathLike[str]
_GRID = TypeAdapter(Grid)


def is_certificate(path: RunLike) -> bool:
    return Path(path).match("certificate*.json") and not Path(path).is_dir()


def report_name(certificate: str) -> str:
    """The report that goes with a certificate's file."""
    return f"report{certificate.removeprefix('certificate').removesuffix('.json')}.html"


class Run(RecordFolder):
    """The folder of one calibration."""

    @classmethod
    def existing(cls, run: RunLike) -> "Run":
        """From its folder, or one of its certificate files."""
        path = Path(run).parent if is_certificate(run) else Path(run)
        if not (path / REQUEST).is_file():
            raise InputError(
                f"{path} is not a run: it has no {REQUEST}. Give a folder from `testbed calibrate`."
            )
        return cls(path)

    @property
    def resume_command(self) -> str:
        return f"testbed calibrate --resume {shlex.quote(str(self.path))}"

    def require_empty(self) -> None:
        if holds_files(self.path):
            raise InputError(
                f"{self.path} is not empty, and a run is never overwritten. "
                "Choose another --out, or carry on with --resume."
            )

    def request(self) -> Request:
        return self.read(REQUEST, Request, format1.request)

    def config(self) -> Config:
        """The request, with its data and equipment where they were last found."""
        config = self.request().config
        return self.read(PLACES, Places).given_to(config) if self.has(PLACES) else config

    def remember_places(self, config: Config) -> None:
        """Store where `config` has the data and equipment, if they have moved."""
        places, before = Places.of(config), Places.of(self.config())
        # A program's samples have no place, and the earlier one may still serve.
        if places.data == GIVEN_DATA:
            places = places.model_copy(update={"data": before.data})
        if places != before:
            self.write(PLACES, places)

    def plan(self) -> Plan:
        """The plan, once the files that it rests on are seen to be as it left them."""
        plan = self.read(PLAN, Plan, format1.plan)
        digests = {REQUEST: plan.request} | {
            name: own for name, own in plan.digests.items() if name.endswith(".npz")
        }
        for name, digest in digests.items():
            if self.digest(name) != digest:
                raise InputError(
                    f"{self.path / name} has changed since the plan. Restore it, or start a new run."
                )
        return plan

    def certificate(self, name: str = CERTIFICATE) -> Certificate:
        return self.read(name, Certificate, lambda fields: format1.certificate(fields, self.model()))

    def schedule(self) -> Table:
        """The planned frames."""
        return (
            Table(self.read_arrays(SCHEDULE))
            if self.has(SCHEDULE)
            else format1.schedule(self.read_arrays(SAMPLES))
        )

    def subjects(self) -> np.ndarray:
        """str [sample]: who each sample on air is of, or "". Format 1 kept none."""
        return self.read_arrays(SAMPLES).get("subjects", np.zeros(0, str))

    def fitted(self) -> dict[str, np.ndarray]:
        """What the link's parts learned from the twin's samples."""
        return self.read_arrays(FITTED) if self.has(FITTED) else {}

    def write_twin(self, estimates: Estimates, shortlist: Shortlist | None) -> None:
        tables = {name: getattr(estimates, name).astype(np.float32) for name in TWIN_TABLES}
        if shortlist:
            tables |= {"expected": shortlist.expected.astype(np.float32), "samples": shortlist.samples}
        self.write_arrays(TWIN, grid=json.dumps(_GRID.dump_python(estimates.grid)), **tables)

    def twin(self) -> Estimates:
        arrays = self.read_arrays(TWIN)
        with self._reading(TWIN):
            grid, arrays = (
                (_GRID.validate_python(json.loads(str(arrays["grid"]))), arrays)
                if "grid" in arrays
                else format1.twin(arrays)
            )
            return Estimates(grid, *(arrays[name] for name in TWIN_TABLES))

    def bench(self) -> BenchRecord:
        """The bench as it described itself before the first frame."""
        return self.read(BENCH, BenchRecord)

    def radio(self) -> dict[str, Any] | None:
        """The radio's description of itself, or None before the first frame."""
        return self.bench().radio if self.has(BENCH) else None

    def resends(self) -> list[Resend]:
        return self.read(RESENDS, Resends).resends if self.has(RESENDS) else []

    def model(self) -> Model:
        """The run's own copy."""
        return self._model

    @functools.cached_property
    def _model(self) -> Model:
        return load_model(self.path / MODEL)

    def _remedy(self, name: str) -> str:
        # Damage has nothing to do with outcomes, so until they have been seen a batch may be sent again.
        if name.startswith(BATCHES) and not self.has(CERTIFICATE):
            return "Restore it from a copy, or delete it to have it sent again."
        if name.startswith(TABLES):
            return "Delete it, and it is made again from the batches."
        return super()._remedy(name)
