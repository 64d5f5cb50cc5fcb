"""A finished run, opened so that its certified link can be used."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from host.bench_file import anchored, merge_tables, read_bench
from host.calibration.goal import promised
from host.config import Config
from host.own_parts import gather_parts
from host.runs.finished import Finished
from host.runs.run import RunLike
from host.scope import describe_link
from host.wording import is_success
from testbed.errors import InputError
from testbed.link.standalone.parts import PacketModulator, PacketReceiver
from testbed.links import Link
from testbed.networks.model import load_model
from testbed.settings import ADDRESSES, ChannelSettings
from testbed.streaming.receiver import Sender, expected_levels
from testbed.streaming.windows import Windows
from testbed.thresholds import Thresholds

MAX_SENSORS = 8
DUTY_CYCLE = 0.01
QUIETEST_DB = 100.0


@dataclass(frozen=True)
class Deployment:
    """`config` is the run's own bench, with what the user laid over it."""

    finished: Finished
    config: Config
    link: Link

    @classmethod
    def open(cls, run: RunLike, bench: str | Path | None, settings: dict[str, Any]) -> "Deployment":
        finished = open_certified(run)
        config = laid_over(finished, bench, settings)
        link = finished.link(config)
        if not isinstance(link.modulator, PacketModulator) or not isinstance(
            link.demodulator, PacketReceiver
        ):
            raise InputError(
                "A stream needs the standalone link's packet, and this run's own modulator or demodulator has "
                "another. Derive yours from PacketModulator or PacketReceiver."
            )
        return cls(finished, config, link)

    @property
    def setting(self) -> Thresholds:
        return self.finished.certificate.thresholds

    def senders(self, addresses: Sequence[int] | None, windows: float | None) -> dict[int, Sender]:
        """A record for each sensor that is listened for, by default the certified one."""
        addresses = [self.config.link.wake_address] if addresses is None else list(addresses)
        if not 0 < len(addresses) <= MAX_SENSORS or len(set(addresses)) < len(addresses):
            raise InputError(f"A receiver serves 1 to {MAX_SENSORS} sensors. Give each address once.")
        if windows is not None and not 0 < windows < 1:
            raise InputError(
                f"--windows is the share of packets that may be missed, such as 0.05, but it is {windows:g}."
            )
        return {require_address(own): Sender(Windows(windows) if windows else None) for own in addresses}

    def describe_end(self, addresses: Sequence[int]) -> str:
        """What `send` and `listen` can say of the link, of which they see one end."""
        certified = self.finished.config
        text = (
            "One end alone emulates nothing, and cannot tell whether its path is the certified one. That was: "
            + describe_link(certified.channel, self.finished.folder.radio() or {})
        )
        if set(addresses) != {certified.link.wake_address}:
            text += (
                f" It was tested at address {certified.link.wake_address}. Other addresses have other codes."
            )
        return text

    def certified_levels(self) -> tuple[float, float]:
        """The mean SNRs that the receiver reads at the weakest and the strongest level that were certified."""
        certified = self.finished.config
        levels = promised(certified).levels()
        snr_db = total_snr_db(certified.channel, self.finished.folder.radio())
        alone = {"snr_db": snr_db, "add_noise": True, "neighbours": (), "interference": ()}
        channel = certified.channel.model_copy(update=alone)
        lowest, highest = expected_levels(self.link, self.setting, channel, (min(levels), max(levels)))
        return lowest, highest

    def certified_backgrounds(self) -> tuple[float, float]:
        """The weakest and the strongest background of the silent frames, as `SensorTally.background` counts."""
        tested = self.finished.plan.background
        return tested.scale / tested.spread, tested.scale * tested.spread


def open_certified(run: RunLike) -> Finished:
    """A run whose certificate carries over to a stream."""
    finished = Finished.open(run)
    certificate, path = finished.certificate, finished.folder.path
    if not finished.config.link.stands_alone:
        raise InputError(
            f"{path} certified the {certificate.link} link, whose receiver is given the timing and the carrier, so it "
            "cannot listen to a stream. Calibrate with --link standalone."
        )
    if certificate.exploration:
        raise InputError(
            f"{path} is an exploration, which reuses another run's captures and promises nothing. "
            "Calibrate its settings in a run of their own."
        )
    if not is_success(certificate):
        raise InputError(f"{path} certified nothing, so it has no thresholds to use. Calibrate again.")
    return finished


def laid_over(finished: Finished, bench: str | Path | None, settings: dict[str, Any]) -> Config:
    """The run's bench under a bench file, and both under `settings`. A URI chooses the Pluto."""
    merged: dict[str, Any] = {}
    if bench is not None:
        merged = gather_parts(read_bench(bench), Path(bench).parent, finished.config.model_dump()["parts"])
    if merged.get("model") == finished.config.model:
        del merged["model"]
    elif isinstance(
        merged.get("model"), str
    ):  # It may be the run's own in another place, which its digest shows.
        merged["model"] = load_model(merged["model"])
    given = {key: value for key, value in settings.items() if value is not None}
    merged = merge_tables(merged, anchored(given, Path.cwd()))
    if merged.get("uri") or merged.get("rx_uri"):
        merged = {"radio": "pluto"} | merged
    config = finished.bench_config(merged)
    certified = finished.config.link.model_dump(exclude={"frequency_hz"})
    for key, value in certified.items():
        if getattr(config.link, key) != value:
            raise InputError(
                f"The run was certified with {key} = {value}, and this bench has {getattr(config.link, key)}. "
                "Set it back, or calibrate on this bench."
            )
    return config


def total_snr_db(channel: ChannelSettings, radio: dict[str, Any] | None) -> float:
    """Of the noise that is added and the receiver's own. `radio` is the radio's description."""
    own_db = (radio or {}).get("receiver_snr_db", QUIETEST_DB)
    return -10 * math.log10(10 ** (-own_db / 10) + channel.add_noise * 10 ** (-channel.snr_db / 10))


def require_address(address: int) -> int:
    if address not in range(ADDRESSES):
        raise InputError(f"A sensor's address is 0 to {ADDRESSES - 1}, and not {address!r}.")
    return int(address)


def require_duty_cycle(duty_cycle: float) -> None:
    if not 0 < duty_cycle <= 1:
        raise InputError(
            f"--duty-cycle is a share of the time, such as 0.01 for 1%, but it is {duty_cycle:g}."
        )


def require_seconds(seconds: float | None) -> float:
    """How long a command may go on for."""
    if seconds is not None and not seconds > 0:
        raise InputError(f"--seconds must be above 0, but it is {seconds:g}.")
    return math.inf if seconds is None else seconds
