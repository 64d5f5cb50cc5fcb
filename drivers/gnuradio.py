"""Both sides of any SDR, through a GNU Radio flowgraph's ZeroMQ PULL source and PUSH sink.

A flowgraph cannot repeat a buffer, nor say when a sample went on air. So a burst is streamed once, and the
capture is longer by the most that the flowgraph may delay it. Nothing that is heard moves that window.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import zmq
from pydantic import Field, model_validator

from drivers.addresses import Address, is_loopback
from drivers.framing.layout import MAX_CLOCK_ERROR
from drivers.pluto.settings import Hertz
from drivers.sides import TransportFault
from testbed.errors import BenchError
from testbed.settings import Settings

DEVICE = "a GNU Radio flowgraph (which may hold radio hardware or only a simulation: the testbed cannot tell)"
PAD_SAMPLES = 1 << 13  # Silence before a burst, for a sink to start, and after it, to flush the filters.
MIN_LATENCY_SAMPLES = 1 << 17  # GNU Radio's own buffers, whatever the rate.
MAX_LATENCY_SAMPLES = 1 << 24
MESSAGE_SAMPLES = 1 << 17
MAX_MESSAGE_BYTES = 1 << 26
QUIET_SECONDS, SETTLE_SECONDS = 0.2, 2.0
DRAIN_MARGIN = 2  # Above 1, so that a backlog from any other cause shrinks too.
SAMPLE_BYTES = np.dtype(np.complex64).itemsize
NOT_SAMPLES = (
    "The GNU Radio flowgraph sends something other than bare complex samples. "
    "On both ZMQ blocks, set IO Type to complex and Pass Tags to No."
)


class FlowgraphSettings(Settings):
    """The flowgraph's two ends. Its frequency and gains are its own, and cannot be read from here."""

    tx_address: Address = Field("tcp://127.0.0.1:5610", description="That of its ZMQ PULL Source")
    rx_address: Address = Field("tcp://127.0.0.1:5611", description="That of its ZMQ PUSH Sink")
    sample_rate: Hertz = Field(4e6, ge=1e3, le=1e9, description="The rate that it runs at")
    latency_seconds: float = Field(0.1, gt=0, le=10, description="The most that it delays a sample")
    timeout_seconds: float = Field(10.0, ge=0.1, le=600, description="The longest wait for it")

    @property
    def latency_samples(self) -> int:
        return max(round(self.latency_seconds * self.sample_rate), MIN_LATENCY_SAMPLES)

    @model_validator(mode="after")
    def _usable(self) -> "FlowgraphSettings":
        if not (is_loopback(self.tx_address) and is_loopback(self.rx_address)):
            raise ValueError(
                "GNU Radio's blocks have no encryption, so both addresses must be on 127.0.0.1. "
                "To reach a flowgraph on another machine, run `testbed node` there"
            )
        if self.tx_address == self.rx_address:
            raise ValueError("tx_address and rx_address must differ")
        if self.latency_samples > MAX_LATENCY_SAMPLES:
            raise ValueError(f"latency_seconds is over {MAX_LATENCY_SAMPLES:,} samples. Lower it")
        return self


class Flowgraph:
    """A `Transmitter` and its `Receiver`. What is played goes out during `capture`, which knows how much."""

    def __init__(self, settings: FlowgraphSettings, push: zmq.Socket, reader: "_Reader") -> None:
        self._settings, self._push, self._reader = settings, push, reader
        self._period: np.ndarray | None = None
        self._failure: str | None = None
        self._drained = 0.0  # When the flowgraph will have played all that it was sent.

    def describe(self) -> dict[str, Any]:
        return {"device": DEVICE, "sample_rate": self._settings.sample_rate}

    def play(self, period: np.ndarray) -> None:
        self._require_running()
        self._period = period

    def stop(self) -> None:
        self._period = None

    def capture(self, count: int) -> np.ndarray:
        self._require_running()
        settings = self._settings
        wanted = PAD_SAMPLES + count + settings.latency_samples
        # A simulation gives out only as much as it takes in, so silence is sent too.
        stream = np.zeros(math.ceil(wanted * (1 + MAX_CLOCK_ERROR)) + PAD_SAMPLES, np.complex64)
        if self._period is not None:
            stream[PAD_SAMPLES : PAD_SAMPLES + count] = np.resize(self._period, count)
        time.sleep(max(self._drained - time.monotonic(), 0))
        began = time.monotonic()
        self._reader.begin(wanted)
        try:
            for first in range(0, len(stream), MESSAGE_SAMPLES):
                self._push.send(stream[first : first + MESSAGE_SAMPLES].data, zmq.DONTWAIT, copy=False)
        except zmq.Again:
            self._reader.end(0)
            raise self._fail("disconnect", "has gone") from None
        samples = self._reader.end(settings.timeout_seconds + wanted / settings.sample_rate)
        if len(samples) < wanted:
            raise self._fail(
                "stall",
                f"has stalled: {len(samples):,} of {wanted:,} samples came from {settings.rx_address} within "
                f"{settings.timeout_seconds:g} s of their time",
            )
        # More was sent than read. Unless that is given its time, at the pace just seen, a clocked SDR falls
        # further behind with every burst.
        now = time.monotonic()
        self._drained = now + DRAIN_MARGIN * (now - began) * (len(stream) - wanted) / wanted
        return samples[:wanted]

    def _fail(self, cause: str, what: str) -> TransportFault:
        """Final, because the flowgraph may still hold the burst, and send it at any time."""
        self._failure = f"The GNU Radio flowgraph {what}. Look at its console, and start it again."
        return TransportFault(cause, self._failure)

    def _require_running(self) -> None:
        if self._failure:
            raise BenchError(self._failure)


