"""The gnuradio radio: through GNU Radio itself, and against stand-ins for flowgraphs with other habits."""

import os
import shutil
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import zmq

import host
from drivers.gnuradio import PAD_SAMPLES
from host.bench.radios import open_burst_link
from host.bench_file import load_config
from host.runs.run import Run
from testbed.errors import BenchError, InputError
from testbed.link.air import complex_noise
from tests.host.conftest import ONE_PROMISE
from tests.host.nodes.serving import reserved_address, threaded_node

EXAMPLE = Path(__file__).parents[2] / "examples/flowgraph.grc"
SMALL = {"npu": "native", "samples": 300, "twin_samples": 500, "alpha": 0.25, "shortlist": 3}
SMALL |= {"promise": ONE_PROMISE}


def free_ends():
    with reserved_address() as tx, reserved_address() as rx:
        return {"tx_address": tx, "rx_address": rx}


def linked(ends, **settings):
    return open_burst_link(
        load_config(None, {"radio": "gnuradio", "link": "ideal", "gnuradio": ends | settings})
    )


THROTTLE = """
- name: clock
  id: blocks_throttle
  parameters: {type: complex, samples_per_second: '4e6'}
  states: {coordinate: [500, 400], rotation: 0, state: enabled}

connections:
- [from_testbed, '0', clock, '0']
- [clock, '0', path, '0']
"""


@contextmanager
def running(text, folder):
    """The addresses of the flowgraph in `text`, while it runs under GNU Radio's own Python."""
    if not (grcc := shutil.which("grcc")):
        pytest.skip("GNU Radio is not installed: `sudo apt install gnuradio`.")
    (folder / "own.grc").write_text(text)
    ends = free_ends()
    environment = {"HOME": str(folder), "PATH": os.pathsep.join([str(Path(grcc).parent), os.defpath])}
    subprocess.run([grcc, "-o", folder, folder / "own.grc"], env=environment, check=True, timeout=300)
    addresses = "--tx-address", ends["tx_address"], "--rx-address", ends["rx_address"]
    with subprocess.Popen([folder / "testbed_flowgraph.py", *addresses], env=environment) as process:
        try:
            yield ends | {"timeout_seconds": 120}
        finally:
            process.kill()


@pytest.fixture(scope="module")
def flowgraph(tmp_path_factory):
    with running(EXAMPLE.read_text(), tmp_path_factory.mktemp("flowgraph")) as ends:
        yield ends


@contextmanager
def stand_in(habit):
    """The addresses of a thread that calls `habit(pull, push)` over and over."""
    ends, stop = free_ends(), threading.Event()
    with ExitStack() as stack:
        context = zmq.Context()
        stack.callback(context.destroy, linger=0)
        pull, push = context.socket(zmq.PULL), context.socket(zmq.PUSH)
        pull.rcvtimeo = push.sndtimeo = 20
        pull.connect(ends["tx_address"])
        push.bind(ends["rx_address"])

        def work():
            while not stop.is_set():
                with suppress(zmq.Again):
                    habit(pull, push)

        thread = threading.Thread(target=work)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        yield ends


def test_it_calibrates_through_gnu_radio_as_on_loopback(flowgraph, tmp_path):
    looped = host.calibrate(out=tmp_path / "loopback", **SMALL).certificate
    certificate = host.calibrate(
        out=tmp_path / "run", radio="gnuradio", gnuradio=flowgraph, **SMALL
    ).certificate
    assert certificate.certified and certificate.radio == "gnuradio"
    assert (certificate.frames_on_air, certificate.frames_lost) == (300, 0)
    assert certificate.measured.objective(10) == pytest.approx(looped.measured.objective(10), rel=0.1)
    assert "the testbed cannot tell" in certificate.scope and "lapses if they change" in certificate.scope
    assert Run(tmp_path / "run").radio()["path_gain"] == pytest.approx(0.5, rel=0.1)


