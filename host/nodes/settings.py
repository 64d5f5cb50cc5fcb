"""Where the parts of a bench live."""

from typing import Literal

from pydantic import Field, model_validator

from drivers.addresses import Address, is_loopback
from testbed.settings import Settings

SideName = Literal["transmitter", "receiver"]
SIDES: tuple[SideName, ...] = "transmitter", "receiver"


class NodeSettings(Settings):
    """A part with no address is on the controller's own machine."""

    transmitter: Address | None = Field(None, description="The node that serves the transmit side")
    receiver: Address | None = Field(None, description="That of the receive side, which may be the same")
    npu: Address | None = Field(None, description="The node that runs the spiking networks")
    keys: str | None = Field(None, min_length=1, description="The controller's folder of keys")
    patience_seconds: float = Field(5.0, ge=0.1, le=600, description="How long a node may be out of reach")

    def sides(self) -> dict[str, list[SideName]]:
        """The radio's sides that are on nodes, by address."""
        places = {side: address for side in SIDES if (address := getattr(self, side))}
        return {address: [side for side in places if places[side] == address] for address in places.values()}

    @model_validator(mode="after")
    def _reachable(self) -> "NodeSettings":
        for address in filter(None, (self.transmitter, self.receiver, self.npu)):
            if not (self.keys or is_loopback(address)):
                raise ValueError(
                    f"{address} is not a loopback address such as 127.0.0.1, so it needs keys. "
                    "Make them with `testbed node --make-keys FOLDER`"
                )
        if self.npu in self.sides():
            raise ValueError("the NPU and the radio need a node each. Give npu another port")
        return self