class _Reader:
    """Reads without a pause and drops what is not asked for, or a radio's stream would queue up and go stale."""

    def __init__(self, pull: zmq.Socket, stack: ExitStack) -> None:
        self._pull, self._changed = pull, threading.Condition()
        self._parts: list[bytes] = []
        self._missing, self._heard = 0, time.monotonic()
        self._malformed = self._closed = False
        thread = threading.Thread(target=self._read, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, self, "_closed", True)

    def settle(self) -> None:
        """Let out what the flowgraph kept from an earlier run. A radio never falls quiet."""
        deadline = time.monotonic() + SETTLE_SECONDS
        while (left := min(self._heard + QUIET_SECONDS, deadline) - time.monotonic()) > 0:
            time.sleep(left)

    def begin(self, count: int) -> None:
        with self._changed:
            self._parts, self._missing = [], count * SAMPLE_BYTES

    def end(self, seconds: float) -> np.ndarray:
        """complex64 [sample] since `begin`: as many as it asked for, or those that came in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._missing <= 0 or self._malformed, seconds)
            parts, self._parts, self._missing = self._parts, [], 0
        if self._malformed:
            raise BenchError(NOT_SAMPLES)
        return np.frombuffer(bytearray().join(parts), np.complex64)

    def _read(self) -> None:
        while not self._closed:
            try:
                part = self._pull.recv()
            except zmq.Again:
                continue
            with self._changed:
                self._heard = time.monotonic()
                self._malformed |= len(part) % SAMPLE_BYTES != 0
                if self._missing > 0:
                    self._parts.append(part)
                    self._missing -= len(part)
                    if self._missing <= 0 or self._malformed:
                        self._changed.notify()


@contextmanager
def open_flowgraph(settings: FlowgraphSettings) -> Iterator[Flowgraph]:
    """The running flowgraph, until the block ends. It is sent nothing but bursts, so it needs no silencing."""
    with ExitStack() as stack:
        context = zmq.Context()
        stack.callback(context.destroy, linger=0)
        push, pull = context.socket(zmq.PUSH), context.socket(zmq.PULL)
        pull.maxmsgsize, pull.rcvtimeo = MAX_MESSAGE_BYTES, 50
        connected = pull.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)
        bind_transmitter(push, settings)
        pull.connect(settings.rx_address)
        await_block(connected, zmq.POLLIN, f"PUSH Sink at {settings.rx_address}", settings)
        await_block(push, zmq.POLLOUT, f"PULL Source for {settings.tx_address}", settings)
        reader = _Reader(pull, stack)
        reader.settle()
        yield Flowgraph(settings, push, reader)


def bind_transmitter(push: zmq.Socket, settings: FlowgraphSettings) -> None:
    """GNU Radio's sources connect, and its sinks bind."""
    try:
        push.bind(settings.tx_address)
    except zmq.ZMQError as error:
        raise BenchError(
            f"Cannot listen on {settings.tx_address}: {zmq.strerror(error.errno or 0)}. Wait for the other run "
            "that uses the flowgraph, or change tx_address in [gnuradio]."
        ) from error


def await_block(socket: zmq.Socket, event: int, block: str, settings: FlowgraphSettings) -> None:
    if not socket.poll(round(1000 * settings.timeout_seconds), event):
        raise BenchError(
            f"No GNU Radio flowgraph with a ZMQ {block} appeared within {settings.timeout_seconds:g} s. "
            "Start it, and check the addresses in [gnuradio]."
        )
