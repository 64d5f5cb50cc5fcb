"""Compiled loops, and the threads that run them."""

import gc
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import register_jitable

from testbed.kernel_files import KernelFiles

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds a batch, so the cap bounds memory on large machines.
MAX_THREADS = 8

_FAST = {"contract", "reassoc"}


def _compiler(**options: Any) -> Callable[[Callable], Any]:
    def compiled(function: Callable) -> Any:
        jitted = numba.njit(nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
            function
        )
        if not numba.config.DISABLE_JIT:
            jitted._cache._cache_file = KernelFiles(jitted._cache)
        return jitted

    return compiled


# Kernels are serial and release the GIL; callers thread them, a batch to a thread.
kernel = _compiler()
# The same, but free to fuse and reorder sums.
fast_kernel = _compiler(fastmath=_FAST)
# For the loops inside them. These allocate nothing, so they need not count references, which is slow.
inner_kernel = _compiler(forceinline=True, _nrt=False)
# For what only a `fast_kernel` calls. It compiles sooner, because Python gets no way in.
fast_helper = register_jitable(fastmath=_FAST, error_model="numpy", no_cfunc_wrapper=True)


class _PauseCollector(event.Listener):
    """Compiling makes millions of small objects, and Python would spend a fifth of the time searching them."""

    depth, collecting = 0, True

    def on_start(self, _: Any) -> None:
        if not self.depth:
            self.collecting = gc.isenabled()
            gc.disable()
        self.depth += 1

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.collecting and not self.depth:
            gc.enable()


event.register("numba:compile", _PauseCollector())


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
