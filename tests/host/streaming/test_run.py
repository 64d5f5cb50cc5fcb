"""`run` on arrays, files, sockets and a camera, and what the streaming commands refuse."""

import io
import json
import shutil
import sys
import threading
import time
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from click.testing import CliRunner

import host
from drivers.streams import Gap, read_ahead
from host.cli import main
from host.nodes.local import lava_installed
from host.streaming import sources
from host.streaming.deployment import Deployment
from testbed.errors import InputError
from testbed.link.air import complex_noise
from testbed.link.decision import Lead
from testbed.link.standalone.parts import EnvelopeDetector
from tests.host.conftest import QUICK, strict_json
from tests.host.nodes.serving import reserved_address
from tests.host.streaming.conftest import EVENTS, ONSETS, right
from tests.streams import write_sigmf


def test_each_event_gets_one_answer_when_its_packet_is_over(certified, answers):
    assert len(answers) == EVENTS and right(answers) >= 16
    packet = json.loads((certified / "certificate.json").read_text())["thresholds"]["packet"]
    delays = (np.array([own.time_us for own in answers]) - ONSETS) / 7_500 - packet
    assert delays.min() > -1 and np.median(delays) < 4


def test_the_answers_do_not_depend_on_how_the_events_are_cut(certified, events, answers):
    chunks = np.split(events, np.sort(np.random.default_rng(0).integers(len(events), size=400)))
    assert list(host.run(certified, ({name: own[name] for name in "xytp"} for own in chunks))) == answers


@pytest.mark.skipif(not lava_installed(), reason="Lava is not installed.")
def test_lava_gives_the_same_answers(certified, events, answers):
    assert list(host.run(certified, np.array_split(events, 7), npu="lava")) == answers


def test_the_command_prints_a_line_for_each_answer_of_a_file(certified, events, answers, tmp_path):
    np.save(tmp_path / "long.npy", events)
    result = CliRunner().invoke(
        main, ["run", str(certified), "--events", str(tmp_path / "long.npy"), "--json"]
    )
    lines = list(map(strict_json, result.stdout.splitlines()))
    assert lines == [own.model_dump() for own in answers]
    assert list(lines[0]) == ["time_us", "sensor", "classes", "unknown"]
    assert f"gave {EVENTS} packets" in result.stderr and "plain noise" in result.stderr
    assert "Warning" not in result.stderr


def test_a_folder_is_played_with_gaps(certified, recordings):
    folder = recordings / "Test" / "3"
    heard = list(host.run(certified, folder, gap=2))
    assert (
        len(heard) == len(list(folder.iterdir()))
        and sum("3" in own.classes for own in heard) > len(heard) / 2
    )
    assert np.allclose(np.diff([own.time_us for own in heard]), 2.3e6, atol=1e5)


def test_real_time_takes_as_long_as_the_events(certified, events, answers):
    stream, began = host.run(certified, events, real_time=True, seconds=1.2), time.monotonic()
    assert list(stream) == answers[:1] and time.monotonic() - began >= 1.2
    assert stream.status.sensor.seconds == pytest.approx(1.2)


def test_a_limit_in_seconds_cuts_no_packet_short(certified, events, answers):
    assert list(host.run(certified, events, seconds=answers[1].time_us / 1e6 - 0.02)) == answers[:2]


def test_memory_is_flat_over_a_long_silence(certified, events, answers):
    late = events.copy()
    late["t"] += 3_600_000_000
    stream = host.run(certified, [events[:1], late])
    tracemalloc.start()
    heard, peak = list(stream), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(heard) >= EVENTS and stream.status.sensor.seconds > 3_600 and peak < 30e6
    assert all(own.unknown == (not own.classes) for own in heard)
    assert "the background was 0.00 times" in stream.status.warnings[0]


def test_a_clock_that_runs_backwards_keeps_the_answers_before_it(certified, events, answers):
    heard = []
    with pytest.raises(InputError, match="runs backwards"):
        heard.extend(host.run(certified, [events, events]))
    assert heard == answers


