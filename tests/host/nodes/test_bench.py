"""Nodes that hold emulated Plutos, and whole calibrations across them."""

import shutil
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest

import host
from drivers import bursts
from host import make_keys
from host.bench.radios import open_burst_link
from host.bench_file import load_config
from host.nodes.calls import Client
from host.nodes.local import lava_installed
from host.nodes.messages import Message
from host.nodes.radio import RadioRequest, remote_sides
from host.runs.run import Run
from testbed.errors import BenchError, InputError
from tests.drivers.benches import emulated, is_silent
from tests.host.conftest import ONE_PROMISE, timeless
from tests.host.nodes.serving import node_process, threaded_node
from tests.waiting import eventually

pytestmark = pytest.mark.libiio

SMALL = {"samples": 300, "twin_samples": 100, "alpha": 0.25, "shortlist": 3, "promise": ONE_PROMISE}


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    return host.calibrate(out=tmp_path_factory.mktemp("planned"), radio="pluto", plan_only=True, **SMALL).run


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Two emulated Plutos, and three node processes with keys."""
    controller, served = make_keys(tmp_path_factory.mktemp("keys"))
    with ExitStack() as stack:
        servers = stack.enter_context(emulated(2))
        parts = {"transmitter": ["--uri", servers[0].uri], "receiver": ["--uri", servers[1].uri], "npu": []}
        processes = {
            part: stack.enter_context(node_process(part, *device, "--keys", served, "--lease-seconds", 120))
            for part, device in parts.items()
        }
        nodes = {part: process.stdout.readline().strip() for part, process in processes.items()}
        yield SimpleNamespace(servers=servers, nodes=nodes | {"keys": controller}, keys=served)


@pytest.fixture
def one_thread(monkeypatch):
    monkeypatch.setattr("testbed.kernels.thread_count", lambda: 1)


def test_three_nodes_give_the_local_captures_and_certificate(lab, planned, tmp_path, monkeypatch, one_thread):
    """The devices' noise, their clock, the burst numbers and the order of bursts are the same for both."""
    monkeypatch.setattr(bursts, "secrets", SimpleNamespace(randbelow=lambda limit: 7))
    places = {
        "local": {"uri": lab.servers[0].uri, "rx_uri": lab.servers[1].uri},
        "nodes": {"nodes": lab.nodes},
    }
    certificates = []
    for name, place in places.items():
        for seed, server in enumerate(lab.servers):
            server.unit.rng = np.random.default_rng(seed)
            server.unit.clock.__init__(real=False)
            server.unit.power_on()
        certificates.append(
            timeless(host.resume(shutil.copytree(planned, tmp_path / name), **place).certificate)
        )
        assert all(map(is_silent, lab.servers))
    assert certificates[0] == certificates[1] and certificates[0]["certified"]
    assert certificates[0]["npu"] == ("lava" if lava_installed() else "native")
    local, remote = (Run(tmp_path / name) for name in places)
    assert local.radio() == remote.radio()
    for batch in ("batches/000-00000.npz", "batches/000-00001.npz"):
        np.testing.assert_equal(*(run.read_arrays(batch) | {"span": 0} for run in (local, remote)))


def test_a_dead_node_is_named_and_the_run_resumes(lab, planned, tmp_path, monkeypatch, one_thread):
    run, write = shutil.copytree(planned, tmp_path / "run"), Run.write_arrays
    with (
        node_process("receiver", "--uri", lab.servers[1].uri, "--keys", lab.keys) as doomed,
        monkeypatch.context() as patch,
    ):
        address = doomed.stdout.readline().strip()
        patch.setattr(Run, "write_arrays", lambda *a, **k: (write(*a, **k), doomed.kill(), doomed.wait()))
        with pytest.raises(BenchError, match=f"The receiver node at {address} has died.*--resume"):
            host.resume(run, npu="native", nodes=lab.nodes | {"receiver": address, "patience_seconds": 3})
    assert is_silent(lab.servers[0])
    first = (run / "batches/000-00000.npz").read_bytes()
    certificate = host.resume(run, npu="native", nodes=lab.nodes).certificate
    assert certificate.certified and (run / "batches/000-00000.npz").read_bytes() == first
    assert certificate.frames_on_air - 300 == certificate.frames_discarded > 0 and not certificate.frames_lost


def test_a_dry_run_and_the_doctor_use_the_nodes(lab):
    from host.commands.dry_run import dry_run

    settings = {"npu": "native", "nodes": lab.nodes}
    assert dry_run(samples=5, **settings).spike_mismatches == 0
    checkup = host.doctor(**settings)
    assert checkup.ok and "node's native" in checkup.checks[1].finding


def test_one_side_may_stay_local(lab):
    bench = load_config(None, {"uri": lab.servers[0].uri, "nodes": lab.nodes | {"transmitter": None}})
    with open_burst_link(bench) as link:
        assert not link.probe()[0].lost.any()


def test_a_node_silences_its_transmitter_at_start_and_when_the_controller_disappears():
    bench = load_config(None, {"radio": "pluto"})
    asked = RadioRequest(sides=["transmitter"], **bench.model_dump(include=RadioRequest.model_fields.keys()))
    with (
        emulated(faults=["dds-tone"]) as (server,),
        threaded_node("transmitter", uri=server.uri, lease_seconds=3) as address,
    ):
        assert is_silent(server)
        with closing(Client(address, "It", "", patience=60)) as client:
            client.lease = client.call(Message("acquire", fields=asked.model_dump()), 60).fields["lease"]
            client.call(Message("play", {"samples": np.ones((4096, 2), np.int16)}), 60)
            assert server.unit.buffers
        eventually(lambda: is_silent(server))


@pytest.mark.parametrize(
    ("own", "asked", "words"),
    [
        ({}, {"tx_gain_db": -5, "attenuation_db": 60}, "own limit of -10"),
        ({"pluto": {"attenuation_db": 30}, "max_tx_gain_db": -30}, {"tx_gain_db": -29}, "own limit of -30"),
        ({}, {"frequency_hz": 1.575e9, "allow_licensed_band": True}, "node's own bench"),
    ],
)
def test_a_node_keeps_its_own_limits(own, asked, words):
    with emulated() as (server,), threaded_node("transmitter", uri=server.uri, **own) as address:
        bench = {"nodes": {"transmitter": address}}
        with (
            pytest.raises(InputError, match=words),
            remote_sides(load_config(None, bench | {"pluto": asked}), address, ["transmitter"]),
        ):
            pass
        assert is_silent(server)
        allowed = load_config(None, bench | {"pluto": {"tx_gain_db": -30}})
        with remote_sides(allowed, address, ["transmitter"]) as sides:
            assert sides["transmitter"].describe()["gain_db"] == -30


def test_one_node_serves_both_sides_and_only_as_the_radio_that_it_is():
    with threaded_node("transmitter", "receiver", radio="virtual-pluto") as address:
        nodes = {"transmitter": address, "receiver": address}
        with open_burst_link(load_config(None, {"radio": "virtual-pluto", "nodes": nodes})) as link:
            assert not link.probe()[0].lost.any() and "emulated" in link.receiver.describe()["device"]
        with (
            pytest.raises(InputError, match="its radio is virtual-pluto"),
            open_burst_link(load_config(None, {"nodes": nodes})),
        ):
            pass
