"""`run`, `send`, `listen` and `battery`, on files and sockets."""

import io
import json
import sys
import threading
import time
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import sigmf
import zmq
from click.testing import CliRunner
from scipy.signal import resample

import host
from drivers.streams import Gap, read_ahead
from host.cli import main
from host.nodes.local import lava_installed
from host.streaming import sources
from testbed.data.digits import Digits
from testbed.errors import InputError
from testbed.link.air import complex_noise
from testbed.link.decision import Lead
from testbed.link.standalone.parts import EnvelopeDetector
from tests.host.conftest import QUICK, strict_json
from tests.host.nodes.serving import reserved_address
from tests.streams import on_background, write_sigmf

EVENTS = 20
ONSETS = 700_000 + 901_234 * np.arange(EVENTS)
DIGITS = Digits("Test")
CHOSEN = np.random.default_rng(0).choice(len(DIGITS.labels), EVENTS, replace=False)


@pytest.fixture(scope="module")
def events():
    return np.concatenate(list(on_background(DIGITS, CHOSEN, ONSETS, 19_000_000, np.random.default_rng(0))))


@pytest.fixture(scope="module")
def answers(certified, events):
    return list(host.run(certified, events))


def right(answers):
    return sum(
        str(DIGITS.labels[CHOSEN[np.searchsorted(ONSETS, own.time_us) - 1]]) in own.classes for own in answers
    )


def classes(answers):
    return [own.classes for own in answers]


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


def test_listening_windows_save_the_wake_up_receivers_power(certified, events):
    stream = host.run(certified, events, windows=0.1)
    heard, status = list(stream), stream.status
    assert len(heard) >= 15 and (awake := status.receiver.sensors[0].awake) < 0.6
    assert status.battery.receiver.items["wake_up_receiver"] == pytest.approx(95e-6 * awake)


@pytest.fixture(scope="module")
def sent(certified, events, tmp_path_factory):
    """A recording from `send`, and its packets."""
    path = tmp_path_factory.mktemp("sent") / "packets.sigmf-meta"
    assert host.send(certified, events, sigmf=path).sensor.packets == EVENTS
    return path, captures(path)


def captures(path):
    recording = sigmf.sigmffile.fromfile(str(path))
    recording.validate()
    return np.split(
        recording.read_samples(), [own["core:sample_start"] for own in recording.get_captures()[1:]]
    )


def test_listen_reads_what_send_wrote_with_its_times(certified, sent, answers):
    stream = host.listen(certified, sigmf=sent[0])
    heard = list(stream)
    assert len(heard) == len(sent[1]) == EVENTS and stream.status.receiver.sensors[0].missed == 0
    assert sum(own.classes == other.classes for own, other in zip(heard, answers, strict=True)) >= 16
    assert np.allclose(*(np.diff([own.time_us for own in each]) for each in (heard, answers)), atol=40)


@pytest.mark.parametrize(
    ("gain", "ppm", "datatype"), [(1e-6, 50, "cf32_le"), (1e5, -50, "cf32_le"), (900, 20, "ci16_le")]
)
def test_listen_needs_only_a_recording(certified, sent, tmp_path, gain, ppm, datatype):
    rng, pitch = np.random.default_rng(0), 20_001
    kept = [number for number in range(EVENTS) if number not in (4, 5)]
    samples = np.zeros(pitch * EVENTS, complex)
    for number in kept:
        samples[777 + number * pitch :][: len(sent[1][number])] = sent[1][number]
    samples = resample(samples, round(len(samples) * (1 + 1e-6 * ppm)))
    samples *= np.exp(2j * np.pi * ppm * 2_450 / 4e6 * np.arange(len(samples)))
    samples = gain * (samples + complex_noise(samples.shape, 3 * (3 / 32) ** 2 / 100, rng))
    stored = samples if datatype == "cf32_le" else np.rint(samples.view(float))
    stream = host.listen(certified, sigmf=write_sigmf(tmp_path / "heard", stored, 4e6, datatype))
    heard, clean = list(stream), list(host.listen(certified, sigmf=sent[0]))
    assert classes(heard) == [clean[number].classes for number in kept]
    expected = (777 + pitch * np.array(kept)) / 4 + clean[0].time_us
    assert np.allclose([own.time_us for own in heard], expected, atol=10)
    assert stream.status.receiver.sensors[0].missed == 2


