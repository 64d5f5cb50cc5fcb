"""Which worker runs which point, the same way on local cores and on a cluster."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol, TypeVar

Job = TypeVar("Job", bound=tuple[Any, ...])

LOOK_SECONDS = 1  # How often a busy sweep looks for workers that have come or gone.


class Workers(Protocol):
    def names(self) -> list[Any]:
        """Those that are there now: at least one."""

    def submit(self, name: Any, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Have this worker call `work` with `arguments` and, last, a folder for temporary files."""


def run_groups(
    work: Callable[..., Any], groups: Iterable[list[Job]], workers: Workers
) -> Iterator[tuple[Job, Future[Any]]]:
    """Each job with its finished call of `work`. A group stays with one worker until another is idle.

    A job whose process died gets one more try: the first death may not have been its fault.
    """
    waiting = deque(map(deque, groups))
    queues: dict[Hashable, deque[Job]] = {}
    running: dict[Future[Any], tuple[Hashable, Job]] = {}
    retried: list[Job] = []
    while waiting or running or any(queues.values()):
        busy = {name for name, _ in running.values()}
        for name in workers.names():
            if name in busy:
                continue
            if not queues.get(name):
                queues[name] = waiting.popleft() if waiting else _take_half(max(queues.values(), key=len))
            if queues[name]:
                job = queues[name].popleft()
                running[workers.submit(name, work, *job)] = name, job
        for future in wait(running, LOOK_SECONDS, FIRST_COMPLETED).done:
            name, job = running.pop(future)
            died = not future.cancelled() and isinstance(future.exception(), BrokenProcessPool)
            if died and job not in retried:
                retried.append(job)
                queues[name].appendleft(job)
            else:
                yield job, future


def _take_half(queue: deque[Job]) -> deque[Job]:
    return deque(queue.pop() for _ in range(-(-len(queue) // 2)))
