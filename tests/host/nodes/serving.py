"""Nodes on 127.0.0.1, in a thread or in a process."""

import queue
import socket
import subprocess
import threading
from contextlib import contextmanager

import zmq

from host.commands.node import node
from host.nodes.server import listen, serve
from tests.host.conftest import TESTBED

ANY_PORT = "tcp://127.0.0.1:0"


@contextmanager
def _in_thread(work):
    """`work(ready, stop)`, and the address that it gives to `ready`."""
    addresses, stop = queue.Queue(), threading.Event()
    thread = threading.Thread(target=work, args=[addresses.put, stop])
    thread.start()
    try:
        yield addresses.get(timeout=120)
    finally:
        stop.set()
        thread.join()


def threaded_node(*parts, bind=ANY_PORT, **settings):
    return _in_thread(lambda ready, stop: node(*parts, bind=bind, ready=ready, stop=stop, **settings))


def threaded_lease_server(leases, bind=ANY_PORT):
    def work(ready, stop):
        with listen(bind) as bound:
            ready(bound.get_string(zmq.LAST_ENDPOINT))
            serve(bound, leases.respond, leases.expire, stop)

    return _in_thread(work)


@contextmanager
def node_process(*arguments):
    """The process, whose address is its first line."""
    command = [TESTBED, "node", *map(str, arguments), "--bind", ANY_PORT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def reserved_address():
    """An address at which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{holder.getsockname()[1]}"
