"""Files that are either whole or absent, whenever the process dies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import filelock

from testbed.errors import BenchError, InputError


@contextmanager
def whole_file(path: Path, overwrite: bool = True) -> Iterator[BinaryIO]:
    """A file to write, which takes its name only once all of it is on the disk.

    Without `overwrite`, a file that has taken the name by then stays as it is.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            path.touch(exist_ok=False)  # Of two commands, only one gets past this.
        partial.replace(path)
    except FileExistsError as error:
        raise InputError(
            f"{path} appeared while this command ran, and is never overwritten. Move it, and run this again."
        ) from error
    except OSError as error:
        raise BenchError(
            f"Cannot write {path}: {error.strerror}. What was stored before is intact."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes, overwrite: bool = True) -> None:
    with whole_file(path, overwrite) as file:
        file.write(content)


def expand_home(path: str | Path) -> Path:
    """Unlike `Path.expanduser`, it leaves a name such as `~draft.npy` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def ensure_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error


def require_new(path: Path) -> None:
    """Refuse to overwrite `path`, and make its folder, before any work is spent on its content."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and is never overwritten. Choose another name.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def take_lock(file: Path, if_held: str, unwritable: str, advice: str) -> filelock.BaseFileLock:
    """Without waiting. The lock dies with its holder. The texts make the message of a refusal."""
    lock = filelock.FileLock(file, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(if_held) from error
    except OSError as error:
        raise InputError(f"{unwritable}: {error.strerror}. {advice}") from error
    return lock


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """The sole right to make the new file `path`, for work that takes long. The claim dies with its holder."""
    require_new(path)
    lock = take_lock(
        path.with_name(f".{path.name}.lock"),
        if_held=f"Another command is making {path}. Wait for it, or choose another name.",
        unwritable=f"Cannot write {path}",
        advice="Choose another place.",
    )
    try:
        require_new(path)  # The last holder may have just finished.
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
