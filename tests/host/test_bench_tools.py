"""A Pluto's settings, and the commands around a bench."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sigmf

import host
from drivers.framing import Layout, recover
from drivers.framing.search import find_markers
from host.bench_file import load_config
from host.runs.run import Run
from testbed.errors import BenchError, InputError
from testbed.link.channel import Channel
from testbed.link.signals import digitise
from testbed.settings import ChannelSettings
from tests.host.conftest import ONE_PROMISE, TESTBED, run_testbed, strict_json

VIRTUAL = {"radio": "virtual-pluto", "npu": "native"}


def failed(checkup):
    return {check.name for check in checkup.checks if check.status == "failed"}


@pytest.mark.parametrize("written", ["2.45e9", "2_450_000_000", '"2.45 GHz"', '"2450MHz"'])
def test_a_frequency_may_be_written_in_several_ways(written, tmp_path):
    (tmp_path / "bench.toml").write_text(f"[pluto]\nfrequency_hz = {written}\n")
    assert load_config(tmp_path / "bench.toml", {}).pluto.frequency_hz == 2_450_000_000


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"pluto": {"tx_gain_db": -5}}, "could damage.*attenuation_db"),
        ({"pluto": {"tx_gain_db": 0, "attenuation_db": 6}}, "Lower it to -4"),
        ({"pluto": {"frequency_hz": "1.575 GHz"}}, "allow_licensed_band"),
        ({"pluto": {"frequency_hz": "2.483 GHz"}}, "2484.84 MHz"),
        ({"pluto": {"frequency_hz": "fast"}}, "should be in hertz"),
        ({"radio": "pluto", "pluto": {"sample_rate": 30.72e6}}, "at most 20 MHz"),
        ({"radio": "pluto", "pluto": {"frequency_hz": 915e6, "rx_gain_db": -3}}, "from -1 to 73"),
        ({"radio": "pluto", "pluto": {"rx_gain_db": 73}}, "from -3 to 71"),
        ({"uri": "ip:"}, "should be ip:HOST"),
        ({"uri": ""}, "should be ip:HOST"),
        ({"uri": "ip:127.0.0.1:1", "radio": "sim"}, "Add --radio pluto"),
        ({"rx_uri": "ip:127.0.0.1:1"}, "each needs a URI"),
        ({"radio": "pluto", "pluto": {"units": 2}}, "each needs a URI"),
        ({"radio": "sim", "keep_iq": True}, "no samples to keep"),
        ({"virtual_pluto": {"faults": ["smoke"]}}, "no fault 'smoke'"),
    ],
)
def test_unsafe_or_senseless_settings_are_refused_before_a_run_is_made(settings, words, tmp_path):
    with pytest.raises(InputError, match=words):
        host.calibrate(out=tmp_path / "run", plan_only=True, **settings)
    assert not (tmp_path / "run").exists()


def test_stating_the_attenuator_or_the_band_allows_them():
    asked = {"tx_gain_db": 0, "attenuation_db": 30, "frequency_hz": 1e9, "allow_licensed_band": True}
    assert load_config("pluto-cabled", {"pluto": asked}).pluto.tx_gain_db == 0


@pytest.mark.parametrize(
    ("radio", "channel", "added"),
    [
        ("pluto", "none", False),
        ("pluto", {"name": "none", "snr_db": 5}, True),
        ("pluto", "tdl-a", True),
        ("sim", "none", True),
    ],
)
def test_noise_is_added_unless_a_room_is_the_channel(radio, channel, added):
    config = load_config(None, {"radio": radio, "channel": channel})
    assert (config.channel.add_noise, config.twin_channel.add_noise) == (added, True)


@pytest.mark.libiio
@pytest.mark.parametrize(
    ("bench", "ppm"), [("pluto-cabled", 0), ("two-plutos-cabled", -50), ("two-plutos-antennas", -50)]
)
def test_the_doctor_passes_the_shipped_benches(bench, ppm):
    checkup = host.doctor(bench, **VIRTUAL)
    assert checkup.ok and checkup.suggested is None
    assert checkup.reading.clock_ppm == pytest.approx(ppm, abs=0.5)


@pytest.mark.libiio
@pytest.mark.parametrize(
    ("loss_db", "channel", "problem"),
    [(0, "tdl-a", "Headroom"), (48, "tdl-a", "SNR"), (30, "none", "SNR"), (66, "none", "SNR")],
)
def test_the_gains_that_the_doctor_suggests_cure_the_bench(loss_db, channel, problem):
    bench = VIRTUAL | {"channel": channel, "virtual_pluto": {"loss_db": loss_db}}
    checkup = host.doctor(**bench)
    assert {problem, "Gains"} <= failed(checkup)
    gains = {"tx_gain_db": checkup.suggested.tx_gain_db, "rx_gain_db": checkup.suggested.rx_gain_db}
    assert gains["tx_gain_db"] <= -10
    assert host.doctor(pluto=gains, **bench).ok


@pytest.mark.libiio
def test_the_doctor_searches_within_the_gains_that_the_band_has():
    pluto = {"frequency_hz": 915e6, "tx_gain_db": 0, "attenuation_db": 10, "rx_gain_db": 2}
    checkup = host.doctor(pluto=pluto, virtual_pluto={"loss_db": 0}, **VIRTUAL)
    assert "Device" not in failed(checkup) and checkup.suggested.rx_gain_db == -1


@pytest.mark.libiio
def test_the_doctor_names_what_gains_cannot_cure():
    unwired = host.doctor(virtual_pluto={"loss_db": 200}, **VIRTUAL)
    assert unwired.suggested is None and "Check the wiring" in unwired.checks[-1].finding
    assert failed(host.doctor("two-plutos-cabled", virtual_pluto={"ppm": 40}, **VIRTUAL)) == {"Clocks"}
    assert failed(host.doctor(virtual_pluto={"faults": ["agc"]}, **VIRTUAL)) == {"Device"}


@pytest.mark.parametrize("table", ["channel", "twin_channel"])
def test_the_doctor_fails_a_channel_that_calibrate_would_refuse(table):
    assert failed(host.doctor(npu="native", **{table: "tdl_a"})) == {"Channel"}


def test_a_no_break_space_pasted_into_a_bench_file_is_shown(tmp_path):
    (tmp_path / "bench.toml").write_text('npu = "native"\nradio =\xa0"loopback"\n', encoding="utf-8")
    with pytest.raises(InputError, match=r"line 2.*radio =\\xa0"):
        host.doctor(tmp_path / "bench.toml")


def test_without_libiio_the_doctor_fails_only_a_bench_that_needs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "iio", None)
    assert host.doctor(npu="native").ok
    assert failed(host.doctor(**VIRTUAL)) == {"libiio"}


@pytest.mark.libiio
def test_sounding_finds_the_echoes_in_a_file_that_the_twin_takes(tmp_path):
    room = {"virtual_pluto": {"echoes": [(2250e-9, -6), (4500e-9, -12)]}, "pluto": {"units": 2}}
    result = host.sound(tmp_path / "room.npz", links=70, **VIRTUAL, **room)
    assert (result.links, result.lost) == (70, 0)
    settings = ChannelSettings(name=str(result.file), paths=3, chip_seconds=result.chip_seconds)
    channel = Channel(settings, 2, 11)
    taps = np.abs(channel.draw(50, np.random.default_rng(0))).mean(axis=(0, 1, 2))[channel.lead :]
    assert 20 * np.log10(taps[[3, 6]] / taps[0]) == pytest.approx([-6, -12], abs=1)
    with pytest.raises(InputError, match="never overwritten"):
        host.sound(result.file, **VIRTUAL)
    with pytest.raises(BenchError, match="no markers"):
        host.sound(tmp_path / "nothing.npz", virtual_pluto={"loss_db": 200}, **VIRTUAL)


@pytest.mark.libiio
def test_a_pulses_leak_into_the_chip_before_is_not_sounded_as_the_first_path(tmp_path):
    result = host.sound(tmp_path / "room.npz", config="two-plutos-antennas", links=20, radio="virtual-pluto")
    with np.load(result.file) as file:
        assert result.paths == 3 and not np.abs(file["a"]).argmax(axis=-1).any()


@pytest.mark.parametrize("radio", ["loopback", pytest.param("virtual-pluto", marks=pytest.mark.libiio)])
def test_exported_samples_are_valid_sigmf_and_hold_the_frames_where_they_say(radio, tmp_path):
    small = {"npu": "native", "samples": 240, "twin_samples": 50, "alpha": 0.3, "shortlist": 2}
    faults = {"faults": ["interferer"], "fault_every": 3}
    small |= {"link": "ideal", "promise": ONE_PROMISE}
    result = host.calibrate(out=tmp_path / "run", radio=radio, keep_iq=True, virtual_pluto=faults, **small)
    written = host.export_sigmf(result.run, tmp_path / "iq")
    recording = sigmf.fromfile(written.meta, autoscale=False)
    recording.validate()
    # The validator passes any datatype and a missing rate.
    header = strict_json(written.meta.read_text())["global"]
    assert (header["core:datatype"], header["core:sample_rate"]) == ("ci16_le", 12e6) and header[
        "core:version"
    ]
    (extension,) = header["core:extensions"]
    definition = (Path(__file__).parents[2] / f"docs/{extension['name']}.sigmf-ext.md").read_text()
    own_keys = re.compile(r"neurocomm:\w+").findall
    assert set(own_keys(written.meta.read_text())) == set(own_keys(definition))
    assert f"version {extension['version']}" in definition
    assert "no radio hardware" in recording.get_global_field("core:hw")

    run, notes = Run(result.run), recording.get_annotations()
    stored, labels = run.read_arrays("batches/000-00000.npz"), run.read_arrays("samples.npz")["labels"]
    by_frame = {note["neurocomm:frame"]: note for note in notes}
    assert len(notes) == len(by_frame) == result.certificate.frames_on_air
    assert [by_frame[frame]["core:label"] for frame in stored["frames"][0]] == [f"class {n}" for n in labels]
    assert sum(note["neurocomm:lost"] for note in notes) == result.certificate.frames_lost
    assert bool(result.certificate.frames_lost) == (radio != "loopback")

    in_burst = np.count_nonzero(run.schedule()["block"] == 0) if run.plan().in_bursts else 66
    layout = Layout(in_burst, 3, 1920)
    samples = (recording.read_samples(0, layout.capture_samples) / 2048).astype(np.complex64)
    markers = find_markers(samples, complex(samples.mean()), layout.pitch_samples)[:20]
    for marker in markers:
        after = marker["time"] - by_frame[marker["slot"]]["core:sample_start"]
        assert 280 < after % layout.period_samples < 295  # A short burst is heard several times over.
    heard = recover(samples, layout, markers["batch"][0], run.radio().get("path_gain", 1.0))
    assert np.array_equal(digitise(heard.lanes), stored["chips"][:in_burst])
    with pytest.raises(InputError, match="never overwritten"):
        host.export_sigmf(result.run, written.meta)


def test_export_says_when_no_samples_were_kept(finished, tmp_path):
    with pytest.raises(InputError, match="--keep-iq"):
        host.export_sigmf(finished.run, tmp_path / "iq")


@pytest.mark.libiio
def test_the_commands_serve_a_pair_and_check_it():
    command = [TESTBED, "virtual-pluto", "--port", "0", "--pair", "--fault", "carrier-offset", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            uri, rx_uri = strict_json(server.stdout.readline())["uris"]
            checked = run_testbed("doctor", "--uri", uri, "--rx-uri", rx_uri, "--json")
        finally:
            server.terminate()
    assert (server.returncode, checked.returncode) == (0, 0)
    assert strict_json(checked.stdout)["reading"]["carrier_hz"] == pytest.approx(122_500 + 20_000, rel=0.01)
