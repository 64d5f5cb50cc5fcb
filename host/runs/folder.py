"""A folder of records and arrays. Its files are written whole, by one command at a time."""

import hashlib
import itertools
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from host.files import take_lock, whole_file, write_whole
from host.runs.records import FORMAT, Record
from testbed.archives import DAMAGE, open_archive
from testbed.errors import InputError

Stored = TypeVar("Stored", bound=Record)

LOCK = ".lock"
MAX_ARRAY_BYTES = 1 << 32


def make_folder(out: str | Path | None) -> Path:
    """`out`, which may exist, or else a new folder under `runs`."""
    stamp = f"{datetime.now():%Y-%m-%d-%H%M%S}"
    names = itertools.chain([stamp], (f"{stamp}-{number}" for number in itertools.count(2)))
    try:
        if out is not None:
            Path(out).mkdir(parents=True, exist_ok=True)
            return Path(out)
        while True:
            with suppress(FileExistsError):
                (path := Path("runs", next(names))).mkdir(parents=True)
                return path
    except OSError as error:
        raise InputError(f"Cannot make {error.filename}: {error.strerror}. Choose another --out.") from error


def holds_files(path: str | Path) -> bool:
    """Whether `path` is a folder with more in it than hidden files."""
    return any(Path(path).glob("[!.]*"))


class RecordFolder:
    """The folder at `path`. Names of files are relative to it."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The right to write. The lock dies with its holder."""
        lock = take_lock(
            self.path / LOCK,
            if_held=f"Another command is writing {self.path}. Wait for it, or stop it.",
            unwritable=f"Cannot write in {self.path}",
            advice="Copy it elsewhere.",
        )
        try:
            yield
        finally:
            lock.release()

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def write(self, name: str, record: Record) -> None:
        write_whole(self.path / name, record.model_dump_json(indent=2).encode() + b"\n")

    def read(self, name: str, kind: type[Stored], from_format_1: Callable[[Any], Any] = dict) -> Stored:
        with self._reading(name) as path:
            fields = json.loads(path.read_bytes())
            if "format" in fields and fields["format"] > FORMAT:
                raise InputError(
                    f"{self.path} is from a newer testbed: {name} has format {fields['format']}, and this one "
                    f"reads up to {FORMAT}. Upgrade the testbed to open it."
                )
            return kind.model_validate(
                from_format_1(fields) if "format" in fields and fields["format"] == 1 else fields
            )

    def write_arrays(self, name: str, **arrays: Any) -> None:
        # np.savez does not clean up after a write that fails.
        with whole_file(self.path / name) as file, zipfile.ZipFile(file, "w") as archive:
            for key, array in arrays.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array))

    def read_arrays(self, name: str) -> dict[str, np.ndarray]:
        """Every array of a file, each checked against its CRC."""
        with self._reading(name) as path, path.open("rb") as file:
            return dict(open_archive(file, MAX_ARRAY_BYTES))

    def digest(self, name: str) -> str:
        """A hash of a file. A JSON file's ignores its layout, which version control may change."""
        with self._reading(name) as path:
            content = path.read_bytes()
            if name.endswith(".json"):
                content = json.dumps(json.loads(content), sort_keys=True).encode()
        return hashlib.sha256(content).hexdigest()

    def _remedy(self, name: str) -> str:
        """What to do about a damaged file."""
        return "Restore it from a copy of the run."

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        path = self.path / name
        try:
            yield path
        except FileNotFoundError as error:
            raise InputError(
                f"{path} is missing, so the run is incomplete. Restore it from a copy of the run."
            ) from error
        except DAMAGE as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{path} is damaged ({reason}). {self._remedy(name)}") from error
