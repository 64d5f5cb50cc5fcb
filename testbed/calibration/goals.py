"""From the `[promise]` table to the promises that are tested, and the frames that they need."""

import bisect
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, StrictFloat, field_validator, model_validator

from testbed.calibration.bounds import MOST_SAMPLES, binomial
from testbed.calibration.promises import Column, Promise, Quantile
from testbed.errors import InputError
from testbed.networks.settings import Architecture
from testbed.parts import Loss
from testbed.settings import LinkSettings, Settings
from testbed.table import Table
from testbed.units import milliseconds

MARGIN_DB, PHANTOMS = 3.0, 0.01
MAX_LEVELS, MAX_SILENT_FRAMES = 12, 1_000_000

# The first words of the promises that are tested at every level, and of all those on a share of frames.
MISSES = "loss", "each_class", "class"
SHARES = *MISSES, "phantoms", "outliers"

Share = Annotated[StrictFloat, Field(gt=0, lt=1)]
Decibels = Annotated[float, Field(ge=-60, le=60)]
Metres = Annotated[float, Field(gt=0)]


class PromiseSettings(Settings):
    """What is promised beside α. A key that is left out has its default, and `false` drops a default promise."""

    each_class: Share | Literal[False] | None = Field(None, description="The most loss of any class; 2α")
    classes: dict[str, Share] = Field({}, description="The most loss of some classes, by name")
    margin_db: float | None = Field(None, ge=0, le=60, description="How much weaker the signal may be; 3")
    levels_db: tuple[Decibels, ...] | None = Field(
        None, description="Levels of the signal, in place of a margin"
    )
    distances_m: tuple[Metres, ...] | None = Field(None, description="Distances, in place of a margin")
    reference_m: Metres | None = Field(None, description="The distance at which the level is nominal")
    path_loss_exponent: float | None = Field(None, gt=0, le=10, description="2 in free space")
    phantoms: Share | Literal[False] | None = Field(
        None, description="Answers to frames with no signal; 0.01"
    )
    outliers: str | None = Field(
        None, min_length=1, description="A folder of recordings that are of no class"
    )
    outlier_limit: Share = Field(0.1, description="The share of those that may be answered with a class")
    latency: str | None = Field(None, description='From the onset to the answer, such as "150 ms"')
    latency_share: Share = Field(0.95, description="The share of answers that must meet it")
    energy: float | None = Field(None, gt=0, description="Mean receiver-on steps")
    set_size: float | None = Field(None, gt=0, description="Mean classes in an answer")
    people: Literal["new", "similar", "these"] | None = Field(
        None, description="Whom the promises speak of; the first of these that the data allows"
    )
    events_per_hour: float = Field(360, gt=0, description="Weighs the energy that is wasted between events")

    @field_validator("latency", mode="before")
    @classmethod
    def _is_a_time(cls, latency: Any) -> Any:
        if latency is not None:
            milliseconds(latency)
        return latency

    @model_validator(mode="after")
    def _one_kind_of_level(self) -> "PromiseSettings":
        if sum(own is not None for own in (self.margin_db, self.levels_db, self.distances_m)) > 1:
            raise ValueError("give only one of margin_db, levels_db and distances_m")
        if len({own is None for own in (self.distances_m, self.reference_m, self.path_loss_exponent)}) > 1:
            raise ValueError("distances_m, reference_m and path_loss_exponent go together")
        if not self.outliers and self.outlier_limit != type(self).model_fields["outlier_limit"].default:
            raise ValueError("outlier_limit needs a folder of outliers")
        if len(self.levels()) > MAX_LEVELS or max(map(abs, self.levels())) > 60:
            raise ValueError(f"give at most {MAX_LEVELS} levels, each within 60 dB of the nominal one")
        return self

    def levels(self) -> dict[float, str]:
        """Each level in dB, the nominal one first, with the words that set it apart."""
        if self.distances_m and self.reference_m and self.path_loss_exponent:
            slope = -10 * self.path_loss_exponent
            named = {slope * math.log10(x / self.reference_m): f" at {x:g} m" for x in self.distances_m}
        else:
            margin = (-(MARGIN_DB if self.margin_db is None else self.margin_db),)
            named = {x: f" at {x:+g} dB" for x in (margin if self.levels_db is None else self.levels_db)}
        return {0.0: ""} | {level: words for level, words in named.items() if level}

    def nominal_only(self) -> "PromiseSettings":
        return self.model_copy(update={"margin_db": 0, "levels_db": None, "distances_m": None})

    def phantom_limit(self) -> float:
        """0 if there is none."""
        return PHANTOMS if self.phantoms is None else float(self.phantoms)

    def silent_frames(self, level: float) -> int:
        """Enough for the test at this p-value to forgive one phantom."""
        if not (limit := self.phantom_limit()):
            return 0
        frames = 2 + bisect.bisect_left(
            range(2, MOST_SAMPLES), True, key=lambda n: binomial(1, n, limit) <= level
        )
        if frames > MAX_SILENT_FRAMES:
            raise InputError(
                f"phantoms = {limit:g} takes {frames:,} silent frames; the limit is {MAX_SILENT_FRAMES:,}. Raise it."
            )
        return frames

    def idle_frames(self, shape: Architecture, link: LinkSettings) -> float:
        """Frames of silence to each event."""
        frame_seconds = link.frame_steps * shape.step_us * 1e-6
        return max(3600 / self.events_per_hour / frame_seconds - 1, 0)


