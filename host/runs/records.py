"""The JSON files of a run. Their keys are a stored format: see docs/formats.md before changing one."""

import math
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer

from drivers.sides import Resend
from host.config import Config
from host.nodes.settings import NodeSettings
from testbed.outcomes import Measured, Thresholds

FORMAT = 1

# Strict JSON has no infinity.
Level = Annotated[float, PlainSerializer(lambda x: x if math.isfinite(x) else str(x), when_used="json")]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Request(Record):
    """What was asked for, with every default filled in. It is written first of all."""

    format: int = FORMAT
    config: Config


class Places(Record):
    """The settings that say only where the data and the equipment are."""

    data: str | None
    uri: str | None
    rx_uri: str | None
    nodes: NodeSettings

    @classmethod
    def of(cls, config: Config) -> "Places":
        return cls(**config.model_dump(include=set(cls.model_fields)))


class Levels(Record):
    """The four thresholds. `stop` is None where the receiver stays on to the frame's end."""

    sense: Level
    wake: Level
    decide: Level
    stop: float | None

    @classmethod
    def of(cls, thresholds: Thresholds) -> "Levels":
        sense, wake, decide, stop = thresholds
        return cls(sense=sense, wake=wake, decide=decide, stop=stop if stop < math.inf else None)

    def thresholds(self) -> Thresholds:
        return Thresholds(self.sense, self.wake, self.decide, math.inf if self.stop is None else self.stop)


class Budget(Record):
    """What a plan will spend, at most. Airtime is that of a radio's bursts."""

    frames: int
    airtime_seconds: float
    disk_bytes: int


class Plan(Record):
    """All that the guarantee needs to be fixed before the first frame."""

    format: int = FORMAT
    request: str  # The request's digest, so that α and δ cannot change under the plan.
    samples: int
    blocks: int  # How many of the samples are independent.
    batch_size: int
    candidates: list[Levels]
    budget: Budget
    data: str
    twin_samples: int
    left_out: dict[str, int]
    digests: dict[str, str]
    versions: dict[str, str]
    twin_seconds: float


class Averages(Record):
    loss: float
    energy: float
    set_size: float

    @classmethod
    def of(cls, measured: Measured) -> "Averages":
        return cls(loss=measured.loss, energy=measured.energy, set_size=measured.set_size)

    def objective(self, gamma: float) -> float:
        return self.energy + gamma * self.set_size


class Verdict(Record):
    """One candidate on air."""

    thresholds: Levels
    measured: Averages
    passed: bool


class Joules(Record):
    """Per frame. `certified` includes the wake-up receiver, which an always-on receiver does without."""

    certified: float
    always_on: float


class Certificate(Record):
    """With probability 1 - `delta`, these thresholds miss the true class in at most `alpha` of the frames."""

    format: int = FORMAT
    certified: bool
    method: str
    alpha: float
    delta: float
    gamma: float
    thresholds: Levels
    measured: Averages
    samples: int
    blocks: int
    frames_on_air: int
    radio: str
    npu: str
    scope: str
    seconds: dict[str, float]
    frames_lost: int
    frames_discarded: int = 0  # Spoiled by the transport and sent again. They are among `frames_on_air`.
    always_on_energy: int
    joules: Joules | None
    wake_ups: dict[str, float]
    tested: list[Verdict]
    left_out: dict[str, int]
    model: str
    shares_captures_with: str | None


class BenchRecord(Record):
    """The bench as it described itself before the first frame."""

    npu: str
    radio: dict[str, Any]


class Resends(Record):
    resends: list[Resend] = []
