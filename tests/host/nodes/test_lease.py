"""Leases and repeats, on a transmitter that only keeps count."""

import select
import socket
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest

from drivers.sides import TransportFault
from host.nodes import lease
from host.nodes.calls import Client, NodeLost
from host.nodes.lease import LeaseServer, leased
from host.nodes.messages import Message, MessageError
from host.nodes.radio import RemoteSide, side_operations
from host.nodes.settings import NodeSettings
from testbed.errors import BenchError
from testbed.settings import Settings
from tests.host.nodes.serving import reserved_address, threaded_lease_server
from tests.waiting import eventually

PLAY = Message("play", {"samples": np.ones((8, 2), np.int16)})
PATIENT = NodeSettings(patience_seconds=60)


class Counting:
    """A transmitter on a node whose clock moves only when it is told to."""

    def __init__(self, seconds=10):
        self.played, self.on, self.now, self.on_play = [], False, 0.0, lambda: None
        self.leases = LeaseServer(self._open, seconds, lambda: self.now)

    def _open(self, request, stack):
        stack.callback(self.stop)
        return side_operations({"transmitter": self}), {}

    def play(self, period):
        self.played.append(period)
        self.on = True
        self.on_play()

    def stop(self):
        self.on = False

    def acquire(self):
        return self.leases.respond(Message("acquire")).fields["lease"]

    def ask(self, request, token, number):
        return self.leases.respond(replace(request, lease=token, number=number))

    def wait(self, seconds):
        self.now += seconds
        self.leases.expire()


def underflow():
    raise TransportFault("underflow", "It ran dry.")


@pytest.mark.parametrize("failing", [False, True])
def test_a_repeat_gets_the_first_reply_and_an_older_request_is_refused(failing):
    node = Counting()
    token, node.on_play = node.acquire(), underflow if failing else node.on_play
    first = node.ask(PLAY, token, 1)
    assert first.kind == ("failed" if failing else "done") and node.ask(PLAY, token, 1) == first
    node.ask(Message("stop"), token, 2)
    with pytest.raises(MessageError, match="older"):
        node.ask(PLAY, token, 1)
    assert len(node.played) == 1 and not node.on


def test_a_lease_lasts_while_its_holder_calls_and_its_end_silences():
    node = Counting()
    token = node.acquire()
    node.ask(PLAY, token, 1)
    for number in range(2, 5):
        node.wait(9)
        node.ask(Message("renew"), token, number)
    node.wait(9)
    assert node.on and not node.acquire()
    with pytest.raises(TransportFault, match="no lease"):
        node.ask(Message("release"), "another", 9)
    node.wait(2)
    assert not node.on
    assert node.acquire() not in ("", token)
    with pytest.raises(TransportFault, match="no lease"):
        node.ask(PLAY, token, 1)
    assert len(node.played) == 1


def test_a_controller_renews_unasked_keeps_others_out_and_releases():
    node = Counting(seconds=0.2)
    with threaded_lease_server(node.leases) as address:
        with leased(address, "transmitter", PATIENT, Settings()) as (client, _):
            client.call(PLAY, 60)
            for _ in range(3):
                node.now += 0.15
                eventually(lambda: node.leases._heard == node.now)
            with pytest.raises(BenchError, match="busy"), leased(address, "NPU", PATIENT, Settings()):
                pass
            assert node.on
        assert not node.on and node.acquire()


def test_the_lease_of_a_dead_controller_is_waited_out(monkeypatch):
    node = Counting()
    node.acquire()
    monkeypatch.setattr(lease, "time", type("Time", (), {"sleep": node.wait}))
    with threaded_lease_server(node.leases) as address, leased(address, "NPU", PATIENT, Settings()):
        assert node.now > 10


@contextmanager
def relay(address):
    """Another address for a node, and a function that breaks the connection through it."""
    links = []

    def forward():
        with suppress(OSError):
            while True:
                with server.accept()[0] as near, socket.create_connection(target) as far, suppress(OSError):
                    links.append(near)
                    while data := (ready := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                        (far if ready is near else near).sendall(data)

    target = "127.0.0.1", int(address.rpartition(":")[2])
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=forward, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}", lambda: links[-1].shutdown(socket.SHUT_RDWR)
        server.shutdown(socket.SHUT_RDWR)


def test_a_reply_lost_with_its_connection_is_fetched_again_and_nothing_transmits_twice():
    node = Counting()
    with (
        threaded_lease_server(node.leases) as address,
        relay(address) as (relayed, cut),
        closing(Client(relayed, "It", "", patience=60)) as client,
    ):
        client.lease, node.on_play = client.call(Message("acquire"), 60).fields["lease"], cut
        for count in (1, 2):
            client.call(PLAY, 60)
            assert len(node.played) == count


def test_samples_arrive_exactly_and_faults_keep_their_cause():
    node = Counting()
    period = (np.arange(-2047, 2047, dtype=np.float32) / 2048).view(np.complex64)
    with (
        threaded_lease_server(node.leases) as address,
        leased(address, "TX", PATIENT, Settings()) as (client, _),
    ):
        side = RemoteSide(client, {"sample_rate": 1e6}, 60)
        side.play(period)
        np.testing.assert_array_equal(node.played[0], period, strict=True)
        node.on_play = underflow
        with pytest.raises(TransportFault, match=r"TX node.*ran dry") as raised:
            side.play(100 * period)
        assert raised.value.cause == "underflow" and np.abs(node.played[1].view(np.float32)).max() < 1
        with pytest.raises(BenchError, match="serves only") as refused:
            side.capture(1)
        assert not isinstance(refused.value, TransportFault)


def test_a_call_has_a_deadline():
    node, go = Counting(), threading.Event()
    node.on_play = go.wait
    with (
        threaded_lease_server(node.leases) as address,
        leased(address, "TX", PATIENT, Settings()) as (client, _),
    ):
        try:
            with pytest.raises(NodeLost, match="hangs: it did not play"):
                client.call(PLAY, 0.2)
        finally:
            go.set()


def test_an_absent_node_is_named():
    with (
        reserved_address() as address,
        pytest.raises(NodeLost, match=f"The receiver node at {address} does not answer"),
        leased(address, "receiver", NodeSettings(patience_seconds=0.2), Settings()),
    ):
        pass
