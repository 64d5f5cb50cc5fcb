"""Thresholds: what a part declares, one setting of them all, and the grid of settings that the twin tries."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import core_schema

DECIDE, PACKET = "decide", "packet"
# Scores tie often, ln C above all. A certified λd sits at least this far above its tie, so that another
# machine's logarithm, one bit different, cannot drop all of the tied samples out of their sets.
TIE_MARGIN = 1e-9


class Threshold(NamedTuple):
    """A number that calibration chooses for a part.

    grid: the values that the twin tries.
    meaning: ends the sentence that summaries and reports print beside the value.
    coarse: fewer values for `--method paper`, which spends a round on air for each candidate.
    """

    name: str
    grid: Sequence[float] | np.ndarray
    meaning: str
    symbol: str = ""
    coarse: Sequence[float] | np.ndarray | None = None


class Thresholds(Mapping[str, float]):
    """One value for each threshold of a link. `thresholds["wake"]` and `thresholds.wake` both read one.

    A detector whose thresholds are all ∞ never fires, and one whose thresholds are all -∞ is bypassed.
    As an attribute and in JSON, a `stop` that never fires is None.
    """

    def __init__(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        given = {**(values or {}), **more}
        self._values = {name: math.inf if value is None else float(value) for name, value in given.items()}

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __or__(self, other: Mapping[str, float]) -> "Thresholds":
        return Thresholds({**self, **other})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"There is no threshold {name!r}.")
        return None if (name, self[name]) == ("stop", math.inf) else self[name]

    def __repr__(self) -> str:
        return " ".join(f"{name}={getattr(self, name)}" for name in self)

    def undecided(self) -> "Thresholds":
        """The same setting with λd left open."""
        return self | {DECIDE: math.inf}

    def _stored(self, info: Any) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self}
        # Strict JSON has no infinity.
        infinite = {name: str(x) for name, x in values.items() if x in (math.inf, -math.inf)}
        return values | infinite if info.mode_is_json() else values

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        storing = core_schema.plain_serializer_function_ser_schema(cls._stored, info_arg=True)
        return core_schema.no_info_plain_validator_function(cls, serialization=storing)


@dataclass(frozen=True)
class Grid:
    """Settings, by the stage of the link that they act on. The twin shares each stage's work among the later ones.

    sensor: of the trigger and the modulator. These change what is sent.
    receiver: of the wake-up detector and the demodulator.
    decision: of the stop rule and the score, and the length of a packet.
    decide: ascending float64 values of λd.
    """

    sensor: tuple[Thresholds, ...]
    receiver: tuple[Thresholds, ...]
    decision: tuple[Thresholds, ...]
    decide: tuple[float, ...] = (math.inf,)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.sensor), len(self.receiver), len(self.decision)

    def setting(self, place: Sequence[Any]) -> Thresholds:
        """The thresholds at a `place` on the three stages' axes, and on λd's if it has a fourth index."""
        decide = self.decide[place[3]] if len(place) > 3 else math.inf
        return self.sensor[place[0]] | self.receiver[place[1]] | {DECIDE: decide} | self.decision[place[2]]

    def place(self, setting: Thresholds) -> tuple[int, ...]:
        """Where `setting` lies on the three stages' axes. Raises ValueError if it is not on the grid."""
        stages = self.sensor, self.receiver, self.decision
        return tuple(stage.index(Thresholds({name: setting[name] for name in stage[0]})) for stage in stages)


def combinations(axes: Mapping[str, Sequence[float] | np.ndarray]) -> tuple[Thresholds, ...]:
    """Every setting of these thresholds, the last changing fastest."""
    return tuple(Thresholds(dict(zip(axes, row, strict=True))) for row in itertools.product(*axes.values()))


def short_decimal(decide: float, scores: np.ndarray, digits: int) -> float:
    """`decide` rounded up to `digits` or more, but past none of `scores`, so that it gives the same answers."""
    limit = np.min(scores, where=scores > decide, initial=np.inf) - TIE_MARGIN
    rounded = (float(Context(n, ROUND_CEILING).create_decimal(decide)) for n in range(digits, 16))
    return next((short for short in rounded if decide <= short < limit), decide)