def test_a_socket_that_stalls_only_delays_the_answers(certified, events, answers, monkeypatch):
    monkeypatch.setattr(sources, "STALL_SECONDS", 0.1)
    with reserved_address() as address:
        pass

    def serve():
        with zmq.Context() as context, context.socket(zmq.PUSH) as push:
            push.sndtimeo = push.linger = 60_000
            push.bind(address)
            for number, chunk in enumerate(np.array_split(events, 30)):
                np.save(message := io.BytesIO(), chunk)
                push.send(message.getvalue())
                deadline = time.monotonic() + 60
                while number == 3 and not stalled.is_set() and time.monotonic() < deadline:
                    time.sleep(0.05)
            push.send(b"")

    stalled = threading.Event()
    stream = host.run(
        certified, address, show=lambda now: now.sensor.events and now.sensor.stalls and stalled.set()
    )
    (server := threading.Thread(target=serve)).start()
    assert list(stream) == answers and stalled.is_set()
    server.join()


def test_a_camera_is_read_through_faery(certified, events, answers, monkeypatch):
    class Camera(list):
        def dimensions(self):
            return size

    packets = events.astype([("x", "u2"), ("y", "u2"), ("t", "u8"), ("on", "?")])
    faery = SimpleNamespace(events_stream_from_camera=lambda: Camera(np.array_split(packets, 50)))
    monkeypatch.setitem(sys.modules, "faery", faery)
    size = 34, 34
    assert list(host.run(certified, "camera")) == answers
    size = 640, 480
    with pytest.raises(InputError, match="640 × 480"):
        list(host.run(certified, "camera"))


def test_what_a_slow_reader_loses_is_counted():
    done = threading.Event()

    def source():
        yield from [np.zeros(10)] * 100
        done.set()

    items = read_ahead(source(), most=50)
    first = next(items)
    assert done.wait(60)
    items = [own for own in (first, *items) if own is not None]
    lost = sum(own.size for own in items if isinstance(own, Gap))
    assert lost >= 900 and lost + 10 * sum(not isinstance(own, Gap) for own in items) == 1_000


def test_packets_over_the_duty_cycle_are_withheld_and_missed(certified, events):
    stream = host.run(certified, events, duty_cycle=0.0005)
    heard, status = list(stream), stream.status
    assert len(heard) == status.sensor.packets == EVENTS - status.sensor.withheld <= EVENTS / 2
    assert status.sensor.duty_cycle <= 0.0005 * 1.1
    assert status.sensor.withheld - 3 <= status.receiver.sensors[0].missed <= status.sensor.withheld


def test_a_level_outside_the_certificate_is_reported_without_labels(certified, events):
    stream = host.run(certified, events, attenuate=5.5)
    assert list(stream) and "below the weakest" in stream.status.warnings[0]
    assert stream.status.outside == ["level of sensor 0"]


class Jumpy(EnvelopeDetector):
    def false_alarm_rate(self, **thresholds):
        return 50.0


def test_skipped_silence_wakes_the_receiver_at_its_rate_and_own_parts_are_named_again(tmp_path, events):
    parts = {"wake_up": Jumpy()}
    run = host.calibrate(out=tmp_path, link="standalone", parts=parts, **QUICK).run
    with pytest.raises(InputError, match="wake_up"):
        host.run(run, events)
    stream = host.run(run, events, parts=parts)
    phantoms, receiver = len(list(stream)) - EVENTS, stream.status.receiver
    assert receiver.false_wake_ups == pytest.approx(50 * 19, rel=0.15) and 0 <= phantoms < 20
    searching = receiver.false_wake_ups * 128 / (4e6 / 3) * 13.8e-3 / receiver.seconds
    assert stream.status.battery.receiver.items["false_wake_ups"] == pytest.approx(searching)


