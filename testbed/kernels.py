"""Compiled loops, and the threads that run them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a batch, so the cap bounds memory on large machines.
MAX_THREADS = 8

# Kernels are serial and release the GIL; callers thread them, a batch to a thread.
kernel = numba.njit(nogil=True, cache=True, error_model="numpy")
# The same, but free to fuse and reorder sums.
fast_kernel = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "reassoc"})
# For the loops inside them. These allocate nothing, so they need not count references, which is slow.
inner_kernel = numba.njit(nogil=True, cache=True, error_model="numpy", forceinline=True, _nrt=False)


def usable_cores() -> list[int]:
    """The cores that this process may run on."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def thread_count() -> int:
    """One for each usable core, up to `MAX_THREADS`."""
    return min(len(usable_cores()), MAX_THREADS)


def threaded_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on several threads: in order, and never far ahead of the consumer."""
    threads = thread_count()
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
