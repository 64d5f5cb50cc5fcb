"""What a stream gives its user: answers, and how it is going."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator

from host.progress import log
from host.runs.records import Record
from host.streaming.deployment import Deployment
from host.streaming.sources import Source
from testbed.link.standalone.listening import Packet
from testbed.streaming.battery import Costs, Ledger, Power, Rates
from testbed.streaming.receiver import Sender
from testbed.streaming.sensor import Sensor

SHOW_SECONDS = 0.25
BACKGROUND_TOLERANCE = 1.15


class Answer(Record):
    """`sensor` is the sender's address. `classes` are those that the certified λd lets in: none if `unknown`."""

    time_us: int
    sensor: int
    classes: list[str]
    unknown: bool


class Sensing(Record):
    """The sensor so far. `seconds` are on the events' clock, and `duty_cycle` is the share of them on air.

    late: events that came out of order. dropped: those of a camera that were not read in time.
    withheld: packets over the duty-cycle limit. failed: those of `packets` that met a fault of the radio.
    background: its latest level, where 1 is nominal.
    """

    seconds: float
    events: int
    late: int
    dropped: int
    stalls: int
    packets: int
    withheld: int
    failed: int
    duty_cycle: float
    background: float | None


class Heard(Record):
    """One sensor at the receiver. `missed` follows from the counters, so it leaves out misses since the last answer.

    level_db: the mean SNR of its recent packets. awake: the share of the time that it was listened for.
    """

    answers: int
    missed: int
    level_db: float | None
    awake: float


class Listening(Record):
    """The receiver so far. `duty_cycle` is the share of the time that its main receiver was on.

    gaps: breaks in the samples, by cause. They lasted `lost_seconds`, and `cut` packets short.
    skipped_seconds: plain noise that `run` accounted for by theory.
    """

    seconds: float
    sensors: dict[int, Heard]
    false_wake_ups: int
    duty_cycle: float
    gaps: dict[str, int]
    lost_seconds: float
    cut: int
    skipped_seconds: float
    certified_levels_db: tuple[float, float]


class Status(Record):
    """outside: what is now outside the certificate. warnings: the first time that each thing was.

    battery: the model's ledger for what has happened, where both ends are at hand. Torch modules have none.
    """

    link: str
    sensor: Sensing | None
    receiver: Listening | None
    outside: list[str]
    warnings: list[str]
    battery: Ledger | None


