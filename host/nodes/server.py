"""The node's end of a call, whatever it serves."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
import zmq

from drivers.addresses import is_loopback
from drivers.sides import TransportFault
from host.nodes.keys import Keys
from host.nodes.messages import MAX_BYTES, Message, MessageError
from testbed.errors import BenchError, Error, InputError

DOMAIN = "testbed"
TICK_MILLISECONDS = 100
MAX_QUEUED = 4  # Messages of one peer, so that a flood cannot fill the memory.

Operation = Callable[[Message], dict[str, np.ndarray]]
Respond = Callable[[Message], Message]


def require_private(address: str, keys: Keys | None) -> None:
    if not (keys or address.startswith("ipc://") or is_loopback(address)):
        raise InputError(
            f"Other machines could reach {address}, so it needs --keys. Make them with "
            "`testbed node --make-keys FOLDER`, or bind to 127.0.0.1."
        )


@contextmanager
def listen(address: str, keys: Keys | None = None) -> Iterator[zmq.Socket]:
    """A bound socket. With `keys`, it is encrypted, and only the keys that they trust get in."""
    require_private(address, keys)
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        socket = stack.enter_context(context.socket(zmq.REP))
        socket.linger, socket.maxmsgsize, socket.hwm = 0, MAX_BYTES, MAX_QUEUED
        if keys:
            from zmq.auth.thread import ThreadAuthenticator  # It brings asyncio, which a worker can spare.

            # Without an authenticator, anyone who knew the node's public key would get in.
            authenticator = ThreadAuthenticator(context)
            allowed = SimpleNamespace(callback=lambda domain, key: key in keys.trusted)
            authenticator.configure_curve_callback(DOMAIN, allowed)
            authenticator.start()
            stack.callback(authenticator.stop)
            socket.curve_server, socket.curve_secretkey = True, keys.secret
            socket.zap_domain = DOMAIN.encode()
            socket.zap_enforce_domain = True
        try:
            socket.bind(address)
        except zmq.ZMQError as error:
            raise BenchError(
                f"Cannot listen on {address}: {zmq.strerror(error.errno or 0)}. Choose a free port, and the number "
                "of one of this machine's own addresses."
            ) from error
        yield socket


def serve(
    socket: zmq.Socket,
    respond: Respond,
    tick: Callable[[], None] = lambda: None,
    stop: threading.Event | None = None,
) -> None:
    """Answer requests one at a time, until `stop`. A bad one gets a `failed` reply.

    tick: called after each request, and ten times a second while there is none.
    """
    while not (stop and stop.is_set()):
        if socket.poll(TICK_MILLISECONDS):
            try:
                frames = socket.recv_multipart(zmq.DONTWAIT, copy=False)
            except zmq.Again:
                pass  # It had no envelope for a reply, and ZeroMQ dropped it.
            else:
                socket.send_multipart(answer(frames, respond), copy=False)
        tick()


def answer(frames: list, respond: Respond) -> list:
    try:
        return respond(Message.from_frames(frames)).to_frames()
    except Exception as error:
        return failure(error).to_frames()


def dispatch(operations: Mapping[str, Operation], request: Message) -> Message:
    if request.kind not in operations:
        raise MessageError(f"this node serves only {', '.join(operations)}")
    return Message("done", operations[request.kind](request))


def failure(error: Exception) -> Message:
    """The reply from which `Client` raises the same kind of error."""
    reason = str(error) if isinstance(error, Error) else repr(error)
    fields = {"input": isinstance(error, InputError)}
    fault = {"fault": error.cause} if isinstance(error, TransportFault) else {}
    return Message("failed", text=reason[:1000], fields=fields | fault)
