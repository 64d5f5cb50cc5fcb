"""Progress bars and messages on standard error."""

import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

Item = TypeVar("Item")

# What a user should hear on the way. The command line prints it; a program may listen.
log = logging.getLogger("testbed")


def progress_bar(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """A `testbed.batches.Track` for a terminal. Anywhere else it leaves one line."""
    columns = TextColumn("{task.description:<28}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), redirect_stdout=False) as bar:
        yield from bar.track(items, total, description=description)
