"""One Pluto, kept set up across disconnections and silenced at the end."""

import errno
import logging
import re
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from drivers.pluto import finding
from drivers.pluto.connection import Connection
from drivers.pluto.lock import device_lock
from drivers.pluto.settings import PlutoSettings
from drivers.pluto.signals import uninterrupted, unwinding_on_signals
from drivers.pluto.silencing import UNREACHED, Keeper
from drivers.sides import TransportFault
from testbed.errors import BenchError, Error

EMULATED = "an emulated ADALM-Pluto (software, with no radio hardware)"
UNVERIFIED = "a device on this computer's own address that answers as an ADALM-Pluto and may be an emulator"
HARDWARE = "an ADALM-Pluto (radio hardware)"
_OWN_ADDRESS = re.compile(r"ip:\[?(127\.|localhost|::1|0\.0\.0\.0)", re.IGNORECASE)

log = logging.getLogger("testbed")


class Unit:
    """One Pluto, at `uri` or else on USB. It is silent until it plays, and again once it is closed.

    taken: what the device read back, for each of the `roles` "tx" and "rx" that it has.
    """

    def __init__(self, uri: str | None, settings: PlutoSettings, roles: set[str]) -> None:
        self._uri, self._settings, self._roles = uri, settings, roles
        self._lock, self._stack = threading.RLock(), ExitStack()
        self._connection: Connection | None = None
        self._identity: dict[str, Any] = {}
        self._closed = self._dropped = False
        self.name = "The Pluto"
        self.taken: dict[str, dict[str, Any]] = {}

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        """The connection, made and set up afresh if the last one failed."""
        with self._lock, self._translating():
            if self._closed:
                raise BenchError(f"{self.name} has been closed.")
            if self._connection is None:
                try:
                    self._set_up(self._connect())
                except Error:
                    self._silence()
                    raise
            assert self._connection
            yield self._connection

    def require_unchanged(self, role: str) -> None:
        if self._connection and self._connection.levels(role) != self._levels[role]:
            raise BenchError(
                f"{self.name} has had its settings changed. Close the other program that controls it."
            )

    def close(self) -> None:
        with uninterrupted(), self._lock, self._stack:
            self._closed = True
            # A second try is on a new connection, in case the first had failed unnoticed.
            if self._identity and not (self._silence() or self._silence()):
                log.warning(UNREACHED.format(self.name))

    def _silence(self) -> bool:
        """Silence and disconnect. Whether that worked."""
        with suppress(Error), self._translating():
            if self._connection or (self._closed and self._connect()):
                assert self._connection
                self._connection.leave()
                self._drop(broken=False)
                return True
        return False

    def _connect(self) -> Connection:
        # A unit that is plugged in again gets another USB address.
        moved = self._identity and self._uri and self._uri.startswith("usb:")
        try:
            serial = self._identity.get("serial", "")
            uri = self._uri if self._uri and not moved else finding.find_pluto(serial)
        except BenchError as error:
            if self._identity:
                raise OSError(errno.ENODEV, "it is no longer on USB") from error
            raise
        self.name = f"The Pluto at {uri}"
        connection = Connection(uri, self._settings.timeout_seconds)
        identity = _identify(uri, connection.identity)
        try:
            if not self._identity:
                self._take(uri, identity)
            elif identity != self._identity:
                raise BenchError(f"{self.name} is now another unit. Put back {self._identity['serial']}.")
        except BenchError:
            connection.close()  # Untouched, for it is not ours.
            raise
        self._keeper.follow(uri)
        self._identity, self._connection = identity, connection
        return connection

    def _take(self, uri: str, identity: dict[str, Any]) -> None:
        """Lock the unit, and start its keeper."""
        # Emulators share serial numbers, so their ports tell them apart.
        port = "" if identity["device"] == HARDWARE else uri.rpartition(":")[2]
        lock = self._stack.enter_context(device_lock((identity["serial"] or uri) + port, self.name))
        keeper = Keeper(identity["serial"], lock, quiet=identity["device"] == EMULATED)
        self._keeper = self._stack.enter_context(closing(keeper))

    def _set_up(self, connection: Connection) -> None:
        connection.silence()
        shared = self._identity | connection.set_up_clock(self._settings)
        sides = {"rx": connection.set_up_receiver, "tx": connection.set_up_transmitter}
        taken = {
            role: shared | set_up(self._settings) for role, set_up in sides.items() if role in self._roles
        }
        if self.taken and taken != self.taken:
            raise BenchError(f"{self.name} came back with other settings. Restart it.")
        self.taken, self._levels = taken, {role: connection.levels(role) for role in taken}

    def _drop(self, broken: bool) -> None:
        if self._connection:
            self._connection.close(broken)
        self._connection = None

    @contextmanager
    def _translating(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except OSError as error:
            # The traceback would keep libiio's buffer, and with it the USB interface.
            traceback.clear_frames(error.__traceback__)
            self._drop(broken=True)
            explained, self._dropped = self._explain(error, time.monotonic() - began), True
            raise explained from None

    def _explain(self, error: OSError, waited: float) -> BenchError:
        # After a failure, the device may still be busy with our own last connection.
        if error.errno == errno.EBUSY and not self._dropped:
            return BenchError(
                f"{self.name} is busy. Close the other program that uses it, such as GNU Radio."
            )
        if error.errno == errno.EACCES:
            return BenchError(
                f"{self.name} may not be opened by this user. Install Analog Devices' udev rules."
            )
        if not self.taken:
            return BenchError(
                f"{self.name} does not answer: {error.strerror}. Check its power, its cable and the URI."
            )
        # Over a network, libiio reports a timeout as a broken pipe.
        if error.errno == errno.ETIMEDOUT or waited >= self._settings.timeout_seconds:
            return TransportFault(
                "stall", f"{self.name} stalled for {self._settings.timeout_seconds:g} s. Check its USB cable."
            )
        return TransportFault(
            "disconnect", f"{self.name} has disconnected: {error.strerror}. Check its cable and power."
        )


@contextmanager
def open_unit(uri: str | None, settings: PlutoSettings, roles: set[str]) -> Iterator[Unit]:
    """One Pluto, set up for `roles`, and silenced however the block ends."""
    unit = Unit(uri, settings, roles)
    with unwinding_on_signals():
        try:
            with unit.connected():
                pass
            yield unit
        finally:
            unit.close()


def _identify(uri: str, attributes: dict[str, str]) -> dict[str, Any]:
    own = _OWN_ADDRESS.match(uri) or _OWN_ADDRESS.match(f"ip:{attributes.get('ip,ip-addr', '')}")
    return {
        "device": EMULATED if "emulator" in attributes else UNVERIFIED if own else HARDWARE,
        "serial": attributes.get("hw_serial", ""),
        "model": attributes.get("hw_model", ""),
        "firmware": attributes.get("fw_version", ""),
    }
