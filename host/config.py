"""Everything that can be set, in a bench file or by an option."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field, InstanceOf, PlainSerializer, ValidationError, model_validator

from drivers.bursts import RESENDS
from drivers.gnuradio import FlowgraphSettings
from drivers.pluto.settings import PlutoSettings, Uri
from drivers.virtual_pluto.settings import VirtualSettings
from host.bench.npus import LoihiSettings, NpuName
from host.nodes.settings import SIDES, NodeSettings
from testbed.calibration.goals import PromiseSettings
from testbed.data.programs import ProgramData
from testbed.data.settings import Clips, Files, Reading
from testbed.networks.model import Model
from testbed.networks.settings import Architecture, TrainingSettings
from testbed.parts import Part
from testbed.provenance import PartRecord
from testbed.settings import (
    AIDED_LINKS,
    BackgroundSettings,
    ChannelSettings,
    LinkSettings,
    Settings,
    link_name,
)
from testbed.streaming.battery import Power

DEFAULT_SAMPLES = {"paper": 6_000, "replay": 2_000}
LIKE_SAMPLES = 1_330  # Of a run that learns from others. With the default promises, a third fewer frames.
# Their receivers have noise of their own, and their path has a gain to measure.
SAMPLED_RADIOS = "virtual-pluto", "pluto", "gnuradio"
# The tables that only some radios read, and those radios.
RADIO_TABLES: dict[str, tuple[str, ...]] = {
    "pluto": ("pluto", "virtual-pluto"),
    "virtual_pluto": ("virtual-pluto",),
    "gnuradio": ("gnuradio",),
}

RadioName = Literal["loopback", "sim", "virtual-pluto", "pluto", "gnuradio", "own"]
# A program's samples or model have no path, so a run holds this in its place.
GIVEN_DATA = "<given by a program>"
Data = Annotated[
    Annotated[str, Field(min_length=1)] | InstanceOf[ProgramData],
    PlainSerializer(lambda data: data if isinstance(data, str) else GIVEN_DATA),
]


GivenModel = Annotated[
    Annotated[str, Field(min_length=1)] | InstanceOf[Model],
    PlainSerializer(lambda model: model if isinstance(model, str) else GIVEN_DATA),
]
# A run keeps only the record of a part.
OwnPart = Annotated[
    InstanceOf[Part] | PartRecord,
    PlainSerializer(
        lambda part: (part if isinstance(part, PartRecord) else PartRecord.of(part)).model_dump()
    ),
]


class Config(Settings):
    """A bench, and what to certify on it."""

    radio: RadioName = Field("loopback", description="What carries the chips")
    uri: Uri | None = Field(
        None, description="The Pluto, or the one that transmits; without it, the one on USB"
    )
    rx_uri: Uri | None = Field(None, description="A second Pluto, which receives")
    resends: int = Field(RESENDS, ge=0, le=20, description="Of one burst, after faults of the transport")
    keep_iq: bool = Field(False, description="Store the receiver's samples, for `testbed export`")
    npu: NpuName = Field("auto", description="What runs the spiking networks")
    model: GivenModel = Field("nmnist", description="A shipped model's name, or a file")
    data: Data | None = Field(
        None, description="A data set's folder or zip file; without it, the embedded digits"
    )
    method: Literal["replay", "paper"] = Field("replay", description="How candidates are tested on air")
    alpha: float = Field(0.1, gt=0, lt=1, description="The miscoverage to certify, α")
    delta: float = Field(0.05, gt=0, lt=1, description="The chance that the certificate is wrong, δ")
    gamma: float = Field(10.0, ge=0, le=1e9, description="Receiver-on steps that one class in a set costs, γ")
    samples: int | None = Field(None, ge=1, description="Samples on air; 2,000 for replay, 6,000 for paper")
    twin_samples: int = Field(6_000, ge=1, description="The most samples that the twin takes")
    shortlist: int = Field(8, ge=1, le=64, description="Settings that replay tests, m")
    in_order: bool = Field(False, description="Replay tests them as a fixed sequence; true with like")
    like: tuple[str, ...] = Field((), max_length=64, description="Other sites' runs to learn from")
    seed: int = Field(0, ge=0, lt=1 << 63, description="Seed of everything that is emulated or drawn")
    clips: Clips = Clips()
    files: Files = Files()
    promise: PromiseSettings = PromiseSettings()
    link: LinkSettings = LinkSettings()
    background: BackgroundSettings = BackgroundSettings()
    parts: dict[str, OwnPart] = Field({}, description="Parts of your own, by their role")
    channel: ChannelSettings = ChannelSettings()
    twin_channel: ChannelSettings = ChannelSettings()
    pluto: PlutoSettings = PlutoSettings()
    virtual_pluto: VirtualSettings = VirtualSettings()
    gnuradio: FlowgraphSettings = FlowgraphSettings()
    nodes: NodeSettings = NodeSettings()
    loihi: LoihiSettings = LoihiSettings()
    power: Power | None = None
    architecture: Architecture = Architecture()
    training: TrainingSettings = TrainingSettings()

    @property
    def reading(self) -> Reading:
        return Reading(self.clips, self.files, self.link.signal_steps)

    @property
    def unread_tables(self) -> set[str]:
        """Those of the other radios."""
        return {table for table, radios in RADIO_TABLES.items() if self.radio not in radios}

    @model_validator(mode="before")
    @classmethod
    def _dependent_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The method chooses the link. The twin follows the real channel, but with another profile.

        A URI, or a node for a side, chooses the Pluto. Where a room is the channel, no noise is added unless
        an SNR is asked for.
        """
        nodes = given.get("nodes")
        on_nodes = isinstance(nodes, dict) and any(map(nodes.get, SIDES))
        if given.get("uri") or given.get("rx_uri") or on_nodes:
            given = {"radio": "pluto"} | given
        link, real, twin = (given.get(table, {}) for table in ("link", "channel", "twin_channel"))
        if isinstance(link, dict) and given.get("method") == "paper":
            given = given | {"link": {"name": "paper"} | link}
        given = _at_one_rate(given)
        if isinstance(real, dict) and isinstance(twin, dict):
            other = "tdl-a" if real.get("name") == "tdl-c" else "tdl-c"
            believed = real | {"name": other, "add_noise": True}
            # A file's chips say nothing of a profile's delay spread, which at 2 ns would span hundreds of them.
            if not (
                str(real.get("name", "tdl")).startswith("tdl")
                or "name" in twin
                or "delay_spread_seconds" in real | twin
            ):
                believed.pop("chip_seconds", None)
            given = given | {"twin_channel": believed | twin}
            if given.get("radio") in SAMPLED_RADIOS and real.get("name") == "none":
                given = given | {"channel": {"add_noise": "snr_db" in real} | real}
        return given


def _at_one_rate(given: dict[str, Any]) -> dict[str, Any]:
    """A link that stands alone sets the SDRs' sample rate, unless the one in use has its own, which then rules."""
    link = given.get("link", {})
    tables = {"pluto": given.get("pluto", {}), "gnuradio": given.get("gnuradio", {})}
    if not all(isinstance(own, dict) for own in (link, *tables.values())) or link_name(link) in AIDED_LINKS:
        return given
    rate = {"sample_rate": link.get("sample_rate", LinkSettings.model_fields["sample_rate"].default)}
    tables = {name: rate | own for name, own in tables.items()}
    with suppress(ValidationError):  # It is reported with its table.
        if given.get("radio") == "gnuradio":
            link = link | FlowgraphSettings(**tables["gnuradio"]).model_dump(include={"sample_rate"})
        elif given.get("radio") in SAMPLED_RADIOS:
            link = link | PlutoSettings(**tables["pluto"]).model_dump(include={"sample_rate", "frequency_hz"})
    return given | tables | {"link": link}
