"""What travels between a controller and a node: a JSON header, then one raw frame for each array."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from testbed.errors import BenchError
from testbed.settings import Settings

VERSION = 1
MAX_BYTES = 1 << 28  # The densest frame that the settings allow takes half of this.
MAX_HEADER_BYTES = 1 << 16

Fields = TypeVar("Fields", bound=BaseModel)


class MessageError(BenchError):
    """A message breaks the protocol."""


class _Layout(Settings):
    dtype: Literal["|b1", "|u1", "<u2", "<i2", "<i8", "<f4"]
    shape: tuple[NonNegativeInt, ...]


class _Header(Settings):
    version: int
    kind: str
    text: str
    arrays: dict[str, _Layout]
    fields: dict[str, Any] = Field(default_factory=dict)
    lease: str = ""
    number: NonNegativeInt = 0


@dataclass(frozen=True)
class Message:
    """A request, whose `kind` names an operation, or a reply: `done`, or `failed` with a reason in `text`.

    fields: JSON values, to be read with `read`.
    lease, number: whose request this is, and its place among theirs. A repeat has the same two.
    """

    kind: str
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    text: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    lease: str = ""
    number: int = 0

    def read(self, form: type[Fields]) -> Fields:
        """The fields, which must be of this form."""
        try:
            return form.model_validate(self.fields)
        except ValidationError as error:
            problem = error.errors()[0]
            raise MessageError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error

    def array(self, name: str, dtype: type, *shape: int | None) -> np.ndarray:
        """The array called `name`, which must be of this type and shape. `None` allows any length."""
        array = self.arrays.get(name)
        if (
            array is None
            or array.dtype != dtype
            or array.ndim != len(shape)
            or any(wanted not in (None, size) for wanted, size in zip(shape, array.shape, strict=True))
        ):
            axes = ", ".join("any" if size is None else str(size) for size in shape)
            raise MessageError(f"{name} must be {np.dtype(dtype)} [{axes}]")
        return array

    def to_frames(self) -> list[Any]:
        layouts = {name: {"dtype": a.dtype.str, "shape": a.shape} for name, a in self.arrays.items()}
        header = json.dumps(vars(self) | {"version": VERSION, "arrays": layouts})
        frames = [header.encode(), *(array.ravel().view(np.uint8) for array in self.arrays.values())]
        _check_size(frames)
        return frames

    @classmethod
    def from_frames(cls, frames: Sequence[Any]) -> "Message":
        """Check and read a message. Its arrays share the frames' memory."""
        _check_size(frames)
        try:
            fields = json.loads(bytes(frames[0]))
            if fields["version"] != VERSION:
                raise MessageError(
                    f"the message has protocol version {fields['version']!r:.20}, not {VERSION}; "
                    "install the same testbed at both ends"
                )
            header = _Header.model_validate(fields)
            arrays = {
                name: np.frombuffer(frame, layout.dtype).reshape(layout.shape)
                for (name, layout), frame in zip(header.arrays.items(), frames[1:], strict=True)
            }
        except (ValueError, OverflowError, KeyError, TypeError, RecursionError) as error:
            reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise MessageError(f"the message is malformed ({reason})") from error
        return cls(header.kind, arrays, header.text, header.fields, header.lease, header.number)


def _check_size(frames: Sequence[Any]) -> None:
    if len(frames[0]) > MAX_HEADER_BYTES or sum(map(len, frames)) > MAX_BYTES:
        raise MessageError(
            f"the message is over the limit of {MAX_BYTES >> 20} MiB, or its header over "
            f"{MAX_HEADER_BYTES >> 10} KiB"
        )
