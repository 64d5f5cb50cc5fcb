"""One controller at a time holds a node, for as long as it keeps calling."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

from pydantic import Field

from drivers.sides import TransportFault
from host.nodes.calls import Client
from host.nodes.keys import load_keys
from host.nodes.messages import Message, MessageError
from host.nodes.server import Operation, dispatch, failure
from host.nodes.settings import NodeSettings
from host.progress import log
from testbed.errors import BenchError, Error
from testbed.settings import Settings

LEASE_SECONDS, MIN_LEASE_SECONDS, MAX_LEASE_SECONDS = 10.0, 0.2, 600.0
OPEN_SECONDS, CALL_SECONDS = 120.0, 30.0
RENEWALS = 5  # In one term of the lease.
ADVICE = "Check that `testbed node` runs there, and the [nodes] table."

# Opens the equipment that a request asks for, into a stack. Returns its operations, and facts about it.
Opener = Callable[[Message, ExitStack], tuple[Mapping[str, Operation], dict[str, Any]]]


class Offer(Settings):
    """The reply to `acquire`. It has no `lease` while another controller holds the node."""

    seconds: float = Field(ge=MIN_LEASE_SECONDS, le=MAX_LEASE_SECONDS)
    lease: str = ""
    facts: dict[str, Any] = Field(default_factory=dict)


class LeaseServer:
    """The node's end. Its equipment is open only during a lease, and closing it silences a transmitter."""

    def __init__(self, opener: Opener, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._opener, self._seconds, self._clock = opener, seconds, clock
        self._stack, self._lease = ExitStack(), ""
        self._number = 0

    def respond(self, request: Message) -> Message:
        if request.kind == "acquire":
            offer = Offer(seconds=self._seconds) if self._lease else self._grant(request)
            return Message("done", fields=offer.model_dump())
        if not self._lease or request.lease != self._lease:
            # A fault of the transport, so that the run logs any frames that it cut short.
            raise TransportFault(
                "disconnect",
                "this controller holds no lease. The node has restarted, or heard nothing from it for "
                f"{self._seconds:g} s.",
            )
        if request.kind == "release":
            self.close()
            return Message("done")
        if request.number < self._number:
            raise MessageError(f"request {request.number} is older than the last, so it is not carried out")
        if request.number > self._number:
            self._number = request.number
            try:
                self._reply = dispatch(self._operations, request)
            except Exception as error:  # Kept too: a request that failed may still have transmitted.
                self._reply = failure(error)
        self._heard = self._clock()
        return self._reply

    def expire(self) -> None:
        if self._lease and self._clock() - self._heard > self._seconds:
            log.warning(f"The controller has been silent for {self._seconds:g} s.")
            self.close()

    def close(self) -> None:
        if self._lease:
            self._lease = ""
            self._stack.close()
            log.info("The lease has ended, and the equipment is closed.")

    def _grant(self, request: Message) -> Offer:
        with ExitStack() as stack:
            operations, facts = self._opener(request, stack)
            self._stack = stack.pop_all()
        self._operations = {**operations, "renew": lambda request: {}}
        self._lease, self._heard = secrets.token_hex(16), self._clock()
        self._number, self._reply = 0, failure(MessageError("requests are numbered from 1"))
        log.info("A controller holds the node.")
        return Offer(seconds=self._seconds, lease=self._lease, facts=facts)


@contextmanager
def leased(address: str, role: str, nodes: NodeSettings, asked: Settings) -> Iterator[tuple[Client, Message]]:
    """The controller's end: a client of the node, which has opened what is `asked`, and the facts about that."""
    keys = load_keys(nodes.keys, "controller") if nodes.keys else None
    name = f"The {role} node at {address}"
    connect = partial(Client, address, name, ADVICE, keys=keys, patience=nodes.patience_seconds)
    with closing(connect()) as client:
        offer = _acquire(client, Message("acquire", fields=asked.model_dump(mode="json")))
        client.lease, ended = offer.lease, threading.Event()
        threading.Thread(target=_renew, args=[client, offer.seconds / RENEWALS, ended], daemon=True).start()
        try:
            yield client, Message("done", fields=offer.facts)
        finally:
            ended.set()
            if not client.unreachable:
                # On a new connection, since Ctrl-C may have spoiled the first. Failing that, the lease runs out.
                with suppress(Error), closing(connect()) as releasing:
                    releasing.lease = offer.lease
                    releasing.call(Message("release"), CALL_SECONDS)


def _acquire(client: Client, request: Message) -> Offer:
    """Waits out one term, which is all that a controller that has died can still hold."""
    offer = client.call(request, OPEN_SECONDS).read(Offer)
    if not offer.lease:
        log.info(
            f"{client.name} is held by another controller. Waiting {offer.seconds:g} s for its lease to end."
        )
    for _ in range(RENEWALS + 1):
        if not offer.lease:
            time.sleep(offer.seconds / RENEWALS)
            offer = client.call(request, OPEN_SECONDS).read(Offer)
    if not offer.lease:
        raise BenchError(
            f"{client.name} is busy: another controller holds it. Wait for that run, or stop it."
        )
    return offer


def _renew(client: Client, every: float, ended: threading.Event) -> None:
    with suppress(Error):  # The next call that matters meets the same failure.
        while not ended.wait(every):
            client.call(Message("renew"), CALL_SECONDS)
