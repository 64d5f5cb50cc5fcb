"""A Pluto as the `Transmitter` and `Receiver` of `drivers.sides`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from drivers.framing.layout import CONVERTER_STEPS
from drivers.pluto.settings import PlutoSettings
from drivers.pluto.unit import Unit, open_unit
from drivers.sides import TransportFault
from drivers.words import from_words, to_words

FLAG_TRIALS, FLAG_TRIAL_SAMPLES = 3, 4_096


class PlutoTransmitter:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit

    def describe(self) -> dict[str, Any]:
        return self._unit.taken["tx"]

    def play(self, period: np.ndarray) -> None:
        words = to_words(np.ascontiguousarray(period, np.complex64).view(np.float32))
        with self._unit.connected() as connection:
            connection.play(words)

    def stop(self) -> None:
        with self._unit.connected() as connection:
            underflow = connection.stop()
            self._unit.require_unchanged("tx")
        if underflow:
            raise TransportFault("underflow", f"{self._unit.name} ran out of samples to send: an underflow.")


class PlutoReceiver:
    """trusts_overflow: whether the flag means a gap. A unit that also raises it once its one buffer is full,
    as these trials find out, says nothing by it. Any gap there is then counted as lost frames.
    """

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        with unit.connected() as connection:
            self.trusts_overflow = not all(
                connection.capture(FLAG_TRIAL_SAMPLES)[1] for _ in range(FLAG_TRIALS)
            )

    def describe(self) -> dict[str, Any]:
        return self._unit.taken["rx"]

    def capture(self, count: int) -> np.ndarray:
        with self._unit.connected() as connection:
            codes, overflow = connection.capture(count)
            self._unit.require_unchanged("rx")
        if len(codes) < 2 * count or (overflow and self.trusts_overflow):
            raise TransportFault("overflow", f"{self._unit.name} dropped received samples: an overflow.")
        return from_words(codes, CONVERTER_STEPS).view(np.complex64)


@contextmanager
def open_plutos(
    uri: str | None, rx_uri: str | None, settings: PlutoSettings
) -> Iterator[tuple[PlutoTransmitter, PlutoReceiver]]:
    """One Pluto on both sides, or the one at `uri` sending to the one at `rx_uri`."""
    with ExitStack() as stack:
        if rx_uri in (None, uri):
            sending = receiving = stack.enter_context(open_unit(uri, settings, {"tx", "rx"}))
        else:
            sending = stack.enter_context(open_unit(uri, settings, {"tx"}))
            receiving = stack.enter_context(open_unit(rx_uri, settings, {"rx"}))
        yield PlutoTransmitter(sending), PlutoReceiver(receiving)