class Meter:
    """The ends of one command keep it up to date, and call `update` as they go."""

    def __init__(self, deployment: Deployment, show: Callable[[Status], None] | None) -> None:
        self._deployment, self._show, self._shown = deployment, show, 0.0
        self._classes = deployment.link.model.shape.class_list
        self._warnings: dict[str, str] = {}
        self._outside: list[str] = []
        self._costs: Costs | None = None
        self._sensing: tuple[Source, Sensor] | None = None
        self._senders: dict[int, Sender] = {}
        self._origin_us: int | None = None
        self.link, self.gaps = "", Counter[str]()
        self.failed = self.in_vain = self.cut = 0
        self.seconds = self.lost_seconds = self.skipped_seconds = 0.0

    def watch_sensor(self, source: Source, sensor: Sensor) -> None:
        self._sensing, self._backgrounds = (source, sensor), self._deployment.certified_backgrounds()

    def watch_receiver(self, senders: dict[int, Sender]) -> None:
        self._senders, self._levels = senders, self._deployment.certified_levels()

    def start(self, time_us: int) -> None:
        """Say when the stream began. Only the first call counts."""
        self._origin_us = time_us if self._origin_us is None else self._origin_us

    def answers(self, address: int, time_us: int, packet: Packet) -> Iterator[Answer]:
        """The packet's answer, unless the receiver slept through it."""
        if self._senders[address].take(1e-6 * (time_us - (self._origin_us or 0)), packet):
            inside = packet.scores <= self._deployment.setting["decide"]
            classes = [name for name, own in zip(self._classes, inside, strict=True) if own]
            self.update()
            yield Answer(time_us=time_us, sensor=address, classes=classes, unknown=not classes)

    def update(self) -> None:
        outside = dict(self._find_outside())
        self._outside = list(outside)
        for subject in sorted(outside.keys() - self._warnings.keys()):
            self._warnings[subject] = f"After {self.seconds:,.1f} s, {outside[subject]}"
            log.warning(self._warnings[subject])
        if self._show and time.monotonic() > self._shown + SHOW_SECONDS:
            self._shown = time.monotonic()
            self._show(self.status())

    def status(self) -> Status:
        sensor, receiver = self._sensor(), self._receiver()
        priced = self.seconds and not self._deployment.link.model.of_modules
        return Status(
            link=self.link,
            sensor=sensor,
            receiver=receiver,
            outside=self._outside,
            warnings=list(self._warnings.values()),
            battery=self._ledger(sensor, receiver) if sensor and receiver and priced else None,
        )

    def _find_outside(self) -> Iterator[tuple[str, str]]:
        if self._sensing and (level := self._sensing[1].tally.background) is not None:
            lowest, highest = self._backgrounds
            if not lowest / BACKGROUND_TOLERANCE <= level <= highest * BACKGROUND_TOLERANCE:
                tested = f"{lowest:g}" + f" to {highest:g}" * (highest > lowest)
                yield (
                    "background",
                    f"the background was {level:.2f} times the nominal one. {tested} was certified.",
                )
        for address, sender in self._senders.items():
            if excess := sender.beyond(*self._levels):
                side = "below the weakest" if excess < 0 else "above the strongest"
                yield (
                    f"level of sensor {address}",
                    (f"the level of sensor {address} was {abs(excess):.1f} dB {side} that was certified."),
                )

    def _sensor(self) -> Sensing | None:
        if not self._sensing:
            return None
        source, tally = self._sensing[0], self._sensing[1].tally
        return Sensing(
            **vars(source.tally),
            **{key: getattr(tally, key) for key in ("seconds", "packets", "withheld", "background")},
            failed=self.failed,
            duty_cycle=tally.airtime_seconds / (tally.seconds or 1),
        )

    def _receiver(self) -> Listening | None:
        if not self._senders:
            return None
        link, seconds = self._deployment.link, self.seconds or 1
        steps = (
            sum(own.steps for own in self._senders.values())
            + self.in_vain * link.demodulator.false_alarm_steps()
        )
        sensors = {
            address: Heard(
                answers=own.heard,
                missed=own.missed,
                level_db=own.level_db(),
                awake=1 - own.windows.slept(self.seconds) / seconds if own.windows else 1,
            )
            for address, own in self._senders.items()
        }
        return Listening(
            **{
                key: getattr(self, key)
                for key in ("seconds", "gaps", "lost_seconds", "cut", "skipped_seconds")
            },
            sensors=sensors,
            false_wake_ups=self.in_vain,
            duty_cycle=steps * link.demodulator.step_chips() / link.settings.chip_rate / seconds,
            certified_levels_db=self._levels,
        )

    def _ledger(self, sensor: Sensing, receiver: Listening) -> Ledger:
        deployment, ((address, sender),) = self._deployment, self._senders.items()
        self._costs = self._costs or Costs(deployment.link, deployment.setting)
        sent, heard, steps, in_vain = (
            x / self.seconds for x in (sensor.packets, sender.heard, sender.steps, self.in_vain)
        )
        rates = Rates(sent, heard, steps, in_vain, receiver.sensors[address].awake)
        return self._costs.ledger(deployment.config.power or Power(), rates)


class Answers(Iterator[Answer]):
    """A stream's answers, made as they are read. It holds the bench until they end, or until it is closed."""

    def __init__(self, answers: Generator[Answer, None, None], meter: Meter) -> None:
        self._answers, self._meter = answers, meter

    def __next__(self) -> Answer:
        return next(self._answers)

    @property
    def status(self) -> Status:
        return self._meter.status()

    def close(self) -> None:
        self._answers.close()

    def __enter__(self) -> "Answers":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
