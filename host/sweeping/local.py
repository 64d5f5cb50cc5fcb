"""Workers on this machine: a process for each core."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any


class LocalWorkers:
    """`count` processes that divide `cores` between them. Each has its own pool, so that it dies alone."""

    def __init__(self, cores: list[int], count: int, scratch: Path) -> None:
        self._cores, self._scratch = [cores[first::count] for first in range(count)], scratch
        self._lifeline, self._held = multiprocessing.Pipe(duplex=False)
        self._pools = [self._start(name) for name in self.names()]

    def names(self) -> list[int]:
        return list(range(len(self._cores)))

    def submit(self, name: int, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        with _without_interrupts():
            try:
                return self._pools[name].submit(work, *arguments, self._scratch)
            except BrokenProcessPool:
                self._pools[name] = self._start(name)
                return self._pools[name].submit(work, *arguments, self._scratch)

    def close(self) -> None:
        self._held.close()
        for pool in self._pools:
            pool.shutdown()
        self._lifeline.close()

    def _start(self, name: int) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(1, context, _settle, (self._cores[name], self._lifeline))


@contextmanager
def _without_interrupts() -> Iterator[None]:
    """A process started here never sees Ctrl-C, even while it imports. That is the controller's to act on."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _settle(cores: list[int], lifeline: Connection) -> None:
    """Keep to `cores`, and end as soon as the controller lets go of the lifeline or dies."""

    def watch() -> None:
        lifeline.poll(None)
        os._exit(0)

    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    threading.Thread(target=watch, daemon=True).start()
