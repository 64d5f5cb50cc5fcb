"""From a setting's name and range to the benches that may be tried. Each is checked as a bench file is."""

import difflib
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, get_args

from drivers.pluto.silencing import MIN_TX_GAIN_DB
from host.bench.radios import check_radio
from host.bench_file import anchored, load_config
from host.config import RADIO_TABLES, Config
from host.tuning.records import Space
from testbed.errors import InputError
from testbed.settings import Settings
from testbed.tuning.search import Seek

TX_GAIN = "pluto.tx_gain_db"
GAIN_RANGE_DB = 20  # Below the start, unless a range is given.
STEPS, MOST_VALUES = 40, 401
TABLES = *RADIO_TABLES, "link", "channel"  # Those that act on air.
FIXED = {
    "pluto.attenuation_db": "it states what is wired in, and the gain limit rests on it",
    "link.signal_steps": "it changes how the samples are read",
}


def make_space(
    bench: Any,
    settings: dict[str, Any],
    setting: str,
    between: Sequence[float] | None,
    start: float | None,
    step: float | None,
    seek: str | None,
) -> tuple[Config, Space]:
    """The bench at the start, and what each value changes in it. One value that is refused refuses them all."""
    given = load_config(bench, settings)
    own = _own_value(given, setting)
    start = own if start is None else start
    if setting == TX_GAIN:
        between, seek = between or (max(start - GAIN_RANGE_DB, MIN_TX_GAIN_DB), start), seek or "lowest"
    if between is None or seek not in get_args(Seek):
        raise InputError(
            f"To tune {setting}, give its range with --between LOW HIGH, and --seek lowest, highest or objective."
        )
    values = _values(between, start, step, whole=isinstance(own, int))
    at = _setter(bench, settings, setting)
    first = at(values[place := values.index(start)])
    before, changes = first.model_dump(), []
    for value in values:
        changes.append(
            {
                table: {key: new for key, new in after.items() if new != before[table][key]}
                for table, after in at(value).model_dump().items()
                if after != before[table]
            }
        )
    return first, Space(setting=setting, values=values, changes=changes, start=place, seek=seek)


def bench_at(config: Config, space: Space, place: int) -> Config:
    """`config`, which is the bench at the start, with the value number `place`. It is checked again."""
    changed = load_config(config, space.changes[place])
    check_radio(changed)
    return changed


def _own_value(config: Config, setting: str) -> float:
    numbers = {
        f"{table}.{key}": value
        for table in TABLES
        for key, value in getattr(config, table)
        if type(value) in (int, float)
    }
    if setting in FIXED:
        raise InputError(f"{setting} cannot be tuned: {FIXED[setting]}.")
    if setting not in numbers:
        nearest = difflib.get_close_matches(setting, numbers, n=1, cutoff=0)[0]
        tables = ", ".join(f"[{table}]" for table in TABLES)
        raise InputError(
            f"{setting} cannot be tuned. Name a setting that holds a number, in {tables}. The nearest is {nearest}."
        )
    if (table := setting.partition(".")[0]) in config.unread_tables:
        raise InputError(
            f"The {config.radio} radio does not read {setting}. Choose --radio {' or '.join(RADIO_TABLES[table])}, "
            "or another setting."
        )
    if table == "link" and config.like:
        raise InputError(
            f"The runs of `like` were captured with one link, so {setting} cannot vary. Leave them out."
        )
    return numbers[setting]


def _values(between: Sequence[float], start: float, step: float | None, whole: bool) -> list[Any]:
    """Whole steps from the start, within the range."""
    if len(between) != 2 or not -math.inf < between[0] < between[1] < math.inf:
        raise InputError(f"--between takes a low number and a higher one, but it is {tuple(between)}.")
    low, high = between
    if not low <= start <= high:
        raise InputError(
            f"The start, {start:g}, is not between {low:g} and {high:g}. Widen the range, or give a --start in it "
            "that you know to be safe."
        )
    if step is None:
        step = _round_up(max((high - low) / STEPS, whole))
    if not (high - low) / (MOST_VALUES - 1) <= step <= max(start - low, high - start):
        raise InputError(
            f"A --step of {step:g} must give from 2 to {MOST_VALUES} values in the range. Change it."
        )
    if whole and (start % 1 or step % 1):
        raise InputError("This setting is a whole number, so --start and --step must be whole too.")
    least, most, origin, stride = (Decimal(str(x)) for x in (low, high, start, step))  # So that 0.1 adds up.
    counts = range(math.ceil((least - origin) / stride), math.floor((most - origin) / stride) + 1)
    return [(int if whole else float)(origin + count * stride) for count in counts]


def _round_up(step: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(step))
    return next(x for digits in (1, 2, 5, 10) if (x := float(f"{digits}e{power}")) >= step)


def _setter(bench: Any, settings: dict[str, Any], setting: str) -> Callable[[float], Config]:
    """The value goes in beside the user's own settings, so that the defaults which depend on it follow it."""
    table, key = setting.split(".")
    given = anchored({table: settings.get(table) or {}}, Path.cwd())[table]
    given = given.model_dump(exclude_unset=True) if isinstance(given, Settings) else given

    def at(value: float) -> Config:
        try:
            config = load_config(bench, settings | {table: given | {key: value}})
            check_radio(config)
        except InputError as error:
            raise InputError(f"The range holds {setting} = {value:g}, which is refused. {error}") from error
        if getattr(getattr(config, table), key) != value:
            raise InputError(f"{setting} follows another setting or option on this bench. Tune that one.")
        return config

    return at
