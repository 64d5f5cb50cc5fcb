"""A Pluto that sends single packets, or listens without a pause."""

import logging
import time
from collections.abc import Iterator

import numpy as np

from drivers.framing.layout import CONVERTER_STEPS
from drivers.pluto.silencing import MIN_TX_GAIN_DB
from drivers.pluto.unit import Unit
from drivers.sides import TransportFault
from drivers.streams import RECONNECT_SECONDS, WAIT_SECONDS, Gap
from drivers.words import from_words, to_words
from testbed.errors import BenchError

BUFFER_SAMPLES, KERNEL_BUFFERS = 1 << 17, 16  # At 4 MS/s: 33 ms each, and half a second in all.
CHECK_SAMPLES = 32 * BUFFER_SAMPLES  # Reading the settings back takes time that USB can seldom spare.
FLUSH_SAMPLES = 256  # Of silence after a packet, which the DAC then holds.
LATEST_START_SECONDS = 0.01  # From queueing a packet until it plays. Assumed, and not measured on hardware.

log = logging.getLogger("testbed")


class PlutoSender:
    """Between packets it plays nothing, and its gain is at the lowest so that the LO does not leak."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._failing_since: float | None = None
        with unit.connected() as connection:
            connection.set_tx_gain(MIN_TX_GAIN_DB)

    def send(self, samples: np.ndarray) -> bool:
        """Whether the packet went out. After a fault it is not sent again, since it may have been heard."""
        taken = self._unit.taken["tx"]
        padded = np.pad(samples, (0, FLUSH_SAMPLES + len(samples) % 2))
        try:
            with self._unit.connected() as connection:
                connection.set_tx_gain(taken["gain_db"])
                connection.send_once(to_words(padded.view(np.float32)))
                time.sleep(len(padded) / taken["sample_rate"] + LATEST_START_SECONDS)
                connection.set_tx_gain(MIN_TX_GAIN_DB)
        except TransportFault as fault:
            self._failing_since = _endure(fault, self._failing_since)
            return False
        self._failing_since = None
        return True


def listen_to(unit: Unit) -> Iterator[np.ndarray | Gap | None]:
    """complex64 [sample] for ever. A Pluto has no timestamps, so a gap's size is taken from this computer's clock."""
    rate, failing_since = unit.taken["rx"]["sample_rate"], None
    cause, began, given = None, time.monotonic(), 0
    while True:
        try:
            with unit.connected() as connection:
                connection.start_stream(BUFFER_SAMPLES, KERNEL_BUFFERS)
            now = time.monotonic()
            if cause:
                yield Gap(max(round((now - began) * rate) - given, BUFFER_SAMPLES), cause)
            # The flag does not say where in the queue the gap lies, so the stream starts afresh after it.
            cause, began, given = "overflow", now, 0
            while True:
                with unit.connected() as connection:
                    codes, overflow = connection.read_stream()
                    if not given % CHECK_SAMPLES:
                        unit.require_unchanged("rx")
                if overflow:
                    break
                failing_since, given = None, given + len(codes) // 2
                yield from_words(codes, CONVERTER_STEPS).view(np.complex64)
        except TransportFault as fault:
            cause, failing_since = fault.cause, _endure(fault, failing_since)
            time.sleep(WAIT_SECONDS)
            yield None


def _endure(fault: TransportFault, since: float | None) -> float:
    """When the faults began. It gives up once they have lasted `RECONNECT_SECONDS`."""
    if since is None:
        log.warning(f"{fault} Trying again for {RECONNECT_SECONDS:g} s.")
        return time.monotonic()
    if time.monotonic() - since > RECONNECT_SECONDS:
        raise BenchError(f"{fault} It did not come back within {RECONNECT_SECONDS:g} s.") from fault
    return since
