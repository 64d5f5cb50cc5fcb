"""Lanes of chips from a transmitter to a receiver, a burst at a time."""

import itertools
import logging
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from drivers.framing import Layout, Recovered, recover, synthesise
from drivers.framing.marker import BATCH_NUMBERS
from drivers.sides import Receiver, Resend, Transmitter, TransportFault
from testbed.errors import BenchError
from testbed.link.air import complex_noise

RESENDS = 3
PAUSE_SECONDS = {"stall": 0.5, "disconnect": 0.5}  # Before the first resend. Each further one doubles it.
PROBE = Layout(frames=16, lanes=3, chips=1920)
HEAP_BLOCK_BYTES = 31 << 20

log = logging.getLogger("testbed")


def reuse_buffers() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for reuse.

    Otherwise every burst's buffers are mapped afresh, and the page faults take nearly as long as the work.
    """
    np.empty(HEAP_BLOCK_BYTES, np.uint8)


class BurstLink:
    """Threads share it, and wait for each other only while samples are transferred.

    aided: the markers give the receiver its timing, carrier and level. Otherwise they only find the frames.
    """

    def __init__(
        self, transmitter: Transmitter, receiver: Receiver, resends: int = RESENDS, aided: bool = True
    ) -> None:
        self.aided = aided
        self.transmitter, self.receiver, self.resends = transmitter, receiver, resends
        self.sample_rate = float(receiver.describe()["sample_rate"])
        self._lock = threading.Lock()
        # Not from the seed: a burst left over from an earlier run must not pass for this one's.
        self._numbers = itertools.count(secrets.randbelow(BATCH_NUMBERS))
        reuse_buffers()

    def carry(
        self, lanes: np.ndarray, gain: float = 1.0, note: Callable[[Resend], None] = lambda resend: None
    ) -> tuple[Recovered, np.ndarray]:
        """One burst of `lanes` [frame, lane, chip] as it was recovered, and the samples that it came from.

        It is sent again only on the transport's evidence, of which `note` is told first.
        """
        layout = Layout(*lanes.shape, aided=self.aided)
        for attempt in itertools.count(1):
            number, played = next(self._numbers), False
            period = synthesise(lanes, number, aided=self.aided)
            try:
                with self._lock:
                    try:
                        self.transmitter.play(period)
                        played = True
                        samples = self.receiver.capture(layout.capture_samples)
                    except BaseException:
                        with suppress(BenchError):  # The first failure is the one to report.
                            self.transmitter.stop()
                        raise
                    self.transmitter.stop()
                heard = recover(samples, layout, number, gain, self.sample_rate)
                if not heard.stale:
                    break
                raise TransportFault(
                    "stale", "The receiver returned a stale buffer, or hears another bench on this frequency."
                )
            except TransportFault as fault:
                note(Resend(fault.cause, str(fault), attempt, len(lanes) * played))
                if attempt > self.resends:
                    raise BenchError(f"{fault} A burst failed {attempt} times in a row.") from fault
                log.warning(f"{fault} Sending the burst again, {attempt} of {self.resends}.")
                time.sleep(PAUSE_SECONDS.get(fault.cause, 0) * 2 ** min(attempt - 1, 4))
        return heard, samples

    def listen(self, count: int) -> np.ndarray:
        """What the receiver hears with nothing sent. A gap does not matter to that, so it is tried again."""
        with self._lock:
            for _ in range(self.resends):
                with suppress(TransportFault):
                    return self.receiver.capture(count)
            return self.receiver.capture(count)

    def probe(self) -> tuple[Recovered, np.ndarray]:
        """`carry` of a short burst of noise, with every chip as strong as a unit pulse."""
        shape = PROBE.frames, PROBE.lanes, PROBE.chips
        return self.carry(complex_noise(shape, 1.0, np.random.default_rng(0)))
