"""Seeded random and mutated messages."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import zmq

from host.nodes.messages import Message, MessageError
from host.nodes.npu import NpuService
from host.nodes.server import answer, dispatch
from testbed.networks.engine import Engine
from tests.host.nodes.serving import threaded_node
from tests.host.nodes.test_access import visit
from tests.random_models import SMALL, random_model

DTYPES = bool, np.uint8, np.uint16, np.int16, np.int64
ATOMS = None, True, 0, -1, 3, 1 << 70, 0.5, "", "λ\0", "<i2", "|O", "acquire"


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def value(rng, depth=2):
    size = rng.integers(3)
    match rng.integers(4) if depth else 0:
        case 2:
            return [value(rng, depth - 1) for _ in range(size)]
        case 3:
            return {pick(rng, ("npu", "sides", "shape")): value(rng, depth - 1) for _ in range(size)}
    return pick(rng, ATOMS)


def message(rng):
    arrays = {
        f"a{n}": rng.integers(-(1 << 40), 1 << 40, rng.integers(4, size=rng.integers(1, 4)))
        .astype(pick(rng, DTYPES))
        .T
        for n in range(rng.integers(4))
    }
    kind = pick(rng, ("acquire", "play", "load", "release", "λ"))
    return Message(
        kind, arrays, "λ" * rng.integers(3), {"npu": value(rng)}, "lease", int(rng.integers(1 << 62))
    )


def mutated(rng, original):
    frames = [bytearray(frame) for frame in original.to_frames()]
    frame = pick(rng, frames)
    match rng.integers(5):
        case 0 if frame:
            frame[rng.integers(len(frame))] = rng.integers(256)
        case 1:
            del frame[rng.integers(len(frame) + 1) :]
        case 2:
            frames.insert(rng.integers(len(frames) + 1), rng.bytes(rng.integers(9)))
        case 3 if len(frames) > 1:
            del frames[rng.integers(len(frames))]
        case _:
            place = header = json.loads(frames[0])
            while (
                isinstance(place[key := pick(rng, list(place))], dict) and place[key] and rng.random() < 0.8
            ):
                place = place[key]
            place[key] = value(rng)
            frames[0] = json.dumps(header).encode()
    return list(map(bytes, frames))


def test_any_message_comes_back_as_it_was():
    rng = np.random.default_rng(0)
    for sent in (message(rng) for _ in range(500)):
        read = Message.from_frames(list(map(bytes, sent.to_frames())))
        assert replace(read, arrays=list(read.arrays)) == replace(sent, arrays=list(sent.arrays))
        for name, array in sent.arrays.items():
            np.testing.assert_array_equal(read.arrays[name], array, strict=True)


def test_a_mutated_message_is_refused_or_holds_exactly_its_bytes():
    rng, refused = np.random.default_rng(1), 0
    for frames in (mutated(rng, message(rng)) for _ in range(5_000)):
        try:
            read = Message.from_frames(frames)
        except MessageError:
            refused += 1
        else:
            assert [array.tobytes() for array in read.arrays.values()] == frames[1:]
    assert 2_000 < refused < 4_900


@pytest.mark.parametrize("kind", ["encode", "decode"])
def test_mutated_work_for_an_npu_is_done_or_explained(kind):
    rng = np.random.default_rng(2)
    respond = partial(dispatch, NpuService(Engine).operations())
    respond(Message("load", {"model": np.frombuffer(random_model(rng, SMALL).to_bytes(), np.uint8)}))
    arrays = {
        "encode": {"pixels": np.arange(6, dtype=np.uint16), "bounds": np.array([[0, 1, 3], [3, 3, 6]])},
        "decode": {
            "inputs": np.ones((2, 3, SMALL.tx_antennas), np.int16),
            "gains": np.ones((2, SMALL.decoder_hidden), np.int16),
        },
    }
    requests = (mutated(rng, Message(kind, arrays[kind])) for _ in range(1_000))
    replies = [Message.from_frames(answer(frames, respond)) for frames in requests]
    assert {reply.kind for reply in replies} == {"done", "failed"}
    assert not [reply.text for reply in replies if "Error(" in reply.text]


def test_malformed_messages_leave_a_node_serving():
    rng = np.random.default_rng(3)
    with threaded_node("npu") as address, zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, 60_000
        socket.connect(address)
        for _ in range(500):
            socket.send(rng.bytes(9))  # With no envelope, it gets no reply.
            frames = mutated(rng, message(rng))
            socket.send_multipart([b"", *frames])
            reply = Message.from_frames(socket.recv_multipart()[1:])
            if lease := reply.fields.get("lease"):
                socket.send_multipart([b"", *Message("release", lease=lease).to_frames()])
                socket.recv_multipart()
            else:
                assert reply.kind == "failed" and "Error(" not in reply.text
        assert visit(address) == "native"
