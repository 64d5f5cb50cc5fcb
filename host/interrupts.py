"""Ctrl-C and SIGTERM end a command the same way, whatever code they land in."""

import _thread
import atexit
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from testbed.errors import Error

RETRY_SECONDS = 0.05


@contextmanager
def interruptible() -> Iterator[None]:
    """A block that either signal leaves as `KeyboardInterrupt`, so that the stack unwinds and closes the bench.

    Python raises it wherever the main thread happens to be. Imports and compiled code turn it into an error
    of their own, and finalisers and callbacks print it and carry on.
    """
    interrupted, report = False, sys.unraisablehook

    def interrupt(number: int, frame: Any) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    def retry(unraisable: Any) -> None:
        if issubclass(unraisable.exc_type, KeyboardInterrupt):
            threading.Timer(RETRY_SECONDS, _thread.interrupt_main, [signal.SIGTERM]).start()
        elif not interrupted:  # After an interrupt, half-built objects fail in their finalisers.
            report(unraisable)

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # A shell's background job is meant to ignore it.
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = retry
    try:
        yield
    except Error:
        raise
    except Exception as error:
        if interrupted:
            raise KeyboardInterrupt from error
        raise
    finally:
        if not interrupted:
            sys.unraisablehook = report
        # While Python shuts down there is nothing left to unwind.
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_DFL)
        atexit.register(signal.signal, signal.SIGTERM, signal.SIG_DFL)
