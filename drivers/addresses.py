"""ZeroMQ addresses."""

import re
from ipaddress import IPv4Address
from typing import Annotated

from pydantic import AfterValidator
from pydantic_core import PydanticCustomError


def host_of(address: str) -> str | None:
    """The host in `tcp://HOST:PORT`, or nothing if the address has another form."""
    found = re.fullmatch(r"tcp://(\w[\w.-]*):(\d{1,5})", address, re.ASCII)
    return found[1] if found and int(found[2]) < 1 << 16 else None


def is_loopback(address: str) -> bool:
    """By number only, since a name could stand for anything."""
    try:
        return IPv4Address(host_of(address)).is_loopback
    except ValueError:
        return False


def _checked(value: str) -> str:
    if not host_of(value):
        raise PydanticCustomError("address", "should be tcp://HOST:PORT")
    return value


Address = Annotated[str, AfterValidator(_checked)]
