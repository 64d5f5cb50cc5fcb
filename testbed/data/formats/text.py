"""Events in a table of text, with commas, semicolons, tabs or spaces between its columns."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from testbed.data.formats.columns import find_layout, names_events, to_chunk
from testbed.data.raw import CHUNK_EVENTS, Chunk, Unreadable
from testbed.data.settings import Files

if TYPE_CHECKING:
    import pandas

SUFFIXES = ".csv", ".tsv", ".txt"
ENCODING = "utf-8-sig"
TOP_LINES, LONGEST_LINE = 100, 4_096  # Where the table must begin.
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE)
POLARITIES = {"true": "1", "false": "0", "on": "1", "off": "0"}
NOT_TEXT = UnicodeDecodeError, csv.Error


class Top(NamedTuple):
    """How a table begins: the lines above its first event, its separator, and its columns' names or ""."""

    skipped: int
    separator: str
    names: list[str]


def find_top(path: Path) -> Top | None:
    """The first line that names the columns of events, or else the first of numbers. Titles above are skipped."""
    with path.open(encoding=ENCODING) as file:
        lines = list(islice(iter(lambda: file.readline(LONGEST_LINE), ""), TOP_LINES))
    above: list[str] = []
    tops = []
    for number, line in enumerate(lines):
        separator = next((mark for mark in "\t;," if mark in line), " ")
        text = line.lstrip("#%").strip() if separator == " " else line.lstrip("#%")
        cells = [
            cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        ]
        while cells and not cells[-1]:
            cells.pop()
        filled = list(filter(None, cells))
        if names_events(cells):
            tops.append(Top(number + 1, separator, cells))
        elif len(filled) > 1 and all(map(NUMBER.fullmatch, filled)) and line[0] not in "#%":
            return (
                tops[-1]
                if tops
                else Top(number, separator, above if len(above) == len(cells) else [""] * len(cells))
            )
        above = cells or above
    return tops[-1] if tops else None


def read(path: Path, files: Files) -> Iterator[Chunk]:
    try:
        yield from _read(path, files)
    except NOT_TEXT as error:
        raise Unreadable("is not UTF-8 text. Save it as UTF-8.") from error


def _read(path: Path, files: Files) -> Iterator[Chunk]:
    import pandas

    if not (top := find_top(path)):
        raise Unreadable("has no table of events. Give a line for each, under a header such as t,x,y,p.")
    # A column without a name among others that have one is a row number, or empty.
    used = [place for place, name in enumerate(top.names) if name or not any(top.names)]
    layout = find_layout([top.names[place] for place in used], files)
    places = {role: used[place] for role, place in layout.places.items()}
    with path.open(encoding=ENCODING) as file:
        for _ in range(top.skipped):
            file.readline()
        # The column past the last shows a row with too many cells, which pandas would cut short.
        beyond = len(top.names)
        for rows in pandas.read_csv(
            file,
            sep=r"\s+" if top.separator == " " else top.separator,
            names=range(beyond + 1),
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            chunksize=CHUNK_EVENTS // 4,
            low_memory=False,
        ):
            rows.index += top.skipped + 1
            rows = rows.dropna(how="all")
            if (extra := rows[beyond].notna()).any():
                raise Unreadable(
                    f"has more than {beyond} cells in line {extra.idxmax():,}. Correct that line."
                )
            yield to_chunk(
                {role: _numbers(rows[place], role) for role, place in places.items()}, layout.time_unit
            )


def _numbers(cells: "pandas.Series", role: str) -> np.ndarray:
    import pandas

    numbers = cells
    if cells.dtype.kind not in "biuf":
        text = cells.astype(str).str.strip().str.lower()
        text = text.replace(POLARITIES) if role == "p" else text
        commas = text[text.str.contains(",", na=False)]
        if len(commas) and commas.str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+").all():
            raise Unreadable(
                f"has {commas.iloc[0]} in line {commas.index[0]:,}, where the comma may mark thousands or a "
                "fraction. Save it with decimal points, and no marks between thousands."
            )
        numbers = pandas.to_numeric(text.str.replace(",", "."), errors="coerce")
    if (missing := numbers.isna()).any():
        line = missing.idxmax()
        found = "no value" if pandas.isna(cells[line]) else repr(cells[line])
        raise Unreadable(
            f"has {found} for {role} in line {line:,}, where a number belongs. Correct that line."
        )
    return numbers.to_numpy()
