"""The link's durations and its channel. Defaults are the paper's, where it gives one."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from testbed.units import milliseconds

MAX_STEPS = 1_024
MAX_TAPS = 512


class Settings(BaseModel):
    """An immutable group of settings that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Presets(Settings):
    """Settings whose defaults depend on their `name`. Those that the user left out still count as unset."""

    def presets(self) -> dict[str, Any]:
        return {}

    def model_post_init(self, _: Any) -> None:
        vars(self).update({key: x for key, x in self.presets().items() if key not in self.model_fields_set})


SAMPLES_PER_CHIP = 3  # On every radio that works in samples.
# Cycles a chip that the standalone receiver searches. 50 ppm of 2.45 GHz is 0.092 at 4 MS/s.
MAX_CARRIER = 0.105
ADDRESSES = 16  # Of the standalone link.

AIDED_LINKS = "ideal", "paper"  # They are given timing and carrier.
# Settings that only those have, and settings that only the others have.
AIDED_ONLY = (
    "wake_steps",
    "guard_steps",
    "wake_delay",
    "combine_paths",
    "sleep_again",
    "pilot_threshold",
    "answers_asleep",
)
STANDALONE_ONLY = (
    "packet_steps",
    "run_chips",
    "pilot_chips",
    "start_up_steps",
    "wake_noise_figure_db",
    "ppm",
    "frequency_hz",
    "sample_rate",
)
# Settings that only some of the links that stand alone have.
OWNERS = {"prefix_chips": ("ofdm-analog", "ofdm-digital", "label"), "spike_bits": ("ofdm-digital",)}
LINK_PRESETS: dict[str, dict[str, Any]] = {
    "standalone": {"background_adds": True},
    "ofdm-analog": {"background_adds": True},
    "ofdm-digital": {"background_adds": True},
    "label": {"background_adds": True, "stop_early": False},
    "ideal": {},
    "paper": {
        "trigger": "cusum",
        "wake_steps": 2,
        "combine_paths": False,
        "sleep_again": False,
        "stop_early": False,
        "answers_asleep": True,
    },
}


def _foreign(name: str) -> dict[str, str]:
    """The settings that a link does not have, each with a link that has it."""
    aided = name in AIDED_LINKS
    foreign = dict.fromkeys(STANDALONE_ONLY, "standalone") if aided else dict.fromkeys(AIDED_ONLY, "ideal")
    return foreign | {key: owners[0] for key, owners in OWNERS.items() if name not in owners}


def link_name(given: dict[str, Any]) -> Any:
    """The link that `[link]` settings mean. Without a name, a setting that only `ideal` has chooses that."""
    return given.get(
        "name", "ideal" if given.keys() & AIDED_ONLY else LinkSettings.model_fields["name"].default
    )


