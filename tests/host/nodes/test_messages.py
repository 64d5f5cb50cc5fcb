import json

import numpy as np
import pytest

from host.nodes import messages
from host.nodes.messages import Message, MessageError


def header(**changes):
    arrays = {"a": {"dtype": "<i2", "shape": [2]}}
    return json.dumps(
        {"version": messages.VERSION, "kind": "k", "text": "", "arrays": arrays} | changes
    ).encode()


def test_arrays_survive_whatever_their_layout():
    arrays = {
        "strided": np.arange(24, dtype=np.int16).reshape(4, 6).T[::2],
        "empty": np.zeros((0, 3), np.int64),
        "spikes": np.eye(3, dtype=bool),
    }
    message = Message.from_frames([bytes(frame) for frame in Message("k", arrays, "λ").to_frames()])
    assert (message.kind, message.text, list(message.arrays)) == ("k", "λ", list(arrays))
    for name, array in arrays.items():
        np.testing.assert_array_equal(message.arrays[name], array, strict=True)


@pytest.mark.parametrize(
    "frames",
    [
        [b""],
        [b"\xff\xfe\xfd"],
        [b"[]"],
        [b"[" * 50_000],
        [header()],
        [header(), b"12"],
        [header(), b"1234", b"extra"],
        [header(arrays={"a": {"dtype": "|O", "shape": [1]}}), bytes(8)],
        [header(arrays={"a": {"dtype": "<i2", "shape": [-1]}}), b"1234"],
        [header(arrays={"a": {"dtype": "<i2", "shape": [10**30]}}), b"1234"],
    ],
)
def test_malformed_messages_are_refused(frames):
    with pytest.raises(MessageError, match="malformed"):
        Message.from_frames(frames)


def test_another_version_is_named_even_if_its_fields_differ():
    with pytest.raises(MessageError, match="protocol version 99"):
        Message.from_frames([header(version=99, new_field=1), b"1234"])


def test_size_limit_holds_both_ways(monkeypatch):
    message = Message("k", {"a": np.zeros(300, np.int16), "b": np.zeros(300, np.int16)})
    frames = message.to_frames()
    monkeypatch.setattr(messages, "MAX_BYTES", 1000)
    with pytest.raises(MessageError, match="over the limit"):
        message.to_frames()
    with pytest.raises(MessageError, match="over the limit"):
        Message.from_frames(frames)
