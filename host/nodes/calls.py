"""The controller's end of a call to a node, whatever it serves and wherever it is."""

import itertools
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import zmq
from zmq.utils.monitor import recv_monitor_message

from drivers.sides import TransportFault
from host.nodes.keys import Keys
from host.nodes.messages import MAX_BYTES, Message, MessageError
from testbed.errors import BenchError, InputError

TICK_SECONDS = 0.1
PING_MILLISECONDS, SILENCE_MILLISECONDS = 1_000, 15_000  # A machine that loses power closes no connection.
_REFUSALS = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


class NodeLost(BenchError):
    """A node cannot be reached, or gave no reply."""


class Client:
    """Calls one node. Threads take turns, and once a call is lost every later one fails at once.

    name: what messages call the node.
    advice: what the user can do about a lost node.
    trouble: asked while a reply is awaited; it says what became of the node, or nothing if all is well.
        Without it the connection is watched, and may be down for `patience` seconds. A request that a
        break may have swallowed is repeated under the same number, and the node carries it out only once.
    lease: goes with every request.
    """

    def __init__(
        self,
        address: str,
        name: str,
        advice: str,
        trouble: Callable[[], str | None] | None = None,
        keys: Keys | None = None,
        patience: float = 0.0,
    ) -> None:
        self.name, self.lease, self.unreachable = name, "", False
        self._advice, self._lock, self._numbers = advice, threading.Lock(), itertools.count(1)
        self._lost: str | None = None
        self._socket = socket = zmq.Context().socket(zmq.DEALER)
        socket.linger, socket.maxmsgsize = 0, MAX_BYTES
        socket.reconnect_ivl = 10  # Milliseconds. A new worker is not listening yet.
        if keys:
            socket.curve_publickey, socket.curve_secretkey = keys.public, keys.secret
            socket.curve_serverkey = keys.trusted[0]
        self._trouble = trouble or _ConnectionWatch(socket, patience, self._send).trouble
        socket.connect(address)

    def call(self, request: Message, seconds: float) -> Message:
        """The node's reply. The deadline, `seconds`, starts when this call's turn comes."""
        with self._lock:
            if self._lost:
                raise NodeLost(self._lost)
            number = next(self._numbers)
            # The envelope comes back with the reply, and tells it from a second reply to an earlier request.
            self._frames = [
                b"%d" % number,
                b"",
                *replace(request, lease=self.lease, number=number).to_frames(),
            ]
            # This stands if Ctrl-C cuts the exchange short, which may leave half a message in the socket.
            self._lost = f"{self.name} was interrupted in an earlier call."
            self._send()
            frames = self._wait(request.kind, seconds)
            self._lost, self._frames = None, []
        try:
            reply = Message.from_frames(frames or [b""])
        except MessageError as error:
            raise MessageError(f"{self.name} cannot be understood: {error}.") from error
        if reply.kind == "done":
            return reply
        reason = f"{self.name} could not {request.kind}: {reply.text}"
        if fault := reply.fields.get("fault"):
            raise TransportFault(str(fault), reason)
        raise InputError(reason) if reply.fields.get("input") else BenchError(reason)

    def close(self) -> None:
        """Wait for the call in progress, if any, and hang up."""
        with self._lock:
            self._lost = f"{self.name} has been closed."
            self._socket.context.destroy(linger=0)

    def _send(self) -> None:
        with suppress(zmq.Again):  # The node has refused us, as `_wait` will find.
            self._socket.send_multipart(self._frames, zmq.DONTWAIT, copy=False)

    def _wait(self, kind: str, seconds: float) -> list:
        """The reply's frames."""
        # Ticks are counted, not the clock, so that time spent suspended is not held against the node.
        ticks, cause = 0, None
        while not cause:
            if self._socket.poll(int(TICK_SECONDS * 1000)):
                envelope, *frames = self._socket.recv_multipart(copy=False)
                if envelope.bytes == self._frames[0]:
                    return frames[1:]
            ticks += 1
            cause = self._trouble()
            if not cause and ticks * TICK_SECONDS >= seconds:
                cause = f"hangs: it did not {kind} within {seconds:.0f} s"
        self._lost, self.unreachable = f"{self.name} {cause}. {self._advice}", True
        raise NodeLost(self._lost)


class _ConnectionWatch:
    """Watches a socket's connection, and calls `reconnected` when it is made again after a break."""

    def __init__(self, socket: zmq.Socket, patience: float, reconnected: Callable[[], None]) -> None:
        socket.heartbeat_ivl, socket.heartbeat_timeout = PING_MILLISECONDS, SILENCE_MILLISECONDS
        socket.reconnect_ivl_max = 200
        self._events = socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | _REFUSALS
        )
        self._patience, self._reconnected = patience, reconnected
        self._up = self._met = False
        self._ticks_down = 0

    def trouble(self) -> str | None:
        """Ask once a tick."""
        while self._events.poll(0):
            event = recv_monitor_message(self._events)["event"]
            if event & _REFUSALS and not self._met:
                return (
                    "refused the connection: its keys and the controller's do not match, or only one has any"
                )
            if (up := event == zmq.EVENT_HANDSHAKE_SUCCEEDED) and self._met:
                self._reconnected()
            self._up, self._met = up, self._met or up
        self._ticks_down = 0 if self._up else self._ticks_down + 1
        if self._ticks_down * TICK_SECONDS < self._patience:
            return None
        return "has died, or its network has" if self._met else "does not answer"