def test_neighbours_and_interference_are_calibrated_and_streamed(tmp_path, events):
    write_sigmf(tmp_path / "wifi", complex_noise((4_000,), 1, np.random.default_rng(0)), 20e6)
    (tmp_path / "bench.toml").write_text(
        "[[channel.neighbours]]\naddress = 3\nper_second = 20\n"
        '[[channel.interference]]\nrecording = "wifi.sigmf-meta"\nper_second = 10\nlevel_db = -3\n'
    )
    result = host.calibrate(
        tmp_path / "bench.toml", out=tmp_path / "run", link="standalone", alpha=0.2, **QUICK
    )
    assert "a neighbour at address 3" in result.certificate.scope
    stream = host.run(result.run, events)
    assert right(list(stream)) >= 13 and "not the certified" not in stream.status.link
    assert stream.status.receiver.skipped_seconds == pytest.approx(19 - 19 * 0.034, abs=0.25)
    crowded = host.evaluate(result.run, channel={"neighbours": [{"address": 3, "per_second": 1_000}]})
    assert crowded.loss > 0.4 and not crowded.certified_link
    write_sigmf(tmp_path / "wifi", complex_noise((4_000,), 1, np.random.default_rng(1)), 20e6)
    assert not host.evaluate(result.run, samples=50).certified_link


@pytest.mark.parametrize(
    ("command", "settings", "message"),
    [
        ("run", {"events": "nothing.npy"}, "There is no nothing.npy"),
        ("run", {"events": "udp://127.0.0.1:1"}, "must be tcp://127.0.0.1:PORT"),
        ("run", {"events": [], "gap": 1}, "for a folder"),
        ("run", {"events": [{"x": [40], "y": [0], "t": [0], "p": [1]}]}, "outside the model's 34 × 34"),
        ("run", {"events": [], "duty_cycle": 10}, "such as 0.01"),
        ("run", {"events": [], "windows": 5}, "such as 0.05"),
        ("run", {"events": [], "link": {"run_chips": 32}}, "certified with run_chips = 16"),
        ("send", {"events": []}, "no transmitter by itself"),
        ("send", {"events": [], "address": 16}, "0 to 15"),
        ("listen", {"sensors": range(9)}, "1 to 8 sensors"),
        ("listen", {"sigmf": "nothing"}, "does not exist"),
        ("battery", {"events_per_hour": 1e6}, "0 to 12,000 events"),
        ("battery", {"mah": -1}, "battery_mah"),
    ],
)
def test_bad_input_is_named(certified, command, settings, message):
    with pytest.raises(InputError, match=message):
        list(getattr(host, command)(certified, **settings))


def test_runs_whose_certificate_does_not_carry_over_are_refused(certified, finished_paper, tmp_path):
    explored = host.explore(certified, out=tmp_path / "explored", parts={"stop_rule": Lead()}).run
    failed = host.calibrate(out=tmp_path / "failed", link="standalone", snr=-10, **QUICK).run
    for run, reason in (
        (finished_paper.run, "given the timing"),
        (explored, "exploration"),
        (failed, "nothing"),
    ):
        with pytest.raises(InputError, match=reason):
            host.run(run, [])


def test_a_bench_file_names_its_parts_from_its_own_folder(tmp_path, events):
    (tmp_path / "beside_the_bench.py").write_text(
        "from testbed.link.decision import Lead\n\nclass Mine(Lead):\n    pass\n"
    )
    (bench := tmp_path / "bench.toml").write_text('parts.stop_rule = "beside_the_bench.py:Mine"')
    run = host.calibrate(
        bench, out=tmp_path / "run", **QUICK | {"samples": 150, "twin_samples": 60, "alpha": 0.3}
    )
    assert len(list(host.run(run, events, config=bench, seconds=2))) == 2


def test_a_bench_file_may_name_a_copy_of_the_model_and_keeps_its_snr_under_another_channel(
    certified, tmp_path
):
    shutil.copy(certified / "model.npz", tmp_path)
    (bench := tmp_path / "bench.toml").write_text('model = "model.npz"\nchannel.snr_db = 17')
    channel = Deployment.open(certified, bench, {"channel": "tdl-b"}).config.channel
    assert (channel.name, channel.snr_db) == ("tdl-b", 17)
    bench.write_text('model = "spoken-digits"')
    with pytest.raises(InputError, match="not the run's"):
        host.run(certified, [], config=bench)