def test_the_doctor_measures_the_channel_models_noise_and_offsets_through_a_node(flowgraph):
    with threaded_node("transmitter", "receiver", radio="gnuradio", gnuradio=flowgraph) as address:
        nodes = {"transmitter": address, "receiver": address}
        checkup = host.doctor(radio="gnuradio", npu="native", nodes=nodes, gnuradio={"timeout_seconds": 120})
    reading = checkup.reading
    assert checkup.ok and reading.tx_gain_db is None
    assert reading.noise_dbfs == pytest.approx(20 * np.log10(0.002), abs=1)
    assert (reading.clock_ppm, reading.carrier_hz) == pytest.approx((-40, 0.01 * 4e6), rel=0.05)


def test_bursts_sent_back_to_back_to_a_throttled_flowgraph_build_no_backlog(tmp_path):
    text = EXAMPLE.read_text().replace("\nconnections:\n- [from_testbed, '0', path, '0']\n", THROTTLE)
    assert "blocks_throttle" in text
    delays = []
    with running(text, tmp_path) as ends, linked(ends, latency_seconds=0.01) as link:
        link.transmitter.play(np.full(1000, 0.5, np.complex64))
        for _ in range(80):
            heard = np.flatnonzero(link.receiver.capture(1000).view(np.float32) > 0.1) // 2
            assert len(heard) and np.ptp(heard) < 1100
            delays.append(heard[0] - PAD_SAMPLES)
    assert np.median(delays[-20:]) < 40_000  # With no pause, it grows by thousands a burst.


class FreeRunning:
    """Like a radio, it streams whether or not anything is sent, and what is sent comes back late."""

    def __init__(self, delay):
        self._delay, self._noise = delay, complex_noise((4_001,), 1e-6, np.random.default_rng(0))
        self._idle = True

    def __call__(self, pull, push):
        if not pull.poll(0):
            if self._idle:
                push.send(self._noise.data)
            time.sleep(0.02)
            return
        part = pull.recv()
        if self._idle:
            push.send(np.zeros(self._delay, np.complex64).data)
        push.send(part)
        self._idle = len(part) < 1 << 20  # Only a burst's last message is short.


@pytest.mark.parametrize(("delay", "whole"), [(100_000, True), (1_300_000, False)])
def test_a_stream_that_never_stops_is_followed_as_far_as_the_stated_latency(delay, whole):
    lanes = complex_noise((20, 3, 1920), 1.0, np.random.default_rng(0))
    with stand_in(FreeRunning(delay)) as ends, linked(ends, latency_seconds=0.3, timeout_seconds=120) as link:
        for _ in range(3 if whole else 1):
            resends = []
            heard, _ = link.carry(lanes, note=resends.append)
            assert not resends and heard.lost.any() != whole and not heard.lost.all()
            assert np.mean(np.abs(heard.lanes - lanes)[~heard.lost] ** 2) < 1e-3


def test_an_absent_flowgraph_is_named():
    with (
        pytest.raises(BenchError, match=r"No GNU Radio flowgraph.*Start it"),
        linked(free_ends(), timeout_seconds=0.2),
    ):
        pass


@pytest.mark.parametrize(
    ("habit", "words", "causes"),
    [
        (lambda pull, push: pull.recv(), "has stalled: 0 of", ["stall"]),
        (lambda pull, push: push.send(bytes(19) + pull.recv()), "Pass Tags", []),
    ],
)
def test_a_flowgraph_that_stalls_or_sends_tags_stops_the_run(habit, words, causes):
    resends = []
    with (
        stand_in(habit) as ends,
        linked(ends, timeout_seconds=2) as link,
        pytest.raises(BenchError, match=words),
    ):
        link.carry(np.ones((1, 3, 1920), np.complex64), note=resends.append)
    assert [resend.cause for resend in resends] == causes


def test_a_flowgraph_on_another_machine_is_refused():
    with pytest.raises(InputError, match="no encryption"):
        load_config(None, {"gnuradio": {"tx_address": "tcp://0.0.0.0:5610"}})
