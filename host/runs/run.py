"""A run's files. All but the resends and the places are written once."""

import shlex
from pathlib import Path
from typing import Any

from host.config import GIVEN_DATA, Config
from host.runs.folder import RecordFolder, holds_files
from host.runs.records import BenchRecord, Places, Plan, Request, Resend, Resends
from testbed.errors import InputError
from testbed.networks.model import Model, load_model

REQUEST, PLAN, BENCH, CERTIFICATE = "request.json", "plan.json", "bench.json", "certificate.json"
MODEL, SAMPLES, TWIN, BATCHES = "model.npz", "samples.npz", "twin.npz", "batches"
RESENDS, PLACES, RAW = "resends.json", "places.json", "iq"


def report_name(certificate: str) -> str:
    """The report that goes with a certificate's file."""
    return f"report{certificate.removeprefix('certificate').removesuffix('.json')}.html"


class Run(RecordFolder):
    """The folder of one calibration."""

    @classmethod
    def existing(cls, path: Path) -> "Run":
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

    def config(self) -> Config:
        """The request, with its data and equipment where they were last found."""
        config = self.read(REQUEST, Request).config
        return config.model_copy(update=dict(self.read(PLACES, Places))) if self.has(PLACES) else config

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
        plan = self.read(PLAN, Plan)
        digests = {REQUEST: plan.request, SAMPLES: plan.digests[SAMPLES], MODEL: plan.digests[MODEL]}
        for name, digest in digests.items():
            if self.digest(name) != digest:
                raise InputError(
                    f"{self.path / name} has changed since the plan. Restore it, or start a new run."
                )
        return plan

    def bench(self) -> BenchRecord:
        """The bench as it described itself before the first frame."""
        return self.read(BENCH, BenchRecord)

    def radio(self) -> dict[str, Any] | None:
        """That of its radio, if it has been opened."""
        return self.bench().radio if self.has(BENCH) else None

    def resends(self) -> list[Resend]:
        return self.read(RESENDS, Resends).resends if self.has(RESENDS) else []

    def model(self) -> Model:
        """The run's own copy."""
        return load_model(self.path / MODEL)

    def _remedy(self, name: str) -> str:
        # Damage has nothing to do with outcomes, so until they have been seen a batch may be sent again.
        if name.startswith(BATCHES) and not self.has(CERTIFICATE):
            return "Restore it from a copy, or delete it to have it sent again."
        return super()._remedy(name)
