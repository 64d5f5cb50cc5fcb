"""iiod's text protocol, as libiio 0.24 to 0.26 speak it."""

import errno
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from drivers.virtual_pluto.analogue import compile_kernels
from drivers.virtual_pluto.attributes import ADC, DAC, NAMES
from drivers.virtual_pluto.buffers import Buffer, RxBuffer, TxBuffer
from drivers.virtual_pluto.settings import VirtualSettings
from drivers.virtual_pluto.unit import Clock, Unit, refusal
from testbed.errors import BenchError

HOST = "127.0.0.1"
USB_BYTES_PER_SECOND = 26 * 2**20
MAX_LINE_BYTES, MAX_VALUE_BYTES, MAX_KERNEL_BUFFERS = 1_024, 4_096, 64


class VirtualPluto(socketserver.ThreadingTCPServer):
    """Serves `unit` at `uri`. `lock` guards the state of every unit on the bench."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, unit: Unit, port: int, lock: threading.Lock) -> None:
        self.unit, self.lock = unit, lock
        self.connections: set[socket.socket] = set()
        self.abandoned: list[Buffer] = []  # By a client that died.
        try:
            super().__init__((HOST, port), _Connection)
        except (OSError, OverflowError) as error:
            raise BenchError(
                f"Cannot listen on port {port} of {HOST}: {error}. Choose another --port, or 0 for a free one."
            ) from error
        self.uri = f"ip:{HOST}:{self.server_address[1]}"

    def unplug(self) -> None:
        """Cut the power and every connection."""
        with self.lock:
            self.unit.plugged_in = False
            self.unit.power_on()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def plug_in(self) -> None:
        self.unit.plugged_in = True


@contextmanager
def virtual_plutos(settings: VirtualSettings, units: int = 1, port: int = 0) -> Iterator[list[VirtualPluto]]:
    """One unit cabled to itself, or two to each other, on `port` and the next. Port 0 takes free ones."""
    compile_kernels()
    clock, lock = Clock(settings.usb_pacing), threading.Lock()
    bench = [Unit(number, settings, clock) for number in range(units)]
    with ExitStack() as stack:
        servers = []
        for number, unit in enumerate(bench):
            unit.source = bench[number - 1]
            server = stack.enter_context(VirtualPluto(unit, port and port + number, lock))
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            stack.callback(server.unplug)
            stack.callback(server.shutdown)
            servers.append(server)
        yield servers


class _Connection(socketserver.StreamRequestHandler):
    """A client's control connection, or the one that it makes for a buffer."""

    disable_nagle_algorithm = True
    server: VirtualPluto

    def handle(self) -> None:
        self._unit = self.server.unit
        self._buffers: dict[str, Buffer] = {}
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):
                while self._unit.plugged_in and (line := self.rfile.readline(MAX_LINE_BYTES)):
                    self._answer(line.decode("ascii", "replace").split())
        finally:
            self.server.connections.discard(self.connection)
            with self.server.lock:
                self.server.abandoned += self._buffers.values()
            # Over USB, iiod cannot tell that a client has died, and its buffers play on until the next comes.
            if not self._unit.settings.usb_pacing:
                self._close_abandoned()

    def _close_abandoned(self) -> None:
        with self.server.lock:
            while self.server.abandoned:
                self.server.abandoned.pop().close()

    def _answer(self, words: list[str]) -> None:
        self._close_abandoned()
        try:
            self._obey(words)
        except ConnectionError:
            raise
        except OSError as error:
            self._reply(-(error.errno or errno.EIO))
        except ValueError:
            self._reply(-errno.EINVAL)

    def _obey(self, words: list[str]) -> None:
        match words:
            case []:
                pass
            case ["EXIT"]:
                raise ConnectionAbortedError
            case ["VERSION"]:
                self.wfile.write(b"0.25.virtual\n")
            case ["PRINT"]:
                self._reply(len(self._unit.xml), self._unit.xml + "\n")
            case ["TIMEOUT", _]:
                self._reply(0)
            case ["GETTRIG", _]:
                raise refusal(errno.ENOENT)
            case ["READ", *place]:
                with self.server.lock:
                    value = self._unit.read(*_address(place)) + "\0"
                self._reply(len(value), value + "\n")
            case ["WRITE", *place, length]:
                self._write(place, int(length))
            case ["SET", device, "BUFFERS_COUNT", count] if 0 < int(count) <= MAX_KERNEL_BUFFERS:
                if _device(device) in self._unit.buffers:
                    raise refusal(errno.EBUSY)
                self._unit.kernel_buffers[_device(device)] = int(count)
                self._reply(0)
            case ["OPEN", device, samples, mask, *cyclic]:
                self._open(_device(device), int(samples), int(mask, 16), cyclic == ["CYCLIC"])
            case ["CLOSE", device] if _device(device) in self._buffers:
                with self.server.lock:
                    self._buffers.pop(_device(device)).close()
                self._reply(0)
            case ["WRITEBUF", device, size]:
                self._take_samples(self._buffers.get(_device(device)), int(size))
            case ["READBUF", device, size]:
                self._give_samples(self._buffers.get(_device(device)), int(size))
            case _:
                raise refusal(errno.EINVAL)

    def _write(self, place: list[str], length: int) -> None:
        if not 0 <= length <= MAX_VALUE_BYTES:
            self._reply(-errno.EFBIG)
            raise ConnectionAbortedError  # Or the value would be read as commands.
        value = self.rfile.read(length).rstrip(b"\0").decode("ascii")
        with self.server.lock:
            self._unit.write(*_address(place), value)
        self._reply(length)

    def _open(self, device: str, samples: int, mask: int, cyclic: bool) -> None:
        if device not in (ADC, DAC):
            raise refusal(errno.EINVAL)
        with self.server.lock:
            self._buffers[device] = (
                RxBuffer(self._unit, samples, mask)
                if device == ADC
                else TxBuffer(self._unit, samples, mask, cyclic)
            )
        self._reply(0)

    def _take_samples(self, buffer: Buffer | None, size: int) -> None:
        if not isinstance(buffer, TxBuffer) or not 0 < size <= buffer.size:
            raise refusal(errno.EBADF)
        self._reply(0)
        words = np.empty(size // 2, np.int16)
        with self._over_usb(size):
            if self.rfile.readinto(words.view(np.uint8).data) < size:
                raise ConnectionAbortedError
        with self.server.lock:
            buffer.push(words)
        self._reply(size)

    def _give_samples(self, buffer: Buffer | None, size: int) -> None:
        if not isinstance(buffer, RxBuffer) or size != buffer.size:
            raise refusal(errno.EBADF)
        codes = self._refill(buffer)
        if codes.nbytes < size:  # The DMA rounded down, so iiod takes the rest from another buffer.
            codes = np.concatenate([codes, self._refill(buffer)]).ravel()[: size // 2]
        with self._over_usb(size):
            self._reply(size, f"{buffer.mask:08x}\n")
        self.connection.sendall(codes.data)

    def _refill(self, buffer: RxBuffer) -> np.ndarray:
        with self.server.lock:
            snapshots, striking = buffer.dequeue()
        if "stall" in striking:
            while self.rfile.read1():  # Until the client gives up.
                pass
            raise ConnectionAbortedError
        if striking & {"disconnect", "unplug"}:
            self.server.unplug()
            self._unit.plugged_in = "unplug" not in striking
            raise ConnectionAbortedError
        return buffer.fill(snapshots, striking)

    @contextmanager
    def _over_usb(self, size: int) -> Iterator[None]:
        done = time.monotonic() + size / USB_BYTES_PER_SECOND
        yield
        if self._unit.settings.usb_pacing:
            time.sleep(max(0.0, done - time.monotonic()))

    def _reply(self, number: int, more: str = "") -> None:
        self.wfile.write(f"{number}\n{more}".encode())


def _device(word: str) -> str:
    """A device's id, from its id or its name."""
    for key, name in NAMES.items():
        if word in (key, name):
            return key
    raise refusal(errno.ENODEV)


def _address(place: list[str]) -> tuple[str, str, str, str]:
    """Device, scope, channel and attribute."""
    match place:
        case [device, "INPUT" | "OUTPUT" as scope, channel, name]:
            return _device(device), scope, channel, name
        case [device, "DEBUG", name]:
            return _device(device), "DEBUG", "", name
        case [device, name]:
            return _device(device), "", "", name
    raise refusal(errno.EINVAL)