SINGLE = PromiseSettings(each_class=False, margin_db=0, phantoms=False)  # The paper's one promise.


def list_promises(
    asked: PromiseSettings,
    alpha: float,
    shape: Architecture,
    link: LinkSettings,
    rows: Table,
    level: float,
    own: Mapping[str, Loss],
) -> tuple[Promise, ...]:
    """The promises that `asked` makes of a schedule's `rows`, the loss at the nominal level first.

    `level` is the p-value that tests must reach, which says whether there are rows enough for a default promise.
    """
    promises: list[Promise] = []
    for level_db, where in asked.levels().items():
        statement = f"at most {percent(alpha)} of answers miss the true class{where}"
        promises.append(Promise(f"loss{where}", statement, alpha, _rows(level_db)))
    promises += _class_promises(asked, alpha, shape.class_list, rows, level)
    found: Column = lambda table: ~table["lost"]  # noqa: E731
    if limit := asked.phantom_limit():
        statement = f"at most {percent(limit)} of frames with no signal get an answer"
        promises.append(
            Promise(
                "phantoms",
                statement,
                limit,
                itemgetter("silent"),
                itemgetter("heard"),
                found,
                decide="unread",
            )
        )
    if asked.outliers:
        limit, named = asked.outlier_limit, lambda table: ~table["empty"]
        statement = f"at most {percent(limit)} of outliers are answered with a class"
        promises.append(
            Promise("outliers", statement, limit, itemgetter("outlier"), named, found, decide="raises")
        )
    return (
        *promises,
        *_on_request(asked, shape, link.frame_steps),
        *(_of_own(name, loss) for name, loss in own.items()),
    )


def percent(share: float) -> str:
    """Without rounding, since a promise is made of it."""
    return f"{100 * share:.10g}%"


def is_share(name: str) -> bool:
    return name.partition(" ")[0] in SHARES


def is_at_every_level(name: str) -> bool:
    return name.partition(" ")[0] in MISSES


def _rows(level_db: float, label: int | None = None) -> Column:
    if label is None:
        return lambda table: table["signal"] & (table["level_db"] == level_db)
    return lambda table: (table["label"] == label) & (table["level_db"] == level_db)


