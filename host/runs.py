"""A run's folder: its files are written whole, and all but the resends once, by one command at a time."""

import hashlib
import io
import itertools
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import filelock
import numpy as np

from host.config import Config
from host.files import write_whole
from host.records import FORMAT, BenchRecord, Plan, Record, Request, Resend, Resends
from testbed.errors import InputError
from testbed.networks.model import Model, load_model

Stored = TypeVar("Stored", bound=Record)

REQUEST, PLAN, BENCH, CERTIFICATE = "request.json", "plan.json", "bench.json", "certificate.json"
MODEL, SAMPLES, TWIN, BATCHES = "model.npz", "samples.npz", "twin.npz", "batches"
RESENDS, RAW = "resends.json", "iq"
LOCK = ".lock"


def report_name(certificate: str) -> str:
    """The report that goes with a certificate's file."""
    return f"report{certificate.removeprefix('certificate').removesuffix('.json')}.html"


class Run:
    """The folder at `path`. Names of files are relative to it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def new(cls, out: Path | None) -> "Run":
        """An empty folder: `out`, or a new one under `runs`."""
        try:
            if out is not None:
                out.mkdir(parents=True, exist_ok=True)
                return cls(out)
            stamp = f"{datetime.now():%Y-%m-%d-%H%M%S}"
            for name in itertools.chain([stamp], (f"{stamp}-{n}" for n in itertools.count(2))):
                try:
                    Path("runs", name).mkdir(parents=True)
                except FileExistsError:
                    continue
                break
            return cls(Path("runs", name))
        except OSError as error:
            raise InputError(
                f"Cannot make {error.filename}: {error.strerror}. Choose another --out."
            ) from error

    @classmethod
    def existing(cls, path: Path) -> "Run":
        if not (path / REQUEST).is_file():
            raise InputError(
                f"{path} is not a run: it has no {REQUEST}. Give a folder from `testbed calibrate`."
            )
        return cls(path)

    def require_empty(self) -> None:
        if any(not entry.name.startswith(".") for entry in self.path.iterdir()):
            raise InputError(
                f"{self.path} is not empty, and a run is never overwritten. "
                "Choose another --out, or carry on with --resume."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The right to write. The lock dies with its holder."""
        lock = filelock.FileLock(self.path / LOCK, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(f"Another command is writing {self.path}. Wait for it, or stop it.") from error
        except OSError as error:
            raise InputError(f"Cannot write in {self.path}: {error.strerror}. Copy it elsewhere.") from error
        try:
            yield
        finally:
            lock.release()

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def write(self, name: str, record: Record) -> None:
        write_whole(self.path / name, record.model_dump_json(indent=2).encode() + b"\n")

    def read(self, name: str, kind: type[Stored]) -> Stored:
        return self._record(name, kind, self._json(name))

    def write_arrays(self, name: str, **arrays: Any) -> None:
        archive = io.BytesIO()  # NumPy does not clean up after a write that fails.
        np.savez(archive, **arrays)
        write_whole(self.path / name, archive.getvalue())

    def read_arrays(self, name: str) -> dict[str, np.ndarray]:
        """Every array of a file, each checked against its CRC."""
        with (
            self._reading(name),
            (self.path / name).open("rb") as file,
            np.lib.npyio.NpzFile(file) as archive,  # type: ignore[arg-type]
        ):
            return dict(archive)

    def digest(self, name: str) -> str:
        """A hash of a file. A JSON file's ignores its layout, which version control may change."""
        if name.endswith(".json"):
            return hashlib.sha256(json.dumps(self._json(name), sort_keys=True).encode()).hexdigest()
        with self._reading(name):
            return hashlib.sha256((self.path / name).read_bytes()).hexdigest()

    def config(self) -> Config:
        return self.read(REQUEST, Request).config

    def plan(self) -> Plan:
        """The plan, once the files that it rests on are seen to be as it left them."""
        plan = self.read(PLAN, Plan)
        for name, digest in (
            (REQUEST, plan.request),
            (SAMPLES, plan.digests[SAMPLES]),
            (MODEL, plan.digests[MODEL]),
        ):
            if self.digest(name) != digest:
                raise InputError(
                    f"{self.path / name} has changed since the plan. Restore it, or start a new run."
                )
        return plan

    def radio(self) -> dict[str, Any] | None:
        """The radio as it described itself before the first frame, if it has been opened."""
        return self.read(BENCH, BenchRecord).radio if self.has(BENCH) else None

    def resends(self) -> list[Resend]:
        return self.read(RESENDS, Resends).resends if self.has(RESENDS) else []

    def model(self) -> Model:
        """The run's own copy."""
        return load_model(self.path / MODEL)

    def _json(self, name: str) -> Any:
        with self._reading(name):
            return json.loads((self.path / name).read_bytes())

    def _record(self, name: str, kind: type[Stored], fields: Any) -> Stored:
        with self._reading(name):
            if "format" in fields and fields["format"] > FORMAT:
                raise InputError(
                    f"{self.path} is from a newer testbed: {name} has format {fields['format']}, and this one "
                    f"reads up to {FORMAT}. Upgrade the testbed to open it."
                )
            return kind.model_validate(fields)

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise InputError(
                f"{self.path / name} is missing, so the run is incomplete. Restore it from a copy of the run."
            ) from error
        except (OSError, EOFError, ValueError, TypeError, RuntimeError, zipfile.BadZipFile) as error:
            reason = str(error).partition("\n")[0]
            # Damage has nothing to do with outcomes, so until they have been seen a batch may be sent again.
            again = name.startswith(BATCHES) and not self.has(CERTIFICATE)
            fix = "Restore it from a copy" + (
                ", or delete it to have it sent again." if again else " of the run."
            )
            raise InputError(f"{self.path / name} is damaged ({reason}). {fix}") from error
