"""Whole calibrations through the Pluto driver. Each comes out right, or stops with the cause named."""

import json
import shutil

import pytest

import host
from drivers import bursts
from drivers.virtual_pluto.faults import FAULTS
from host.runs.run import Run
from testbed.errors import BenchError, InputError
from tests.drivers.benches import emulated, is_silent
from tests.host.conftest import ONE_PROMISE

pytestmark = pytest.mark.libiio

SMALL = {
    "npu": "native",
    "samples": 400,
    "twin_samples": 500,
    "alpha": 0.2,
    "shortlist": 3,
    "promise": ONE_PROMISE,
}
# What each fault must leave in the run's log, if the calibration is to go on.
RESENT = {"old-buffer": "stale", "overflow": "overflow", "underflow": "underflow", "disconnect": "disconnect"}
HARMLESS = ["dds-tone", "lo-leak", "carrier-offset"]
LOSSY = ["gap", "interferer"]


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(bursts, "PAUSE_SECONDS", dict.fromkeys(bursts.PAUSE_SECONDS, 0.02))


@pytest.fixture(scope="module")
def looped(tmp_path_factory):
    return host.calibrate(out=tmp_path_factory.mktemp("looped"), **SMALL).certificate


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """Made with the driver taken away, since planning must open no radio."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("host.bench.sides.open_plutos", None)
        return host.calibrate(
            out=tmp_path_factory.mktemp("planned"), radio="pluto", plan_only=True, **SMALL
        ).run


@pytest.fixture
def unsent(planned, tmp_path):
    return shutil.copytree(planned, tmp_path / "run")


def finish(run, servers):
    return host.resume(run, uri=servers[0].uri, rx_uri=servers[-1].uri).certificate


def objective(certificate):
    return certificate.measured.energy + certificate.gamma * certificate.measured.set_size


def test_every_fault_is_tried_here():
    assert {*RESENT, *HARMLESS, *LOSSY, "wrong-scale", "agc", "stall", "unplug"} == FAULTS.keys()


@pytest.mark.parametrize(
    "bench", [{"units": 2, "ppm": -25}, {"channels": 2}, *({"faults": [name]} for name in HARMLESS)], ids=str
)
def test_it_comes_out_as_on_loopback(bench, unsent, looped):
    with emulated(**bench) as servers:
        certificate = finish(unsent, servers)
        assert all(map(is_silent, servers))
    assert certificate.certified and not certificate.frames_lost
    assert certificate.frames_on_air == looped.frames_on_air
    assert objective(certificate) == pytest.approx(objective(looped), rel=0.1)
    assert "an emulated ADALM-Pluto (software, with no radio hardware)" in certificate.scope
    assert "noise added for 10 dB" in certificate.scope


def test_samples_at_the_wrong_scale_are_a_weaker_path_with_a_warning(unsent, caplog):
    with emulated(faults=["wrong-scale"]) as servers:
        certificate = finish(unsent, servers)
    assert certificate.certified and not certificate.frames_lost
    assert "so the SNR will be below" in caplog.text
    link_budget_db = 7 - 20 - 30 + 35
    assert Run(unsent).radio()["path_gain"] == pytest.approx(10 ** (link_budget_db / 20) / 16, rel=0.03)


@pytest.mark.parametrize("fault", RESENT)
def test_what_the_transport_spoils_is_resent_logged_and_counted(fault, unsent, looped):
    with emulated(2, faults=[fault]) as servers:
        certificate = finish(unsent, servers)
    log = Run(unsent).resends()
    assert {resend.cause for resend in log} == {RESENT[fault]}
    assert certificate.frames_on_air - looped.frames_on_air == sum(resend.frames for resend in log) > 0
    assert not certificate.frames_lost
    assert objective(certificate) == pytest.approx(objective(looped), rel=0.1)


def test_a_stall_is_resent_after_the_timeout(tmp_path):
    bench = {"virtual_pluto": {"faults": ["stall"], "fault_every": 40}, "pluto": {"timeout_seconds": 1.5}}
    certificate = host.calibrate(out=tmp_path, radio="virtual-pluto", **SMALL, **bench).certificate
    assert {resend.cause for resend in Run(tmp_path).resends()} == {"stall"}
    assert certificate.certified and not certificate.frames_lost


@pytest.mark.parametrize("fault", LOSSY)
def test_what_is_lost_on_air_counts_as_errors(fault, unsent, looped):
    with emulated(faults=[fault], fault_every=3) as servers:
        certificate = finish(unsent, servers)
    assert certificate.frames_lost and certificate.frames_on_air == looped.frames_on_air
    assert not Run(unsent).resends()
    if certificate.certified:
        assert certificate.measured.loss >= certificate.frames_lost / certificate.frames_on_air


@pytest.mark.parametrize(
    ("bench", "words"),
    [
        ({"faults": ["agc"]}, "under AGC"),
        ({"loss_db": 5}, "receiver clips"),
        ({"loss_db": 120}, "no markers"),
    ],
)
def test_a_broken_bench_stops_before_the_first_frame(bench, words, unsent):
    with emulated(**bench) as servers:
        with pytest.raises(BenchError, match=words):
            finish(unsent, servers)
        assert is_silent(servers[0])
    assert not list(unsent.glob("batches/*")) and not (unsent / "bench.json").exists()


def test_a_cable_that_falls_out_stops_the_run_and_its_losses_stay(unsent, monkeypatch):
    with emulated() as (server,):
        probe, cabled = bursts.BurstLink.probe, server.unit.settings

        def then_pull_the_cable(link):
            heard = probe(link)
            server.unit.settings = cabled.model_copy(update={"loss_db": 200})
            return heard

        with monkeypatch.context() as patch, pytest.raises(BenchError, match="no markers"):
            patch.setattr(bursts.BurstLink, "probe", then_pull_the_cable)
            finish(unsent, [server])
        server.unit.settings = cabled
        certificate = finish(unsent, [server])
    assert certificate.frames_lost >= 250 and not certificate.certified


def test_a_pluto_that_vanishes_leaves_a_run_that_resumes_on_the_same_unit_only(unsent, looped, monkeypatch):
    monkeypatch.setattr("testbed.kernels.thread_count", lambda: 1)
    with emulated(faults=["unplug"], fault_every=1000) as servers, monkeypatch.context() as patch:
        write = Run.write_arrays

        def then_strike(*arguments, **arrays):
            write(*arguments, **arrays)
            servers[0].unit.captures = 999

        patch.setattr(Run, "write_arrays", then_strike)
        with pytest.raises(BenchError, match=r"disconnected.*--resume"):
            finish(unsent, servers)
    first, bench = (unsent / "batches/000-00000.npz").read_bytes(), (unsent / "bench.json").read_bytes()
    with emulated(2) as servers, pytest.raises(InputError, match="rx_serial is 'virtual-2'"):
        finish(unsent, servers)
    with emulated(loss_db=31) as servers, pytest.raises(InputError, match=r"changed by -1\.0 dB"):
        finish(unsent, servers)
    with emulated(loss_db=30.1) as servers:
        certificate = finish(unsent, servers)
        assert host.evaluate(unsent, samples=30, uri=servers[0].uri).certified_link
    with emulated(loss_db=33) as servers:
        place = {"uri": servers[0].uri, "rx_uri": servers[0].uri}
        weaker = host.evaluate(unsent, samples=30, **place)
        assert not weaker.certified_link and "changed by -3.0 dB" in weaker.link
        assert not host.monitor(unsent, frames=20, **place).certified_link
    with emulated(2) as servers:
        assert not host.evaluate(unsent, samples=30, uri=servers[0].uri, rx_uri=servers[1].uri).certified_link
    assert (first, bench) == (
        (unsent / "batches/000-00000.npz").read_bytes(),
        (unsent / "bench.json").read_bytes(),
    )
    assert certificate.certified and certificate.frames_on_air > looped.frames_on_air
    assert host.resume(unsent, gamma=3).certificate.frames_on_air == certificate.frames_on_air


def test_with_antennas_the_scope_names_the_room_and_the_receivers_noise(tmp_path):
    result = host.calibrate("two-plutos-antennas", radio="virtual-pluto", out=tmp_path, **SMALL)
    own_db = json.loads((tmp_path / "bench.json").read_text())["radio"]["receiver_snr_db"]
    assert own_db == pytest.approx(10, abs=1.5)
    for words in ("No fading was emulated, and no noise added", "receiver's own noise", "and no others"):
        assert words in result.certificate.scope
