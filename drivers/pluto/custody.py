"""Sole use of a radio, and a chance to silence it however the program is told to stop."""

import hashlib
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from testbed.errors import BenchError

_ENDINGS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@contextmanager
def sole_use(identity: str, name: str) -> Iterator[None]:
    """Keeps this machine's other runs off one radio. The lock dies with its holder."""
    digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
    path = Path(tempfile.gettempdir(), f"neurocomm-testbed-{digest}.lock")
    lock = filelock.FileLock(path, timeout=0, mode=0o666, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise BenchError(
            f"{name} is busy: another run holds it. Wait for that run or stop it, "
            "and check that --uri and --rx-uri do not name one unit in two ways."
        ) from error
    except OSError as error:
        raise BenchError(
            f"Cannot lock {name}: {error.strerror}. If no other user is running it, remove {path}."
        ) from error
    try:
        yield
    finally:
        lock.release()


def unwinding_on_signals() -> ExitStack:
    """Signals that would end the process on the spot run its `finally` blocks first."""
    fatal = [number for number in _ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
    return _handling(fatal, lambda number, frame: sys.exit(128 + number))


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal, such as a second Ctrl-C, waits for the block's end."""
    waiting: list[int] = []
    with _handling(_ENDINGS, lambda number, frame: waiting.append(number)):
        yield
    if waiting:
        signal.raise_signal(waiting[0])


def _handling(numbers: list[signal.Signals], handler: Any) -> ExitStack:
    stack = ExitStack()
    if threading.current_thread() is threading.main_thread():
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, handler))
    return stack
