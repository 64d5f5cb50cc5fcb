"""A radio's sides on a node: the controller's stand-ins for them, and the operations that the node serves.

Samples travel as int16 [sample, I/Q], which is exact for 12-bit converters and cannot exceed full scale.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from pydantic import ConfigDict, Field, ValidationError

from drivers.gnuradio import FlowgraphSettings
from drivers.pluto.connection import MAX_BUFFER_SAMPLES
from drivers.pluto.settings import PlutoSettings
from drivers.sides import TransportFault
from drivers.virtual_pluto.settings import VirtualSettings
from drivers.words import WORD_STEPS, from_words, to_words
from host.bench.sides import open_sides
from host.config import Config
from host.nodes.calls import Client, NodeLost
from host.nodes.lease import CALL_SECONDS, leased
from host.nodes.messages import Message, MessageError
from host.nodes.server import Operation
from host.nodes.settings import SideName
from testbed.errors import InputError
from testbed.settings import Settings

TRANSFERS = 3  # A call may reconnect to its device, transfer, and read the status.


class RadioRequest(Settings):
    """What a controller may ask. The device's address is the node's own affair."""

    sides: list[SideName] = Field(min_length=1)
    radio: str
    pluto: PlutoSettings
    virtual_pluto: VirtualSettings
    gnuradio: FlowgraphSettings


class _Description(Settings):
    model_config = ConfigDict(extra="allow")

    device: str
    sample_rate: int | float = Field(gt=0)


class _Count(Settings):
    count: int = Field(ge=1, le=MAX_BUFFER_SAMPLES)


class RemoteSide:
    """A `Transmitter` or a `Receiver`, as the node has it."""

    def __init__(self, client: Client, description: dict[str, Any], seconds: float) -> None:
        self._client, self._description, self._seconds = client, description, seconds
        self._lost = False

    def describe(self) -> dict[str, Any]:
        return self._description

    def play(self, period: np.ndarray) -> None:
        self._call(Message("play", {"samples": _packed(period)}))

    def stop(self) -> None:
        self._call(Message("stop"))

    def capture(self, count: int) -> np.ndarray:
        return _unpacked(self._call(Message("capture", fields={"count": count}), count))

    def _call(self, request: Message, samples: int = 0) -> Message:
        try:
            return self._client.call(request, self._seconds + samples / self._description["sample_rate"])
        except NodeLost as error:
            if self._lost:
                raise
            # Once, so that the run logs the frames that went on air for nothing.
            self._lost = True
            raise TransportFault("disconnect", str(error)) from error


@contextmanager
def remote_sides(config: Config, address: str, sides: list[SideName]) -> Iterator[dict[str, Any]]:
    """These sides of the node at `address`, set up as `config` says, until the block ends."""
    tables = {name: getattr(config, name) for name in RadioRequest.model_fields.keys() - {"sides"}}
    device = config.gnuradio if config.radio == "gnuradio" else config.pluto
    seconds = CALL_SECONDS + TRANSFERS * device.timeout_seconds
    asked = RadioRequest(sides=sides, **tables)
    with leased(address, " and ".join(sides), config.nodes, asked) as (client, facts):
        described = {side: Message("done", fields=facts.fields.get(side, {})) for side in sides}
        yield {
            side: RemoteSide(client, reply.read(_Description).model_dump(), seconds)
            for side, reply in described.items()
        }


def open_radio_service(
    own: Config, served: list[SideName], max_tx_gain_db: float, request: Message, stack: ExitStack
) -> tuple[Mapping[str, Operation], dict[str, Any]]:
    """An `Opener`, once it is given the node's `own` bench, its sides and its limit."""
    if "sides" not in request.fields:
        raise InputError(f"it serves a {' and a '.join(served)}, and no NPU. Check the [nodes] table.")
    asked = request.read(RadioRequest)
    if not set(asked.sides) <= set(served):
        raise InputError(f"it serves only a {served[0]}. Check the [nodes] table.")
    if asked.radio != own.radio:
        raise InputError(f"its radio is {own.radio}, and the bench's is {asked.radio}. Give both the same.")
    if own.radio == "gnuradio":
        addresses = own.gnuradio.model_dump(include={"tx_address", "rx_address"})
        tables: dict[str, Any] = {"gnuradio": asked.gnuradio.model_copy(update=addresses)}
    else:
        transmits = "transmitter" in asked.sides
        pluto = _within_limits(asked.pluto, own.pluto, max_tx_gain_db) if transmits else asked.pluto
        tables = {"pluto": pluto, "virtual_pluto": asked.virtual_pluto}
    sides = stack.enter_context(open_sides(own.model_copy(update=tables), asked.sides))
    return side_operations(sides), {name: side.describe() for name, side in sides.items()}


def side_operations(sides: dict[str, Any]) -> dict[str, Operation]:
    def play(request: Message) -> dict[str, np.ndarray]:
        sides["transmitter"].play(_unpacked(request))
        return {}

    def stop(request: Message) -> dict[str, np.ndarray]:
        sides["transmitter"].stop()
        return {}

    def capture(request: Message) -> dict[str, np.ndarray]:
        return {"samples": _packed(sides["receiver"].capture(request.read(_Count).count))}

    offered: dict[str, dict[str, Operation]] = {
        "transmitter": {"play": play, "stop": stop},
        "receiver": {"capture": capture},
    }
    return {kind: operation for side in sides for kind, operation in offered[side].items()}


def _within_limits(asked: PlutoSettings, own: PlutoSettings, max_tx_gain_db: float) -> PlutoSettings:
    """Only the node's own bench is believed about its attenuator and its licence."""
    if asked.tx_gain_db > (limit := min(max_tx_gain_db, own.max_tx_gain_db)):
        raise InputError(
            f"tx_gain_db = {asked.tx_gain_db:g} is over the node's own limit of {limit:g}. Lower it, or raise "
            "that limit with the node's attenuation_db and --max-tx-gain-db."
        )
    facts = own.model_dump(include={"attenuation_db", "allow_licensed_band"})
    # A transfer that waits also keeps the node from noticing that its lease has run out.
    facts["timeout_seconds"] = min(asked.timeout_seconds, own.timeout_seconds)
    try:
        return PlutoSettings.model_validate(asked.model_dump() | facts)
    except ValidationError as error:
        raise InputError(f"{error.errors()[0]['ctx']['error']} in the node's own bench file.") from error


def _packed(samples: np.ndarray) -> np.ndarray:
    return to_words(np.ascontiguousarray(samples, np.complex64).view(np.float32)).reshape(-1, 2)


def _unpacked(message: Message) -> np.ndarray:
    words = message.array("samples", np.int16, None, 2)
    if not len(words):
        raise MessageError("samples must not be empty")
    return from_words(words.ravel(), WORD_STEPS).view(np.complex64)
