"""A link is a named choice of parts, any of which a user may replace."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from testbed.batches import samples_at_once
from testbed.data.dataset import Dataset
from testbed.data.events import Events
from testbed.errors import InputError
from testbed.link.background import Recorded
from testbed.link.channel import Channel
from testbed.link.decision import Lead, LogLoss
from testbed.link.impulses import ImpulseModulator, RakeReceiver
from testbed.link.interference import Interferer
from testbed.link.members import MeanLogLoss
from testbed.link.ofdm.label import LabelDetector, LabelModulator, LabelReceiver
from testbed.link.ofdm.spikes import OfdmDetector, OfdmModulator, OfdmReceiver
from testbed.link.standalone.neighbours import OtherSensor
from testbed.link.standalone.parts import EnvelopeDetector, PacketModulator, PacketReceiver
from testbed.link.triggers import TRIGGERS
from testbed.link.wake_up import Correlator
from testbed.networks.model import Model
from testbed.parts import Acquired, Demodulator, Modulator, Part, Score, StopRule, Trigger, WakeUp
from testbed.provenance import digest_of
from testbed.settings import ChannelSettings, LinkSettings
from testbed.thresholds import DECIDE, PACKET, Grid, Threshold, Thresholds, combinations, short_decimal

ROLES: dict[str, type[Part]] = {
    "trigger": Trigger,
    "modulator": Modulator,
    "wake_up": WakeUp,
    "demodulator": Demodulator,
    "stop_rule": StopRule,
    "score": Score,
}
STAGES = ("trigger", "modulator"), ("wake_up", "demodulator"), ("stop_rule", "score")
FIT_SAMPLES = 1_000  # Of the twin's, that parts learn from.
MAX_SETTINGS, MAX_DECIDES = 20_000, 255


def fit_examples(data: Dataset, indices: np.ndarray) -> Events:
    """What `Link.fit` learns from: the first of these samples, and fewer of a busy sensor."""
    return data.read(indices[: min(FIT_SAMPLES, samples_at_once(data))])


def _impulse_radio(settings: LinkSettings) -> tuple[Part, ...]:
    return TRIGGERS[settings.trigger](), ImpulseModulator(), Correlator(), RakeReceiver(), Lead(), LogLoss()


def _packets(*radio: Callable[[], Part]) -> Callable[[LinkSettings], tuple[Part, ...]]:
    """A link that stands alone, with this modulator, wake-up receiver and demodulator."""

    def parts(settings: LinkSettings) -> tuple[Part, ...]:
        trigger, *_, stop_rule, score = _impulse_radio(settings)
        return trigger, *(part() for part in radio), stop_rule, score

    return parts


# The parts of each link, in the order of `ROLES`. Their settings' defaults are in `testbed.settings`.
LINKS: dict[str, Callable[[LinkSettings], tuple[Part, ...]]] = {
    "standalone": _packets(PacketModulator, EnvelopeDetector, PacketReceiver),
    "ofdm-analog": _packets(OfdmModulator, OfdmDetector, OfdmReceiver),
    "ofdm-digital": _packets(OfdmModulator, OfdmDetector, OfdmReceiver),
    "label": _packets(LabelModulator, LabelDetector, LabelReceiver),
    "ideal": _impulse_radio,
    "paper": _impulse_radio,
}


@dataclass(frozen=True)
class Link:
    """A model, with the parts around it attached to it. `own` are the digests of those that a user brought."""

    model: Model
    settings: LinkSettings
    trigger: Trigger
    modulator: Modulator
    wake_up: WakeUp
    demodulator: Demodulator
    stop_rule: StopRule
    score: Score
    own: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: Model, settings: LinkSettings, own: Mapping[str, Part] | None = None) -> "Link":
        """The link that `settings` name, with the user's `own` parts in their roles. It is not yet fitted."""
        parts = dict(zip(ROLES, LINKS[settings.name](settings), strict=True))
        parts |= ({"score": MeanLogLoss()} if model.members > 1 else {}) | dict(own or {})
        attached: dict[str, Any] = {role: parts[role].attached(model, settings, {}) for role in ROLES}
        link = cls(model, settings, **attached, own=tuple(map(digest_of, (own or {}).values())))
        link._check_thresholds()
        if settings.stands_alone and type(link.wake_up).false_alarm_rate is WakeUp.false_alarm_rate:
            raise InputError(
                f"{type(link.wake_up).__name__} must override false_alarm_rate on this link. Only a moment around "
                "each packet goes on air, so the false wake-ups of the silence between would cost nothing."
            )
        return link

    def parts(self) -> Iterator[tuple[str, Part]]:
        return ((role, getattr(self, role)) for role in ROLES)

    def fit(self, events: Events, background: Recorded | None = None) -> dict[str, np.ndarray]:
        """What all parts learn from `events`, and the trigger from a `background`, as `role.name`."""
        arrays = {f"{role}.{name}": a for role, part in self.parts() for name, a in part.fit(events).items()}
        if background:
            trigger = self.with_fitted(arrays).trigger
            learned = trigger.fit_background(background.tiles(trigger.lead_in + self.settings.frame_steps))
            arrays |= {f"trigger.{name}": a for name, a in learned.items()}
        return arrays

    def with_fitted(self, arrays: Mapping[str, np.ndarray]) -> "Link":
        def own(role: str) -> dict[str, np.ndarray]:
            return {name.partition(".")[2]: a for name, a in arrays.items() if name.startswith(f"{role}.")}

        fitted: dict[str, Any] = {r: p.attached(self.model, self.settings, own(r)) for r, p in self.parts()}
        return replace(self, **fitted)

    def channel(self, settings: ChannelSettings) -> Channel:
        """That channel between this link's antennas, with whatever else is on it."""
        channel = Channel(settings, *self.modulator.antennas())
        if (settings.neighbours or settings.interference) and not isinstance(self.modulator, PacketModulator):
            raise InputError(
                "Only links that stand alone have neighbours and interference. Use --link standalone."
            )
        for neighbour in settings.neighbours:
            if neighbour.address == self.settings.wake_address:
                raise InputError(
                    f"A neighbour has the link's own address, {neighbour.address}, so the receiver would answer "
                    "all its packets as this sensor's. Give every sensor an address of its own."
                )
            modulator: Any = self.at_address(neighbour.address).modulator
            channel.emitters.append(OtherSensor(neighbour, modulator, channel))
        channel.emitters += [Interferer(own, self.settings.chip_rate) for own in settings.interference]
        return channel

    def at_address(self, address: int) -> "Link":
        """The same link, for the sensor that has this wake-up address."""
        settings = self.settings.model_copy(update={"wake_address": address})
        moved: dict[str, Any] = {r: p.attached(self.model, settings, p.fitted) for r, p in self.parts()}
        return replace(self, settings=settings, **moved)

    def thresholds(self) -> list[Threshold]:
        """In the order in which they are printed."""
        sensor, receiver, decision = self._declared()
        return [*sensor, *receiver, self.score.decide(), *decision]

    def grid(self, coarse: bool = False) -> Grid:
        """Every combination of the parts' own grids."""

        def values(own: Threshold) -> np.ndarray:
            return np.unique(np.asarray(own.coarse if coarse and own.coarse is not None else own.grid, float))

        sensor, receiver, decision = (
            combinations({own.name: values(own) for own in stage}) for stage in self._declared()
        )
        return Grid(sensor, receiver, decision, tuple(values(self.score.decide()).tolist()))

    def decides(self) -> list[float]:
        """The finite values of λd's grid, as short decimals."""
        return sorted({short_decimal(x, np.zeros(0), 5) for x in self.grid().decide if math.isfinite(x)})

    def grid_of(self, settings: Sequence[Thresholds]) -> Grid:
        """The smallest grid that holds `settings`."""
        sensor, receiver, decision = (
            tuple(dict.fromkeys(Thresholds({own.name: one[own.name] for own in stage}) for one in settings))
            for stage in self._declared()
        )
        return Grid(sensor, receiver, decision)

    def longest(self, settings: Sequence[Thresholds]) -> int | None:
        """The most steps of data that any of `settings` reads, where a packet may end there."""
        steps = max(setting.get(PACKET, math.inf) for setting in settings)
        return int(steps) if steps < math.inf else None

    def false_wake_up_steps(self, setting: Thresholds) -> float:
        """What noise is expected to cost the main receiver in a frame's real time, most of which is not sent."""
        seconds = 1e-6 * self.model.shape.step_us * self.settings.frame_steps
        alarms = seconds * self.wake_up.false_alarm_rate(**self.wake_up.own(setting))
        return alarms * self.demodulator.false_alarm_steps()

    def acquire(self, chips: np.ndarray, setting: Thresholds) -> Acquired:
        """Wake up and look for pilots in a capture's `chips`, at one `setting`."""
        alarms = self.wake_up.alarms(self.wake_up.measure(chips[:, 0], None)[0], setting)
        main = self.demodulator
        return main.acquire(main.search(chips, alarms), alarms, **main.own(setting))

    def secure(self) -> Thresholds:
        """Never wake, and answer every class."""
        return Thresholds({own.name: math.inf for own in self.thresholds()}) | self._plain_values()

    def always_on(self) -> Thresholds:
        """Trigger and wake-up receiver bypassed, and no early stop."""
        bypassed = {own.name: -math.inf for part in (self.trigger, self.wake_up) for own in part.thresholds()}
        return self.secure() | bypassed

    def _plain_values(self) -> dict[str, float]:
        """A value for each threshold that is no detector's, and so has no meaning at ∞."""
        others = self.modulator, self.demodulator, self.score
        return {own.name: float(own.grid[0]) for part in others for own in part.thresholds()}

    def _declared(self) -> list[list[Threshold]]:
        stages = [[own for role in stage for own in getattr(self, role).thresholds()] for stage in STAGES]
        if lengths := self.modulator.packet_steps():
            meaning = "the sensor buffers this many steps, and sends them as one packet"
            stages[-1].append(Threshold(PACKET, lengths, meaning, "Lpkt", coarse=lengths[-1:]))
        return stages

    def _check_thresholds(self) -> None:
        declared = self.thresholds()
        for name, count in Counter(own.name for own in declared).items():
            if count > 1 or not name.isidentifier() or name.startswith("_") or hasattr(Thresholds, name):
                raise InputError(
                    f"A part calls a threshold {name!r}, which is taken or is no name. Rename it."
                )
        for own in declared:
            if not len(own.grid) or np.isnan(np.asarray(own.grid, float)).any():
                raise InputError(f"The grid of the threshold {own.name} must be one or more numbers.")
        settings = math.prod(len(own.grid) for own in declared if own.name != DECIDE)
        if settings > MAX_SETTINGS or len(self.score.decide().grid) > MAX_DECIDES:
            raise InputError(
                f"The parts' grids make {settings:,} settings. The limits are {MAX_SETTINGS:,}, and "
                f"{MAX_DECIDES} values of λd. Shorten a grid."
            )