class LinkSettings(Presets):
    """Which link, with its frame and its receiver. These can change without retraining."""

    name: Literal["standalone", "ofdm-analog", "ofdm-digital", "label", "ideal", "paper"] = Field(
        "standalone", description="Which parts the link is made of"
    )
    frame_steps: int = Field(60, ge=8, le=MAX_STEPS, description="Steps that the sensor watches, Lmax")
    signal_steps: int = Field(40, ge=1, description="Steps of the signal of interest, Lsig")
    noise_rate: float = Field(0.02, gt=0, le=0.5, description="Chance of a noise event per input and step")
    background_adds: bool = Field(False, description="The background goes on during a signal, as on a camera")
    trigger: Literal["adaptive", "cusum"] = Field(
        "adaptive",
        description="The sensor's change detector: one that follows the background, or the paper's",
    )
    wake_steps: int = Field(6, ge=1, le=32, description="Pulses of the wake-up signal, one a step, Lw")
    wake_address: int = Field(0, ge=0, le=255, description="Which wake-up code the receiver answers to")
    guard_steps: int = Field(3, ge=0, description="Silence between wake-up signal and pilots, Ld")
    wake_delay: int = Field(2, ge=0, description="Steps from detection until the main receiver is on")
    combine_paths: bool = Field(True, description="The correlator adds the energy of all fingers")
    sleep_again: bool = Field(True, description="The main receiver sleeps when it finds no pilots")
    stop_early: bool = Field(True, description="Replay may switch the receiver off once a class leads")
    answers_asleep: bool = Field(
        False,
        description="A frame that is not heard is scored as a silent decoder's, and is not simply an error",
    )
    pilot_threshold: float = Field(0.35, gt=0, description="Pilots count as found above this; 1 is nominal")
    packet_steps: int | None = Field(
        None, ge=1, le=MAX_STEPS, description="The longest packet that is tried; without it, signal_steps"
    )
    run_chips: int = Field(
        16, ge=8, le=64, multiple_of=4, description="The wake-up signal is on or off for this long at a time"
    )
    pilot_chips: int = Field(40, ge=24, le=256, description="Pulses of the pilots, one a chip")
    start_up_steps: int = Field(
        2, ge=0, le=64, description="Steps that each start of the main receiver costs"
    )
    wake_noise_figure_db: float = Field(
        0.0, ge=0, le=30, description="How much noisier the wake-up receiver is than the main one"
    )
    ppm: float = Field(
        50.0, ge=0, le=100, description="The most that the two ends' carriers and clocks differ by"
    )
    frequency_hz: float = Field(
        2.45e9, gt=0, le=1e12, description="The carrier. On a Pluto it is the Pluto's"
    )
    sample_rate: float = Field(
        4e6, ge=1e3, le=1e11, description="Three samples make a chip. An SDR's own rules"
    )
    prefix_chips: int = Field(
        8, ge=4, le=128, description="An OFDM symbol's cyclic prefix, which outlasts the echoes"
    )
    spike_bits: int | None = Field(
        None, ge=1, le=8, description="Of a graded spike on ofdm-digital; without it, the model's"
    )

    @property
    def stands_alone(self) -> bool:
        """Whether the receiver finds timing, carrier and level by itself."""
        return self.name not in AIDED_LINKS

    @property
    def longest_packet(self) -> int:
        return min(self.packet_steps or self.signal_steps, self.frame_steps)

    @property
    def chip_rate(self) -> float:
        return self.sample_rate / SAMPLES_PER_CHIP

    @property
    def max_carrier_error(self) -> float:
        """In cycles a chip."""
        return 1e-6 * self.ppm * self.frequency_hz / self.chip_rate

    def presets(self) -> dict[str, Any]:
        return LINK_PRESETS[self.name]

    def renamed(self, name: str) -> "LinkSettings":
        """The link of that name, with those of the given settings that it has too."""
        given = self.model_dump(exclude_unset=True, exclude=set(_foreign(name)))
        return LinkSettings(**given | {"name": name})

    def caveat(self) -> str:
        """What a certificate must say of this link."""
        if self.stands_alone:
            return (
                f"It found timing, carrier and level from each packet, at {self.sample_rate / 1e6:g} MS/s, which is "
                f"the only rate covered. The sim and loopback radios draw errors of up to {self.ppm:g} ppm for every "
                "frame. Any other has only its own errors, so one device that sends to itself tests none."
            ) + (self.name == "label") * (
                f" The sensor ran both networks for {self.longest_packet} steps and sent one class. The energy is the "
                "receiver's alone, and leaves that work out."
            )
        return "It was given the timing and the carrier, which a device would have to find."

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        named = isinstance(given, dict) and given.keys() & AIDED_ONLY
        return given | {"name": link_name(given)} if named else given

    @model_validator(mode="after")
    def _fits(self) -> "LinkSettings":
        if self.signal_steps > self.frame_steps:
            raise ValueError("signal_steps must not exceed frame_steps")
        if self.wake_delay > self.guard_steps:
            raise ValueError("wake_delay must not exceed guard_steps, or the pilots are always missed")
        for key, other in _foreign(self.name).items():
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(
                    f'the {self.name} link has no {key}. Remove it, or set name = "{other}" in [link]'
                )
        if self.stands_alone and self.wake_address >= ADDRESSES:
            raise ValueError(
                f"the {self.name} link has {ADDRESSES} addresses. Choose a wake_address below that"
            )
        if self.stands_alone and self.max_carrier_error > MAX_CARRIER:
            excess = self.max_carrier_error / MAX_CARRIER
            rate = math.ceil(self.sample_rate * excess / 1e5) / 10
            raise ValueError(
                f"{self.ppm:g} ppm of {self.frequency_hz / 1e6:,.0f} MHz is more than the receiver finds at "
                f"{self.sample_rate / 1e6:g} MS/s. Raise sample_rate to {rate:g}e6, "
                f"or, if the radios' clocks are that close, set ppm = {math.floor(self.ppm / excess)} in [link]"
            )
        return self


