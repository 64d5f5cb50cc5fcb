"""The device lock, which keeps this computer's other runs off a radio, whoever starts them."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from testbed.errors import BenchError

FOLDER = Path("/tmp")  # Not TMPDIR, which differs between users, shells and batch jobs.
WAIT_SECONDS, POLL_SECONDS = 1.0, 0.05  # The keeper of a run that was just killed needs a moment.


@contextmanager
def device_lock(identity: str, name: str) -> Iterator[int]:
    """The lock's file descriptor. The lock lasts until every process that has it has closed it or died."""
    path = FOLDER / f"neurocomm-testbed-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.lock"
    try:
        # Linux lets only its owner open a file in /tmp with O_CREAT, and `flock` needs no right to write.
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            path.chmod(0o644)
        file = os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW))
    except OSError as error:
        raise BenchError(
            f"Cannot lock {name}: {error.strerror}. If no other user is running it, remove {path}."
        ) from error
    with file:
        deadline = time.monotonic() + WAIT_SECONDS
        while not _try_lock(file.fileno()):
            if time.monotonic() > deadline:
                raise BenchError(
                    f"{name} is busy: another run holds it. Wait for that run or stop it, "
                    "and check that --uri and --rx-uri do not name one unit in two ways."
                )
            time.sleep(POLL_SECONDS)
        try:
            yield file.fileno()
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A process that was forked meanwhile has the descriptor too.


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
