"""Who gets into a node, and what it refuses to start with."""

import shutil
import stat

import pytest
import zmq
from click.testing import CliRunner

from host import make_keys
from host.bench.npus import NpuRequest
from host.bench.radios import check_radio, open_burst_link
from host.bench_file import load_config
from host.cli.node import node as node_command
from host.commands.node import node
from host.nodes.calls import NodeLost
from host.nodes.keys import load_keys
from host.nodes.lease import leased
from host.nodes.settings import NodeSettings
from testbed.errors import BenchError, InputError
from tests.host.nodes.serving import threaded_node

HERE, THERE = "tcp://127.0.0.1:1", "tcp://127.0.0.1:2"


@pytest.fixture
def no_sockets(monkeypatch):
    monkeypatch.setattr(zmq, "Context", lambda: pytest.fail("A socket was about to be made."))


def visit(address, keys=None):
    nodes = NodeSettings(keys=keys and str(keys), patience_seconds=60)
    with leased(address, "NPU", nodes, NpuRequest(npu="native")) as (_, facts):
        return facts.fields["npu"]


def test_only_listed_keys_get_in(tmp_path):
    (controller, served), (stranger, _), (second, _) = (make_keys(tmp_path / name) for name in "abc")
    shutil.copy(tmp_path / "c/node/controller.key", served / "second.key")
    for folder in (stranger, second):
        shutil.copy(controller / "node.key", folder)
    with threaded_node("npu", keys=served) as address:
        for keys in (stranger, None):
            with pytest.raises(NodeLost, match="refused the connection"):
                visit(address, keys)
        assert visit(address, controller) == visit(address, second) == "native"


def test_a_controller_with_keys_trusts_no_other_node(tmp_path):
    (controller, served), (_, impostor) = make_keys(tmp_path / "a"), make_keys(tmp_path / "b")
    shutil.copy(served / "controller.key", impostor)
    for keys in (impostor, None):
        with threaded_node("npu", keys=keys) as address, pytest.raises(NodeLost, match="refused"):
            visit(address, controller)


def test_one_command_makes_keys_that_stay_private_and_are_never_overwritten(tmp_path):
    assert CliRunner().invoke(node_command, ["--make-keys", str(tmp_path)]).exit_code == 0
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("*/*.key_secret")] == [0o600] * 2
    controller, served = (load_keys(tmp_path / end, end) for end in ("controller", "node"))
    assert (controller.trusted, served.trusted) == ((served.public,), (controller.public,))
    assert not any(b"secret-key" in file.read_bytes() for file in tmp_path.glob("*/*.key"))
    with pytest.raises(InputError, match="already holds"):
        make_keys(tmp_path)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda keys: (keys / "node.key_secret").chmod(0o644), "chmod 600"),
        (lambda keys: (keys / "node.key_secret").unlink(), "Cannot read"),
        (lambda keys: (keys / "node.key_secret").write_text("public-key"), "damaged"),
        (lambda keys: (keys / "controller.key").write_text('public-key = "short"'), "damaged"),
        (lambda keys: (keys / "controller.key").unlink(), "no public key"),
    ],
)
def test_unusable_keys_stop_a_node(spoil, words, tmp_path, no_sockets):
    spoil(keys := make_keys(tmp_path)[1])
    with pytest.raises(InputError, match=words):
        node("npu", keys=keys)


@pytest.mark.parametrize("host", ["0.0.0.0", "192.0.2.1", "eth0", "127.0.0.1.invalid"])
def test_any_address_but_loopback_needs_keys(host, no_sockets):
    with pytest.raises(InputError, match="needs --keys"):
        node("npu", bind=f"tcp://{host}:5600")
    with pytest.raises(InputError, match="needs keys"):
        load_config(None, {"nodes": {"npu": f"tcp://{host}:5600"}})


@pytest.mark.parametrize(
    ("parts", "settings", "words"),
    [
        ((), {}, "serves one of"),
        (("npu", "receiver"), {}, "serves one of"),
        (("npu",), {"bind": "tcp://*:5600"}, "HOST:PORT"),
        (("npu",), {"lease_seconds": float("nan")}, "lease-seconds"),
        (("npu",), {"max_tx_gain_db": 3}, "max-tx-gain-db"),
        (("receiver",), {}, "cannot serve the loopback"),
        (("receiver",), {"radio": "virtual-pluto"}, "one place"),
    ],
)
def test_a_node_that_makes_no_sense_does_not_start(parts, settings, words, no_sockets):
    with pytest.raises(InputError, match=words):
        node(*parts, **settings)


@pytest.mark.parametrize(
    ("bench", "words"),
    [
        ({"nodes": {"npu": "127.0.0.1"}}, "tcp://HOST:PORT"),
        ({"nodes": {"npu": HERE, "receiver": HERE}}, "a node each"),
        ({"nodes": {"npu": HERE, "keys": "absent"}}, "Cannot read"),
        ({"nodes": {"transmitter": HERE, "receiver": THERE}, "radio": "gnuradio"}, "one place"),
        ({"nodes": {"receiver": HERE}, "radio": "virtual-pluto"}, "one place"),
    ],
)
def test_a_bench_that_makes_no_sense_is_refused(bench, words, no_sockets):
    with pytest.raises(InputError, match=words):
        check_radio(load_config(None, bench))


def test_a_port_in_use_and_the_wrong_kind_of_node_are_explained():
    with threaded_node("npu") as address:
        with pytest.raises(BenchError, match="Cannot listen"):
            node("npu", bind=address)
        bench = load_config(None, {"nodes": {"transmitter": address, "receiver": address}})
        with pytest.raises(InputError, match="serves an NPU, and no radio"), open_burst_link(bench):
            pass
