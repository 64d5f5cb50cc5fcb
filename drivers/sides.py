"""The two halves of a radio that works in samples. They may be one device, two, or on two machines.

Samples are complex64 [sample] with full scale at 1. One thread at a time calls a side, and every call
has a deadline. After a `TransportFault`, a side mends what it can by itself when it is next called.
"""

from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Protocol

import numpy as np

from testbed.errors import BenchError


class TransportFault(BenchError):
    """Samples went astray between this computer and a converter: the only ground for sending again.

    It must never rest on what was heard, or resending would drop the hard frames.
    `cause` is one word: overflow, underflow, stale, stall or disconnect.
    """

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Resend:
    """An attempt that the transport spoiled, with the frames that it put on air for nothing. `time` is in UTC."""

    cause: str
    message: str
    attempt: int
    frames: int
    time: str = field(default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="seconds"))


class Side(Protocol):
    def describe(self) -> dict[str, Any]:
        """What the device is and the settings that it took, as JSON values, with nothing that may
        differ between two uses of one bench, such as an address.

        `device` names it in words that say whether it is hardware, and `sample_rate` is in hertz.
        `serial` and `frequency_hz` are given where they are known.
        """


class Transmitter(Side, Protocol):
    def play(self, period: np.ndarray) -> None:
        """Repeat `period` without a seam until `stop`. Returns once it is on air."""

    def stop(self) -> None:
        """Stop playing, if it is. Raises `TransportFault` if what it played had a gap."""


class Receiver(Side, Protocol):
    def capture(self, count: int) -> np.ndarray:
        """At least `count` consecutive samples, none from before this call."""