def test_one_receiver_serves_eight_sensors(certified, events, sent, tmp_path):
    packets = []
    for address in range(8):
        host.send(certified, events, sigmf=tmp_path / str(address), address=address, seconds=3)
        packets.append(captures(tmp_path / f"{address}.sigmf-meta"))
    samples = np.concatenate([own for turn in zip(*packets, strict=True) for own in turn])
    samples += complex_noise(samples.shape, 1e-4, np.random.default_rng(0))
    path = write_sigmf(tmp_path / "all", samples, 4e6)
    heard, clean = (
        list(host.listen(certified, sigmf=path, sensors=range(8))),
        list(host.listen(certified, sigmf=sent[0])),
    )
    assert [(own.sensor, own.classes) for own in heard] == [
        (n, own.classes) for own in clean[:3] for n in range(8)
    ]
    assert [own.sensor for own in host.listen(certified, sigmf=path, sensors=[6])] == [6] * 3


def test_send_keeps_its_recording_when_the_source_fails(certified, events, tmp_path):
    with pytest.raises(InputError, match="backwards"):
        host.send(certified, [events, events], sigmf=tmp_path / "kept")
    assert len(captures(tmp_path / "kept.sigmf-meta")) == EVENTS
    with pytest.raises(InputError, match="never overwritten"):
        host.send(certified, events, sigmf=tmp_path / "kept")
    host.send(certified, events, sigmf=tmp_path / "none", seconds=0.5)
    assert not list(host.listen(certified, sigmf=tmp_path / "none"))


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


def test_a_recording_at_another_rate_is_refused(certified, tmp_path):
    with pytest.raises(InputError, match="has 2 MS/s, and the link was certified at 4"):
        host.listen(certified, sigmf=write_sigmf(tmp_path / "slow", np.ones(100), 2e6))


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


def test_the_ledger_adds_up_and_agrees_with_a_stream(certified, events):
    idle, busy = (host.battery(certified, events_per_hour=rate).ledger for rate in (0, 3600 * EVENTS / 19))
    assert idle.receiver.watts == pytest.approx(99.5e-6, rel=1e-3)
    assert idle.receiver.days == pytest.approx(0.225 * 3 / 99.5e-6 / 24, rel=1e-3)
    assert idle.always_on.days == pytest.approx(0.225 * 3 / 13.8e-3 / 24, rel=1e-3)
    stream = host.run(certified, events)
    list(stream)
    status = stream.status
    assert busy.sensor.items["pulses"] == pytest.approx(status.sensor.duty_cycle * 14.4e-3, rel=0.01)
    on = sum(status.battery.receiver.items[own] for own in ("start_ups", "main_receiver", "false_wake_ups"))
    assert on == pytest.approx(status.receiver.duty_cycle * 13.8e-3)
    assert busy.receiver.items["main_receiver"] == pytest.approx(
        status.battery.receiver.items["main_receiver"], rel=0.3
    )
    larger = host.battery(certified, events_per_hour=0, mah=450, power={"wake_receiver_watts": 0}).ledger
    assert larger.receiver.days == pytest.approx(2 * 99.5 / 4.5 * idle.receiver.days, rel=0.01)
    assert "This is a model" in CliRunner().invoke(main, ["battery", str(certified)]).stdout


def test_the_report_plots_the_ledger_against_the_event_rate(certified, tmp_path):
    host.report(certified, tmp_path, format="svg", out=tmp_path / "report.html")
    table = np.genfromtxt(tmp_path / "battery.csv", delimiter=",", names=True)
    ledger = host.battery(certified, events_per_hour=table["events_per_hour"][12]).ledger
    assert table["sensor_days"][12] == pytest.approx(ledger.sensor.days, rel=1e-3)
    assert np.all(np.diff(table["sensor_days"]) < 0) and np.all(
        table["receiver_days"] > 50 * table["always_on_days"]
    )
