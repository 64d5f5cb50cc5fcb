"""Flat tables: nested settings by dotted name, and CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from host.files import write_whole

# A spreadsheet runs a cell that begins with one of these as a formula.
FORMULA_SIGNS = ("=", "+", "-", "@")


def dotted(nested: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is not itself a table, under a name such as `channel.snr_db`."""
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a table whole, in UTF-8. Numbers keep every digit, None is an empty cell, and text stays text."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in (header, *rows))
    write_whole(path, text.getvalue().encode(errors="backslashreplace"))


def _cell(value: object) -> object:
    if isinstance(value, str | Path) and str(value).lstrip().startswith(FORMULA_SIGNS):
        return f"'{value}"
    return value
