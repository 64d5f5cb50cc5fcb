"""Columns of numbers as events: which is which, and in what unit time is."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from testbed.data.raw import Chunk, Unreadable, pack
from testbed.data.settings import Files

NAMES = {
    "t": ("t", "ts", "time", "times", "timestamp", "timestamps", "timetag", "timetags"),
    "x": ("x", "xs", "xpos", "xaddr", "col", "column", "unit", "units", "channel", "channels", "address", "addr"),
    "y": ("y", "ys", "ypos", "yaddr", "row"),
    "p": ("p", "ps", "pol", "polarity", "polarities", "on"),
}  # fmt: skip
ROLES = {name: role for role, names in NAMES.items() for name in names}
MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
UNITS = {
    **dict.fromkeys(("s", "sec", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "μs", "usec", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), "ns"),
}
RESIDUE = 1e-4  # What arithmetic in floating point may leave on a whole number, beyond its type's precision.


class Layout(NamedTuple):
    """`places` gives the position among the columns of t and x, and of y and p if there are any."""

    places: dict[str, int]
    time_unit: str | None


@functools.lru_cache(256)  # A data set's files all have the same few.
def role_of(name: str) -> tuple[str | None, str | None]:
    """Which of t, x, y and p a column of this name is, and the unit that the name gives, as `time (ms)` does."""
    *words, last = re.findall(r"[^\W_]+", name.partition("@")[0].casefold()) or [""]
    if "".join(words) in NAMES["t"] and last in UNITS:
        return "t", UNITS[last]
    return ROLES.get("".join([*words, last])), None


def names_events(names: Sequence[str]) -> bool:
    return {"t", "x"} <= {role_of(name)[0] for name in names}


def find_layout(names: Sequence[str], files: Files) -> Layout:
    """From the columns' names, which are "" where they have none, or else from `files.columns`."""
    roles = list(map(role_of, names))
    for place, (role, _) in enumerate(roles):
        if role in names and role != names[place]:  # Beside t, a column called timestamp is an extra.
            roles[place] = None, None
    known = [role for role, _ in roles if role]
    unit = next((unit for _, unit in roles if unit), None)
    # An unknown column might be the y or p that seems to be missing.
    if names_events(names) and len(known) == len(set(known)) and len(known) in (len(NAMES), len(names)):
        return Layout({role: place for place, (role, _) in enumerate(roles) if role}, unit or files.time_unit)
    if files.columns and len(files.columns) == len(names):
        places = {role: place for place, role in enumerate(files.columns) if role != "_"}
        return Layout(places, unit or files.time_unit)
    found = f"the columns {', '.join(names[:12])}" if any(names) else f"{len(names):,} columns without names"
    if files.columns:
        raise Unreadable(
            f"has {found}, but files.columns is '{files.columns}'. Give a letter for each column."
        )
    raise Unreadable(
        f"has {found}, so which are t, x, y and p cannot be guessed. Set files.columns to their order, as in "
        '"xypt", with _ for a column to skip.'
    )


def to_chunk(columns: Mapping[str, np.ndarray], time_unit: str | None) -> Chunk:
    """`columns` are by their letters."""
    # The fields of a structured array are slow to read, and each is read several times.
    columns = {role: np.ascontiguousarray(column) for role, column in columns.items()}
    for role, column in columns.items():
        if column.dtype.kind not in "biuf" or (column.dtype.kind == "f" and not np.isfinite(column).all()):
            raise Unreadable(f"has values in {role} that are not numbers. Remove those events.")
    for role in sorted(columns.keys() & {"x", "y"}):
        if not _is_whole(columns[role]):
            raise Unreadable(f"has fractions in {role}. Give whole pixels, or check files.columns.")
    x, y = (np.rint(c) if (c := np.asarray(columns.get(role, 0))).dtype.kind == "f" else c for role in "xy")
    return Chunk(pack(x, y, columns.get("p", 1)), _microseconds(columns["t"], time_unit))


def _microseconds(t: np.ndarray, unit: str | None) -> np.ndarray:
    if unit is None and not _is_whole(t):
        raise Unreadable(
            'has fractions in t, so its unit is unknown. Set files.time_unit to "s", "ms", "us" or "ns".'
        )
    scale = MICROSECONDS[unit or "us"]
    if len(t) and max(-float(t.min()), float(t.max())) * scale >= 2**62:
        raise Unreadable("has times beyond any clock's. Check files.time_unit.")
    if t.dtype.kind == "f":
        return np.rint(t.astype(np.float64) * scale).astype(np.int64)
    # A clock's nanoseconds have more digits than a float.
    return t.astype(np.int64) * int(scale) if scale >= 1 else (t // np.uint16(1_000)).astype(np.int64)


def _is_whole(values: np.ndarray) -> bool:
    if values.dtype.kind != "f":
        return True
    return bool((np.abs(values - np.rint(values)) <= RESIDUE + 2 * np.spacing(np.abs(values))).all())
