"""Seeded random and mutated input, for the framing and for the emulated device's iiod parser."""

import socket
import sys
from contextlib import suppress

import numpy as np
import pytest

from drivers.framing import Impairments, Layout, recover, synthesise
from drivers.framing.marker import BATCH_NUMBERS
from drivers.virtual_pluto.attributes import ADC, DAC, PHY, attribute_groups
from drivers.virtual_pluto.server import VirtualPluto
from tests.drivers.air import gaussian, random_lanes, residual_db
from tests.drivers.benches import emulated

WORDS = (
    *(b"0 1 -1 2 3 0.5 -0 64 1e3 nan inf 1e999 0x80000088 0000000c ffffffff manual CYCLIC DEBUG".split()),
    *(b"", b"9" * 30, b"\xff\0", b"x" * 2_000, ADC.encode(), DAC.encode(), PHY.encode()),
)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_burst(rng, *shape):
    """Lanes, their layout and batch number, and a capture of them with any offsets that are allowed."""
    lanes, layout = random_lanes(*shape, seed=rng), Layout(*shape)
    batch = int(rng.integers(BATCH_NUMBERS))
    impairments = Impairments(
        start=rng.uniform(0, layout.period_samples),
        clock_ppm=rng.uniform(-50, 50),
        carrier=rng.uniform(-0.025, 0.025),
        phase=rng.uniform(0, 2 * np.pi),
        dc=complex(*rng.uniform(-0.02, 0.02, 2)),
    )
    return lanes, layout, batch, synthesise(lanes, batch, layout.capture_samples, impairments)


def test_any_burst_comes_back_and_passes_for_no_other():
    rng = np.random.default_rng(0)
    for _ in range(80):
        shape = int(rng.integers(1, 25)), int(rng.integers(1, 10)), int(2 ** rng.uniform(0, 11.5))
        lanes, layout, batch, samples = random_burst(rng, *shape)
        heard = recover(samples, layout, batch)
        assert not heard.lost.any() and not heard.stale, layout
        assert residual_db(heard.lanes, lanes).mean() < -30, layout
        other = recover(samples, layout, batch ^ 1 << int(rng.integers(24)))
        assert other.lost.all() and other.stale, layout


def damaged(rng, samples):
    """A capture with a stretch dropped, repeated, silenced, jammed or turned."""
    at, count = rng.integers(len(samples)), int(2 ** rng.uniform(0, 13))
    before, stretch, after = np.split(samples, [at, at + count])
    replaced = pick(
        rng,
        [[], [stretch, stretch], [0 * stretch], [gaussian(stretch.shape, rng)], [1j * stretch]],
    )
    return np.concatenate([before, *replaced, after, np.zeros(count)]).astype(np.complex64), count


def test_damage_spoils_only_the_frames_that_it_touches_and_is_never_taken_for_a_stale_buffer():
    rng, lost = np.random.default_rng(0), 0
    for _ in range(300):
        lanes, layout, batch, samples = random_burst(rng, 24, 3, 300)
        samples, count = damaged(rng, samples)
        heard = recover(samples, layout, batch)
        touched = count // layout.pitch_samples + 2
        wrong = (residual_db(heard.lanes, lanes) > -25) & ~heard.lost
        # A stale buffer is sent again, which would drop the hard frames.
        assert not heard.stale and np.isfinite(heard.lanes).all() and not heard.lanes[heard.lost].any()
        assert wrong.sum() <= touched and heard.lost.sum() <= touched + 2
        lost += heard.lost.any()
    assert 100 < lost < 300


def session(rng):
    """Requests as libiio makes them, each as its words and its payload, with random attributes and values."""
    groups, requests = attribute_groups(2), []
    for _ in range(6):
        group, value = pick(rng, groups), pick(rng, WORDS) + b"\0"
        place = f"{group.device} {group.scope} {group.channel} {pick(rng, list(group.attributes))}"
        requests += [(f"WRITE {place} {len(value)}", value), (f"READ {place}", b"")]
    mask, samples = int(rng.integers(1, 16)), int(rng.integers(1, 40))
    size = 2 * samples * mask.bit_count()
    requests += [
        (f"SET {ADC} BUFFERS_COUNT 1", b""),
        (f"OPEN {DAC} {samples} {mask:08x} {pick(rng, ['', 'CYCLIC'])}", b""),
        (f"WRITEBUF {DAC} {size}", rng.bytes(size)),
        (f"OPEN {ADC} {samples} {mask:08x}", b""),
        (f"READBUF {ADC} {size}", b""),
        (f"CLOSE {ADC}", b""),
    ]
    return [(line.encode().split(), payload) for line, payload in requests]


def mutated(rng, words, payload):
    match rng.integers(25):
        case 0 | 1:
            words[rng.integers(len(words))] = pick(rng, WORDS)
        case 2:
            del words[rng.integers(len(words))]
        case 3:
            words.insert(rng.integers(len(words) + 1), rng.bytes(rng.integers(9)))
        case 4:
            payload = payload[: rng.integers(len(payload) + 1)]
    return b" ".join(words) + b"\r\n" + payload


def replies(server, requests):
    with socket.create_connection(server.server_address, timeout=10) as client, client.makefile("rb") as file:
        client.sendall(requests)
        client.shutdown(socket.SHUT_WR)
        return file.read()


@pytest.mark.parametrize("seed", range(2))
def test_no_request_breaks_the_emulated_device_or_leaves_it_busy(seed, monkeypatch):
    rng, crashes = np.random.default_rng(seed), []
    monkeypatch.setattr(VirtualPluto, "handle_error", lambda *_: crashes.append(sys.exc_info()[1]))
    with emulated(channels=2) as (server,):
        for _ in range(120):
            requests = b"".join(mutated(rng, *request) for request in session(rng))
            with suppress(OSError):  # It hangs up where it could not find the next request.
                replies(server, requests)
            assert not crashes, requests
            assert replies(server, b"VERSION\r\n") == b"0.25.virtual\n"
        assert replies(server, f"OPEN {ADC} 8 00000003\r\nOPEN {DAC} 8 00000003\r\n".encode()) == b"0\n0\n"
    assert server.unit.captures > 40
