"""`testbed node`: serve a radio's sides or an NPU to a controller on another machine."""

import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import zmq

from drivers.addresses import host_of
from drivers.bursts import reuse_buffers
from drivers.pluto.silencing import MIN_TX_GAIN_DB
from host.bench.npus import NpuFacts, NpuRequest, open_npu, settle_npu
from host.bench.sides import check_sides, open_sides
from host.bench_file import load_config
from host.config import SAMPLED_RADIOS, Config
from host.nodes.keys import load_keys
from host.nodes.lease import LEASE_SECONDS, MAX_LEASE_SECONDS, MIN_LEASE_SECONDS, LeaseServer, Opener
from host.nodes.messages import Message
from host.nodes.npu import NpuService
from host.nodes.radio import open_radio_service
from host.nodes.server import Operation, listen, serve
from host.nodes.settings import SIDES
from testbed.errors import InputError
from testbed.networks.model import Model
from testbed.protocols import Npu

DEFAULT_ADDRESS = "tcp://127.0.0.1:5600"


def node(
    *parts: str,
    config: str | Path | None = None,
    bind: str = DEFAULT_ADDRESS,
    keys: str | Path | None = None,
    lease_seconds: float = LEASE_SECONDS,
    max_tx_gain_db: float = 0.0,
    ready: Callable[[str], None] = lambda address: None,
    stop: threading.Event | None = None,
    **settings: Any,
) -> None:
    """Serve `"transmitter"`, `"receiver"`, both, or `"npu"`, until Ctrl-C or `stop`.

    `config` and `settings` are this machine's own bench, as for `calibrate`: its device, and the facts
    behind its limits. `keys` is the node's folder from `make_keys`, which any address but loopback needs.
    `ready` is given the address once the node listens. Port 0 takes a free one.
    """
    if not host_of(bind):
        raise InputError(f"--bind should be tcp://HOST:PORT, but it is {bind!r}.")
    if not MIN_LEASE_SECONDS <= lease_seconds <= MAX_LEASE_SECONDS:
        raise InputError(f"--lease-seconds must be from {MIN_LEASE_SECONDS:g} to {MAX_LEASE_SECONDS:g}.")
    if not MIN_TX_GAIN_DB <= max_tx_gain_db <= 0:
        raise InputError(f"--max-tx-gain-db must be from {MIN_TX_GAIN_DB:g} to 0.")
    own, sides = load_config(config, settings), [side for side in SIDES if side in parts]
    if parts != ("npu",) and not 0 < len(sides) == len(parts):
        raise InputError("A node serves one of these: transmitter, receiver, both of them, or npu.")
    opener: Opener = partial(_open_npu_service, own)
    if sides:
        if own.radio not in SAMPLED_RADIOS:
            raise InputError(
                f"A node cannot serve the {own.radio} radio. Choose --radio {', '.join(SAMPLED_RADIOS)}."
            )
        check_sides(own, sides)
        opener = partial(open_radio_service, own, sides, max_tx_gain_db)
    with (
        listen(bind, load_keys(keys, "node") if keys else None) as socket,
        closing(LeaseServer(opener, lease_seconds)) as leases,
    ):
        if sides and own.radio == "pluto":
            # Whatever an earlier program left on is silenced now, and a missing device is found now.
            quiet = own.pluto.model_copy(update={"tx_gain_db": MIN_TX_GAIN_DB})
            with open_sides(own.model_copy(update={"pluto": quiet}), sides):
                pass
        reuse_buffers()
        ready(socket.get_string(zmq.LAST_ENDPOINT))
        serve(socket, leases.respond, leases.expire, stop)


def _open_npu_service(
    own: Config, request: Message, stack: ExitStack
) -> tuple[Mapping[str, Operation], dict[str, Any]]:
    if "npu" not in request.fields:
        raise InputError("it serves an NPU, and no radio. Check the [nodes] table.")
    asked = request.read(NpuRequest).npu
    name = settle_npu(own.npu if asked == "auto" else asked)
    held = stack.enter_context(ExitStack())  # The model comes later, when `stack` has been handed on.

    def build(model: Model) -> Npu:
        return held.enter_context(open_npu(name, model, own.loihi))

    facts = NpuFacts(npu=name, wait_seconds=own.loihi.wait_seconds)
    return NpuService(build).operations(), facts.model_dump()
