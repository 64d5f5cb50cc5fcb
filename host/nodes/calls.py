"""Both ends of a call to a node, whatever it serves and wherever it is."""

import math
import threading
from collections.abc import Callable, Mapping

import numpy as np
import zmq

from host.nodes.messages import MAX_BYTES, Message, MessageError
from testbed.errors import BenchError, Error

TICK_SECONDS = 0.1

Operation = Callable[[Message], dict[str, np.ndarray]]


class Client:
    """Calls one node. Threads take turns, and once a call is lost every later one fails at once.

    name: what messages call the node.
    trouble: asked while a reply is awaited; it says what became of the node, or nothing if all is well.
    advice: what the user can do about a lost node.
    """

    def __init__(self, address: str, name: str, trouble: Callable[[], str | None], advice: str) -> None:
        self._name, self._trouble, self._advice = name, trouble, advice
        self._lock = threading.Lock()
        self._lost: str | None = None
        self._socket = _socket(zmq.REQ)
        self._socket.reconnect_ivl = 10  # Milliseconds. A new worker is not listening yet.
        self._socket.connect(address)

    def call(self, request: Message, seconds: float) -> Message:
        """The node's reply. The deadline, `seconds`, starts when this call's turn comes."""
        frames = request.to_frames()
        with self._lock:
            if self._lost:
                raise BenchError(self._lost)
            # This stands if Ctrl-C cuts the exchange short, which leaves the socket out of step.
            self._lost = f"{self._name} was interrupted in an earlier call."
            self._socket.send_multipart(frames, zmq.DONTWAIT, copy=False)
            if cause := self._wait(request.kind, seconds):
                self._lost = f"{self._name} {cause}. {self._advice}"
                raise BenchError(self._lost)
            frames = self._socket.recv_multipart(copy=False)
            self._lost = None
        reply = Message.from_frames(frames)
        if reply.kind != "done":
            raise BenchError(f"{self._name} could not {request.kind}: {reply.text}")
        return reply

    def close(self) -> None:
        """Wait for the call in progress, if any, and hang up."""
        with self._lock:
            self._lost = f"{self._name} has been closed."
            self._socket.close()
            self._socket.context.term()

    def _wait(self, kind: str, seconds: float) -> str | None:
        """Wait for a reply; if none comes, say why."""
        # Ticks are counted, not the clock, so that time spent suspended is not held against the node.
        for _ in range(math.ceil(seconds / TICK_SECONDS)):
            if self._socket.poll(int(TICK_SECONDS * 1000)):
                return None
            if cause := self._trouble():
                return cause
        return f"hangs: it did not {kind} within {seconds:.0f} s"


def serve(address: str, operations: Mapping[str, Operation]) -> None:
    """Answer requests one at a time, for ever. A bad one gets a `failed` reply."""
    socket = _socket(zmq.REP)
    socket.bind(address)
    while True:
        socket.send_multipart(_answer(socket.recv_multipart(copy=False), operations), copy=False)


def _answer(frames: list, operations: Mapping[str, Operation]) -> list:
    try:
        request = Message.from_frames(frames)
        if request.kind not in operations:
            raise MessageError(f"this node serves only {', '.join(operations)}")
        return Message("done", operations[request.kind](request)).to_frames()
    except Exception as error:
        reason = str(error) if isinstance(error, Error) else repr(error)
        return Message("failed", text=reason[:1000]).to_frames()


def _socket(kind: int) -> zmq.Socket:
    socket = zmq.Context().socket(kind)
    socket.linger = 0
    socket.maxmsgsize = MAX_BYTES
    return socket
