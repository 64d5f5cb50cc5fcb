"""The radio at one end of the link, or the SigMF recording that stands in for it."""

import hashlib
import math
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np
from sigmf import SigMFFile

from drivers import gnuradio_streaming
from drivers.framing.layout import IF
from drivers.pluto.finding import load_libiio
from drivers.pluto.streaming import PlutoSender, listen_to
from drivers.pluto.unit import open_unit
from drivers.streams import Gap, read_ahead
from host.commands.export_sigmf import sigmf_paths
from host.config import Config
from host.files import require_new, whole_file, write_whole
from testbed.errors import Error, InputError
from testbed.iq import Recording
from testbed.settings import LinkSettings

LEAD_SAMPLES = 192  # Of silence on either side of a packet in a recording.
MAX_BACKLOG_SAMPLES = 1 << 23
QUIETEST_PEAK = 1 / 16  # Of full scale. A recording that stays below it is amplified.

Samples = Generator[np.ndarray | Gap | None, None, None]  # complex64 with full scale at 1. None: nothing yet.


class Outlet(Protocol):
    def send(self, time_us: int, samples: np.ndarray) -> bool:
        """Whether a packet, which is due at this time on the events' clock, went out."""


def check_end(config: Config, side: str) -> None:
    """Refuse a bench that has no such `side` by itself on this machine."""
    if config.radio not in ("pluto", "gnuradio"):
        raise InputError(
            f"The {config.radio} radio has no {side} by itself. Give a Pluto's --uri, --radio gnuradio or "
            "--sigmf FILE, or use `testbed run` for both ends."
        )
    if node := getattr(config.nodes, side):
        raise InputError(
            f"The run's {side} is on the node {node}, and a stream's samples do not cross the network. "
            f"Copy the run's folder to that machine, and run this there with --node {side}=local."
        )
    if config.radio == "pluto":
        config.pluto.require_feasible()


@contextmanager
def open_outlet(config: Config, duty_cycle: float) -> Iterator[Outlet]:
    """The transmitter, until the block ends."""
    if config.radio == "gnuradio":
        with gnuradio_streaming.open_sender(config.gnuradio) as flowgraph:
            yield _OnAir(flowgraph, config.link, duty_cycle)
        return
    load_libiio()
    with open_unit(config.uri, config.pluto, {"tx"}) as unit:
        yield _OnAir(PlutoSender(unit), config.link, duty_cycle)


def radio_samples(config: Config) -> Samples:
    if config.radio == "gnuradio":
        yield from read_ahead(gnuradio_streaming.listen_to(config.gnuradio), MAX_BACKLOG_SAMPLES)
        return
    load_libiio()
    with open_unit(config.rx_uri or config.uri, config.pluto, {"rx"}) as unit:
        yield from read_ahead(listen_to(unit), MAX_BACKLOG_SAMPLES)


class _OnAir:
    """Keeps the duty cycle by the real clock too, for events that are played faster than they happened."""

    def __init__(self, sender: Any, link: LinkSettings, duty_cycle: float) -> None:
        self._sender, self._period, self._free = sender, 1 / (link.sample_rate * duty_cycle), 0.0

    def send(self, time_us: int, samples: np.ndarray) -> bool:
        time.sleep(max(self._free - time.monotonic(), 0))
        try:
            return self._sender.send(samples)
        finally:
            self._free = time.monotonic() + len(samples) * self._period


class _Recorder:
    def __init__(self, file: BinaryIO, link: LinkSettings) -> None:
        self._file, self._link, self._digest = file, link, hashlib.sha512()
        self._first_us, self._written = 0, 0
        self.captures: list[dict[str, Any]] = []

    def send(self, time_us: int, samples: np.ndarray) -> bool:
        self._first_us = self._first_us if self.captures else time_us
        place = max(round(1e-6 * (time_us - self._first_us) * self._link.sample_rate), self._written)
        capture = {"sample_start": self._written, "global_index": place, "frequency": self._link.frequency_hz}
        self.write(np.pad(samples, LEAD_SAMPLES))
        self.captures.append({f"core:{key}": value for key, value in capture.items()})
        return True

    def write(self, samples: np.ndarray) -> None:
        self._file.write(content := samples.astype("<c8").tobytes())
        self._digest.update(content)
        self._written += len(samples)

    def metadata(self) -> bytes:
        header = {
            "core:datatype": "cf32_le",
            "core:sample_rate": self._link.sample_rate,
            "core:sha512": self._digest.hexdigest(),
            "core:recorder": "neurocomm-testbed",
            "core:description": (
                f"Packets as a sensor sends them, one to a capture, with no channel and no noise. They lie "
                f"{IF * self._link.sample_rate / 1e6:g} MHz above the centre. Full scale is 1."
            ),
        }
        return SigMFFile({"global": header, "captures": self.captures, "annotations": []}).dumps().encode()


@contextmanager
def open_recorder(out: str | Path, link: LinkSettings) -> Iterator[Outlet]:
    """A new SigMF recording. The packets so far are kept if the source fails, or the command is stopped."""
    meta, data = sigmf_paths(out)
    require_new(meta)
    require_new(data)
    stopped: BaseException | None = None
    with whole_file(data, overwrite=False) as file:
        recorder = _Recorder(file, link)
        try:
            yield recorder
        except (Error, KeyboardInterrupt) as error:
            if not recorder.captures:
                raise
            stopped = error
        if not recorder.captures:  # Readers refuse an empty file.
            recorder.write(np.zeros(LEAD_SAMPLES))
    write_whole(meta, recorder.metadata(), overwrite=False)
    if stopped:
        raise stopped


def recorded_samples(path: str | Path, link: LinkSettings) -> Samples:
    """A recording of any gain. It is refused at once if it cannot be used."""
    recording = Recording(path)
    if not math.isclose(recording.sample_rate, link.sample_rate, rel_tol=1e-6 * link.ppm + 1e-9):
        raise InputError(
            f"{path} has {recording.sample_rate / 1e6:g} MS/s, and the link was certified at "
            f"{link.sample_rate / 1e6:g}. Resample it, or record at that rate."
        )

    def samples() -> Samples:
        pieces = recording.read(0, recording.samples)
        peak = max((float(np.abs(piece.view(np.float32)).max()) for piece in pieces), default=0.0)
        gain = 1.0 if not peak or QUIETEST_PEAK <= peak <= 1 else 2.0 ** -math.ceil(math.log2(peak))
        reached = 0
        for first, end, place in recording.stretches:
            if place > reached:
                yield Gap(place - reached, "recording")
            yield from (piece * np.float32(gain) for piece in recording.read(first, end))
            reached = place + end - first

    return samples()