class BackgroundSettings(Settings):
    """What the sensor sees when nothing happens, whatever its trigger assumes."""

    scale: float = Field(1.0, ge=0.01, le=10, description="Times the nominal background")
    spread: float | None = Field(
        None, ge=1, le=4, description="Silent frames have a background up to so many times weaker or stronger"
    )
    recordings: tuple[str, ...] = Field((), description="Files or folders of the sensor's own background")


class Neighbour(Settings):
    """Another sensor, which sends packets of random spikes at random times."""

    address: int = Field(ge=0, lt=ADDRESSES, description="Its wake-up address")
    per_second: float = Field(1.0, gt=0, le=1_000, description="Its packets")
    level_db: float = Field(0.0, ge=-60, le=30, description="Against the link's own nominal level")
    steps: int = Field(10, ge=1, le=MAX_STEPS, description="Of data in each packet")


class Interference(Settings):
    """A SigMF recording, or bursts of white noise."""

    recording: str | None = Field(None, min_length=1, description="A SigMF file")
    duration: str | None = Field(None, description='In its place, the length of a burst, such as "0.2 ms"')
    per_second: float | None = Field(
        None, gt=0, le=1e5, description="How often it starts, at random. Without it, it plays in a loop"
    )
    level_db: float = Field(
        0.0, ge=-60, le=30, description="Its mean power in the link's band, against a pulse's"
    )
    offset_hz: float = Field(0.0, description="How far the link lies above the recording's centre")

    @model_validator(mode="after")
    def _one_kind(self) -> "Interference":
        if (self.recording is None) == (self.duration is None):
            raise ValueError("give either a recording or the duration of a burst")
        if self.duration is not None:
            milliseconds(self.duration)
        return self


class ChannelSettings(Presets):
    """An emulated channel."""

    name: str = Field("tdl-a", description="tdl-a to tdl-e, street-canyon, none, or a file")
    paths: Annotated[int, Field(ge=1, le=MAX_TAPS)] | Literal["all"] = Field(
        6, description='How many of the strongest paths are kept, or "all"'
    )
    snr_db: float = Field(10.0, ge=-30, le=100, description="Pulse energy over noise variance per chip")
    add_noise: bool = Field(True, description="Without it, the only noise is the receiver's own")
    chip_seconds: float | None = Field(
        None, ge=1e-12, le=1, description="Sample true delays at this chip duration, not one path a chip"
    )
    delay_spread_seconds: float = Field(1e-7, gt=0, le=1, description="RMS delay spread of a TDL profile")
    scale_links: bool = Field(
        False, description="Each link of a file has unit power, and not just the median one"
    )
    neighbours: tuple[Neighbour, ...] = Field(
        (), max_length=ADDRESSES, description="Other sensors on the air"
    )
    interference: tuple[Interference, ...] = Field((), max_length=8, description="What else is on it")

    def presets(self) -> dict[str, Any]:
        """A user's file is taken as it is."""
        if self.name == "street-canyon":
            return {"scale_links": True}
        return {} if self.name == "none" or self.name.startswith("tdl-") else {"paths": "all"}
