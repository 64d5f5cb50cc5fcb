"""`send` and `listen` as two programs, on virtual Plutos and through GNU Radio."""

import subprocess
import threading
from itertools import islice

import numpy as np
import pytest
import zmq

import host
from drivers import gnuradio_streaming
from drivers.gnuradio import FlowgraphSettings
from drivers.pluto.silencing import MIN_TX_GAIN_DB
from drivers.streams import Gap
from drivers.virtual_pluto.server import virtual_plutos
from drivers.virtual_pluto.settings import VirtualSettings
from testbed.data.digits import Digits
from tests.host.conftest import TESTBED, strict_json
from tests.host.test_gnuradio import EXAMPLE, free_ends, running
from tests.streams import on_background

EVENTS = 6


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    onsets, path = 500_000 * (1 + np.arange(EVENTS)), tmp_path_factory.mktemp("events") / "events.npy"
    chunks = on_background(
        Digits("Test"), 90 * np.arange(EVENTS), onsets, 4_000_000, np.random.default_rng(0)
    )
    np.save(path, np.concatenate(list(chunks)))
    return path


@pytest.fixture(scope="module")
def expected(certified, events):
    host.send(certified, events, sigmf=events.with_name("sent"))
    return [own.classes for own in host.listen(certified, sigmf=events.with_name("sent"))]


def once_listening(start):
    """A `show` that calls `start` when the first samples have come."""
    started = []

    def show(status):
        if status.receiver.seconds and not started:
            started.append(start())

    return show, started


@pytest.mark.libiio
def test_two_programs_on_two_plutos_share_only_the_runs_folder(certified, events, expected):
    with virtual_plutos(VirtualSettings(echoes=((1e-6, -8),)), units=2) as (sender, receiver):
        command = [TESTBED, "send", certified, "--events", events, "--uri", sender.uri, "--json"]
        show, started = once_listening(lambda: subprocess.Popen(command, stdout=subprocess.PIPE))
        with host.listen(certified, uri=receiver.uri, show=show, seconds=600) as stream:
            heard = list(islice(stream, EVENTS))
        assert strict_json(started[0].communicate(timeout=60)[0])["sensor"]["packets"] == EVENTS
        assert [own.classes for own in heard] == expected and stream.status.receiver.sensors[0].missed == 0
        assert sender.unit.values["tx_gain0"] == MIN_TX_GAIN_DB and not sender.unit.buffers


@pytest.mark.libiio
def test_the_transmitter_keeps_its_duty_cycle_and_is_silent_between_packets_and_when_stopped(
    certified, events
):
    with virtual_plutos(VirtualSettings(usb_pacing=True)) as (pluto,):
        unit, gains = pluto.unit, []

        def source():
            for chunk in np.array_split(np.load(events), 40):
                gains.append(unit.values["tx_gain0"])
                yield chunk
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            host.send(certified, source(), uri=pluto.uri, duty_cycle=0.005)
        played = list(unit.played[0])
        assert len(played) == EVENTS and {own.gain_db for own in played} == {-20}
        assert np.diff([own.start for own in played]).min() > (len(played[0].samples) - 258) / 4e6 / 0.005
        assert set(gains) == {unit.values["tx_gain0"]} == {MIN_TX_GAIN_DB} and not unit.buffers


@pytest.mark.libiio
@pytest.mark.parametrize("fault", ["overflow", "disconnect"])
def test_the_receiver_survives_a_fault_and_counts_what_it_missed(certified, events, expected, fault):
    with virtual_plutos(VirtualSettings(), units=2) as (sender, receiver):
        unit, seen = receiver.unit, np.load(events)
        chunks = np.split(seen, [np.searchsorted(seen["t"], 1_900_000)])  # After the third event.
        resume, mended = threading.Event(), []

        def source():
            yield chunks[0]
            resume.wait(60)
            yield chunks[1]

        def show(status):
            if status.receiver.seconds and thread.ident is None:
                thread.start()
            if status.receiver.gaps:
                unit.settings = VirtualSettings()
                mended.append(unit.captures)  # On a busy machine it may have struck again by now.
                if unit.captures > mended[0] + 40:
                    resume.set()

        thread = threading.Thread(target=host.send, args=[certified, source()], kwargs={"uri": sender.uri})
        with host.listen(certified, uri=receiver.uri, show=show, seconds=600) as stream:
            heard = list(islice(stream, 3))
            unit.settings = VirtualSettings(faults=[fault], fault_every=unit.captures + 20)
            heard += islice(stream, EVENTS - 3)
        thread.join()
    assert [own.classes for own in heard] == expected and np.all(np.diff([own.time_us for own in heard]) > 0)
    assert stream.status.receiver.gaps[fault] >= 1 and stream.status.receiver.lost_seconds > 0


def test_both_ends_work_through_gnu_radio(certified, events, expected, tmp_path):
    with running(EXAMPLE.read_text(), tmp_path) as ends:
        bench = {"radio": "gnuradio", "gnuradio": ends}
        thread = threading.Thread(target=host.send, args=[certified, events], kwargs=bench)
        thread.start()
        with host.listen(certified, **bench) as stream:
            heard = list(islice(stream, EVENTS))
        thread.join()
    assert [own.classes for own in heard] == expected


def test_a_flowgraph_that_is_started_again_leaves_a_gap():
    settings, items = FlowgraphSettings(**free_ends()), []
    stream = gnuradio_streaming.listen_to(settings)
    for value in (1, 2):
        with zmq.Context() as context, context.socket(zmq.PUSH) as push:
            push.bind(settings.rx_address)
            while not push.poll(50, zmq.POLLOUT):
                items.append(next(stream))
            push.send(np.full(4, value, np.complex64).data)
            while not (isinstance(item := next(stream), np.ndarray)):
                items.append(item)
            items.append(item)
        next(stream)
    stream.close()
    first, gap, second = (own for own in items if own is not None)
    assert (first[0], second[0]) == (1, 2) and isinstance(gap, Gap) and gap.cause == "disconnect"
