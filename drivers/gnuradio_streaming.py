"""One end of a GNU Radio flowgraph, for `send` or `listen`. The other end may belong to another program."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import zmq

from drivers.gnuradio import (
    MAX_MESSAGE_BYTES,
    NOT_SAMPLES,
    PAD_SAMPLES,
    SAMPLE_BYTES,
    FlowgraphSettings,
    await_block,
    bind_transmitter,
)
from drivers.streams import RECONNECT_SECONDS, WAIT_SECONDS, Gap
from testbed.errors import BenchError


class FlowgraphSender:
    """It sends only packets, each between two short silences, so an SDR runs dry and is silent in between."""

    def __init__(self, push: zmq.Socket, settings: FlowgraphSettings) -> None:
        self._push, self._settings = push, settings

    def send(self, samples: np.ndarray) -> bool:
        try:
            self._push.send(np.pad(samples, PAD_SAMPLES).data)
        except zmq.Again:
            raise BenchError(
                f"The GNU Radio flowgraph took no samples for {self._settings.timeout_seconds:g} s. "
                "Look at its console, and start it again."
            ) from None
        return True


@contextmanager
def open_sender(settings: FlowgraphSettings) -> Iterator[FlowgraphSender]:
    with zmq.Context() as context, context.socket(zmq.PUSH) as push:
        push.linger, push.sndhwm, push.sndtimeo = 0, 1, round(1000 * settings.timeout_seconds)
        bind_transmitter(push, settings)
        await_block(push, zmq.POLLOUT, f"PULL Source for {settings.tx_address}", settings)
        yield FlowgraphSender(push, settings)
        push.linger = push.sndtimeo  # The last packet must get out, unless the command was stopped.


def listen_to(settings: FlowgraphSettings) -> Iterator[np.ndarray | Gap | None]:
    """complex64 [sample] for ever. What the flowgraph's own SDR drops cannot be seen from here."""
    context = zmq.Context()
    try:
        pull = context.socket(zmq.PULL)
        pull.maxmsgsize = MAX_MESSAGE_BYTES
        changes = pull.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
        pull.connect(settings.rx_address)
        await_block(changes, zmq.POLLIN, f"PUSH Sink at {settings.rx_address}", settings)
        changes.recv_multipart()
        gone_since = None
        while True:
            # A new connection is noted before its samples are read, and a lost one after.
            if changes.poll(0) and (gone_since is not None or not pull.poll(0)):
                changes.recv_multipart()
                if gone_since is not None:
                    yield Gap(round((time.monotonic() - gone_since) * settings.sample_rate), "disconnect")
                gone_since = time.monotonic() if gone_since is None else None
            elif gone_since is not None:
                if time.monotonic() - gone_since > RECONNECT_SECONDS:
                    raise BenchError(
                        f"The GNU Radio flowgraph has been gone for {RECONNECT_SECONDS:g} s. Start it again."
                    )
                changes.poll(round(1000 * WAIT_SECONDS))
                yield None
            elif pull.poll(round(1000 * WAIT_SECONDS)):
                part = pull.recv()
                if len(part) % SAMPLE_BYTES or not np.isfinite(np.frombuffer(part, np.float32)).all():
                    raise BenchError(NOT_SAMPLES)
                yield np.frombuffer(part, np.complex64)
            else:
                yield None
    finally:
        context.destroy(linger=0)