def _class_promises(
    asked: PromiseSettings, alpha: float, names: Sequence[str], rows: Table, level: float
) -> Iterator[Promise]:
    if unknown := asked.classes.keys() - set(names):
        raise InputError(
            f"[promise.classes] names {min(unknown)!r}. The classes are {', '.join(names[:20])}."
        )
    limit = 2 * alpha if asked.each_class is None else float(asked.each_class)
    sent = np.unique(rows["label"][rows["signal"]]).tolist()
    # A limit that the user gave covers every class, so data that lacks one is refused.
    labels = [
        label
        for label in (sent if asked.each_class is None else range(len(names)))
        if names[label] not in asked.classes and 0 < limit < 1
    ]
    needed = None
    if asked.each_class is None and labels:
        fewest = min(Promise("", "", limit, _rows(0, label)).blocks(rows) for label in labels)
        if fewest < (useful := _useful_blocks(limit, level)):
            needed = math.ceil(useful / fewest * np.count_nonzero(rows["nominal"]))
    others = " other" * bool(asked.classes)
    for level_db, where in asked.levels().items():
        each = Promise(
            f"each_class{where}",
            f"each{others} class is missed at most {percent(limit)} of the time{where}",
            limit,
        )
        yield from (replace(each, rows=_rows(level_db, label), samples_needed=needed) for label in labels)
        for name, own in asked.classes.items():
            statement = f"class {name} is missed at most {percent(own)} of the time{where}"
            yield Promise(f"class {name}{where}", statement, own, _rows(level_db, names.index(name)))


def _useful_blocks(limit: float, level: float) -> int:
    """With fewer, the test would demand a loss under half of the limit, and that would set λd for all classes."""
    return 1 + bisect.bisect_left(
        range(1, MOST_SAMPLES), True, key=lambda n: binomial(int(n * limit / 2), n, limit) <= level
    )


def _on_request(asked: PromiseSettings, shape: Architecture, steps: int) -> Iterator[Promise]:
    if asked.latency is not None:
        limit, step_ms = milliseconds(asked.latency), shape.step_us / 1000
        yield Quantile(
            "latency",
            f"{percent(asked.latency_share)} of answers come within {limit:g} ms of the onset",
            limit,
            values=lambda table: table["latency"] * step_ms,
            given=itemgetter("heard"),
            most=3 * steps * step_ms,
            decide="unread",
            share=asked.latency_share,
        )
    bounded: list[tuple[str, float | None, float, str, Any]] = [
        ("energy", asked.energy, steps, "the main receiver is on for at most {:g} steps", "unread"),
        ("set_size", asked.set_size, shape.classes, "answers hold at most {:g} classes", "anything"),
    ]
    for name, most_mean, most, words, decide in bounded:
        if most_mean is not None:
            _require_below(name, most_mean, most)
            statement = f"{words.format(most_mean)} on average"
            yield Promise(
                name, statement, most_mean, values=itemgetter(name), most=most, binary=False, decide=decide
            )


def _of_own(name: str, loss: Loss) -> Promise:
    if is_share(name) or name in PromiseSettings.model_fields:
        raise InputError(f"A promise of your own cannot be called {name!r}, as a built-in one is. Rename it.")
    _require_below(name, loss.limit, loss.most)

    def agrees(own: np.ndarray, table: Table) -> bool:
        return np.allclose(own, np.asarray(loss.values(table), float), equal_nan=True)

    def values(table: Table) -> np.ndarray:
        nominal = table.rows(table["nominal"])
        own, first = np.asarray(loss.values(nominal), float), slice(1 + len(nominal) // 8)
        if own.shape != (len(nominal),):
            raise InputError(f"The promise {name} must give one value for each row of the table.")
        if not agrees(own[first], nominal.rows(first)):
            raise InputError(
                f"The promise {name} reads other rows, or draws lots. A row's value must be its own."
            )
        if not (loss.reads_answer or all(agrees(own, nominal.at(x)) for x in (-math.inf, math.inf))):
            raise InputError(f"The promise {name} changes with λd. Leave out reads_answer=False.")
        spread = np.zeros(len(table))
        spread[table["nominal"]] = own
        return spread

    statement = (
        f"the mean of {name} is at most {loss.limit:g}, over frames with a signal at the nominal level"
    )
    decide: Any = "anything" if loss.reads_answer else "unread"
    return Promise(name, statement, loss.limit, values=values, most=loss.most, binary=False, decide=decide)


def _require_below(name: str, limit: float, most: float) -> None:
    if not 0 < limit < most:
        raise InputError(
            f"The promise {name} is always from 0 to {most:g}, so its limit of {limit:g} says nothing."
        )
