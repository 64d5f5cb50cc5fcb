"""The JSON files of a run. Their keys are a stored format: see docs/formats.md before changing one."""

import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from drivers.sides import Resend
from host.config import Config
from host.nodes.settings import NodeSettings
from testbed.calibration.explaining import Outcome
from testbed.calibration.procedures import Verdict
from testbed.provenance import PartRecord
from testbed.table import Means
from testbed.thresholds import Thresholds

FORMAT = 2


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Request(Record):
    """What was asked for, with every default filled in. It is written first of all."""

    format: int = FORMAT
    config: Config
    exploration: bool = False


class Places(Record):
    """The settings that say only where the data and the equipment are."""

    data: str | None
    uri: str | None
    rx_uri: str | None
    nodes: NodeSettings
    outliers: str | None = None

    @classmethod
    def of(cls, config: Config) -> "Places":
        return cls(**config.model_dump(include=set(cls.model_fields)), outliers=config.promise.outliers)

    def given_to(self, config: Config) -> Config:
        """`config` with everything in these places. That makes no promise on outliers, and drops none."""
        places, promise = dict(self), config.promise
        if (outliers := places.pop("outliers")) and promise.outliers:
            promise = promise.model_copy(update={"outliers": outliers})
        return config.model_copy(update=places | {"promise": promise})


class Declared(Record):
    """A threshold as its part declared it."""

    name: str
    symbol: str
    meaning: str


class Origin(Record):
    """The run whose captures an exploration shares, and its plan's digest."""

    run: str
    plan: str


class Budget(Record):
    """What a plan will spend, at most. Airtime is that of a radio's bursts."""

    frames: int
    airtime_seconds: float
    disk_bytes: int


class Background(Record):
    """What the sensor saw besides the signal. `seconds` and `digest` are those of the user's recordings of it."""

    scale: float = 1.0
    spread: float = 1.0
    seconds: float | None = None
    digest: str | None = None


class People(Record):
    """Whom the promises cover, and how many people were on air. Unless it is only `these`, each is a block.

    `new` people were neither in the twin nor in the model's training; `similar` ones may have been in its training.
    """

    covers: Literal["new", "similar", "these"]
    count: int

    @property
    def are_blocks(self) -> bool:
        return self.covers != "these"


class Plan(Record):
    """All that the guarantee needs to be fixed before the first frame."""

    format: int = FORMAT
    request: str  # The request's digest, so that α and δ cannot change under the plan.
    samples: int
    blocks: int  # How many recordings the samples are of.
    people: People | None = None
    in_bursts: bool = False  # Whether the blocks of the schedule are bursts over a physical path.
    batch_size: int
    thresholds: list[Declared]
    candidates: list[Thresholds]
    secure: Thresholds
    decides: list[float]  # The values of λd on which a promise that reads the answer is tested.
    digits: int | None  # Of a certified λd.
    budget: Budget
    data: str
    background: Background = Background()
    twin_samples: int
    left_out: dict[str, int]
    digests: dict[str, str]
    versions: dict[str, str]
    twin_seconds: float
    twin_snr_db: float | None = None  # Of its likeliest channel: as assumed, or as sounded.
    explores: Origin | None = None
    packet_steps: int | None = None  # Of the packets on air, where they end after what the candidates read.


class Joules(Record):
    """Per frame. `certified` includes the wake-up receiver, which an always-on receiver does without."""

    certified: float
    always_on: float


class Certificate(Record):
    """With probability 1 - `delta`, these thresholds keep all `promises` that are marked as certified."""

    format: int = FORMAT
    certified: bool
    method: str
    link: str
    alpha: float
    delta: float
    gamma: float
    level: float  # The p-value that each miscoverage had to reach: δ, split over the candidates.
    thresholds: Thresholds
    measured: Means
    promises: list[Outcome]
    refusal: str | None = None
    classes: int
    class_loss: dict[str, float] = {}
    people: People | None = None
    subject_loss: dict[str, float] = {}
    empty: float | None = None
    unknown: float | None = None
    every_class: float | None = None
    samples: int
    blocks: int
    frames_on_air: int
    radio: str
    npu: str
    parts: dict[str, PartRecord] = {}
    scope: str
    conditions: dict[str, str] = {}
    date: datetime.date | None = None  # Of the last frame, in UTC.
    seconds: dict[str, float]
    frames_lost: int
    frames_discarded: int = 0  # Spoiled by the transport and sent again. They are among `frames_on_air`.
    always_on_energy: int
    joules: Joules | None
    wake_ups: dict[str, float]
    tested: list[Verdict]
    shown: int | None = None  # Which of them was chosen, or else came closest,
    shown_decide: float | None = None  # and the λd at which its promises and classes were measured.
    left_out: dict[str, int]
    model: str
    exploration: bool = False
    shares_captures_with: str | None


class BenchRecord(Record):
    """The bench as it described itself before the first frame."""

    npu: str
    radio: dict[str, Any]


class Resends(Record):
    resends: list[Resend] = []
