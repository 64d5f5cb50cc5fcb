"""Sources that do not wait: a radio's samples, and a camera's events. Whatever is lost on the way is counted."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

WAIT_SECONDS = 0.2
RECONNECT_SECONDS = 60.0  # A Pluto restarts in less.


@dataclass(frozen=True)
class Gap:
    """So many samples or events are missing here. `cause` is overflow, stall, disconnect, backlog or recording."""

    size: int
    cause: str


def read_ahead(
    source: Iterator[Any], most: int, size: Callable[[Any], int] = len
) -> Generator[Any, None, None]:
    """The items of `source`, which is read on a thread of its own so that it never waits for a slow reader.

    Beyond a backlog of `most`, by `size`, items give way to a `Gap`. None is given whenever nothing has come for a
    moment. The source may give a `Gap` too, and gives None while it waits so that it can be stopped.
    """
    backlog: deque[Any] = deque()
    changed, held, stopped = threading.Condition(), 0, False

    def put(item: Any) -> None:
        nonlocal held
        with changed:
            if not isinstance(item, Gap | BaseException):
                if held and held + size(item) > most:
                    item = Gap(size(item), "backlog")
                else:
                    held += size(item)
            if isinstance(item, Gap) and backlog and isinstance(backlog[-1], Gap):
                earlier = backlog.pop()
                item = Gap(earlier.size + item.size, earlier.cause)
            backlog.append(item)
            changed.notify()

    def read() -> None:
        try:
            for item in source:
                if stopped:
                    break
                if item is not None:
                    put(item)
            put(StopIteration())
        except BaseException as error:
            put(error)

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    try:
        while True:
            with changed:
                item = backlog.popleft() if changed.wait_for(lambda: backlog, WAIT_SECONDS) else None
                held -= 0 if isinstance(item, Gap | BaseException | None) else size(item)
            if isinstance(item, StopIteration):
                return
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        stopped = True
        thread.join(10 * WAIT_SECONDS)  # A camera's driver may never return.
