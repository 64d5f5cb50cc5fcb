import csv
import json
import resource
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import matplotlib.image
import psutil
import pytest

import host
from drivers.pluto.unit import EMULATED, HARDWARE
from host.bench_file import load_config
from host.commands.calibrate import calibrate_request
from host.sweeping.plot import plot_sweep, plot_title
from host.sweeping.points import check_point
from host.sweeping.sharing import cached_loaders
from testbed.errors import BenchError, InputError
from testbed.link.channel import STREET_CANYON
from testbed.path import SimRadio
from tests.host.conftest import QUICK, TESTBED, run_testbed, strict_json
from tests.host.sweeping.conftest import BENCH, GRID, after_points, sweep_file
from tests.waiting import eventually

DASK = str(Path(sys.executable).with_name("dask"))
LOCAL_ONLY = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"

wait_for = partial(eventually, seconds=120)


@contextmanager
def started(*command):
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_row_is_what_calibrate_and_evaluate_give(swept, tmp_path):
    (tmp_path / "bench.toml").write_text(BENCH)
    run = host.calibrate(
        tmp_path / "bench.toml", out=tmp_path / "run", npu="native", channel={"snr_db": 10}, gamma=30
    )
    certificate, evaluation = run.certificate, host.evaluate(run.run)
    with swept.table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["channel.snr_db"], float(row["gamma"])) for row in rows] == [
        (snr, gamma) for snr in ("6", "10") for gamma in (10, 30)
    ]
    expected = {
        **evaluation.model_dump(include={"loss", "energy", "set_size", "accuracy"}),
        **{name: getattr(certificate.thresholds, name) for name in certificate.thresholds},
        **{f"calibration_{name}": value for name, value in certificate.measured if name != "wasted"},
    }
    assert {name: float(rows[-1][name]) if rows[-1][name] else None for name in expected} == expected
    assert matplotlib.image.imread(swept.plot).std() > 0
    assert {path.name for path in swept.table.parent.iterdir()} - {".lock"} == {
        "points",
        "results.csv",
        "results.png",
    }


def test_a_killed_sweep_leaves_no_worker_and_carries_on(swept, tmp_path):
    command = "sweep", sweep_file(tmp_path, GRID), "--out", tmp_path / "out", "--workers", 1, "--json"
    with started(TESTBED, *command) as process:
        wait_for(lambda: list(tmp_path.glob("out/points/*.json")))
        children = psutil.Process(process.pid).children()
    assert children
    wait_for(
        lambda: all(not psutil.pid_exists(c.pid) or c.status() == psutil.STATUS_ZOMBIE for c in children)
    )
    stored = len(list(tmp_path.glob("out/points/*.json")))
    again = strict_json(run_testbed(*command).stdout)
    assert again["reused"] == stored < again["points"]
    assert (tmp_path / "out/results.csv").read_bytes() == swept.table.read_bytes()
    assert not (tmp_path / "out/.scratch").exists()


def test_a_local_worker_that_dies_costs_no_point(swept, tmp_path):
    others = psutil.Process().children()

    def kill_a_worker():
        own = (child for child in psutil.Process().children() if child not in others)
        next(child for child in own if "--multiprocessing-fork" in child.cmdline()).kill()

    file = sweep_file(tmp_path, GRID)
    result = host.sweep(file, out=tmp_path / "out", workers=1, track=after_points(1, kill_a_worker))
    assert result.rows == swept.rows


def test_a_failed_point_is_recorded_and_only_it_is_run_again(tmp_path):
    room = shutil.copy(STREET_CANYON, tmp_path / "room.npz")
    file = sweep_file(tmp_path, '[sweep]\nchannel = ["room.npz", "tdl-a"]')

    def change_the_room():
        room.write_bytes(room.read_bytes() + b"\0")

    first = host.sweep(file, out=tmp_path / "out", workers=1, track=after_points(0, change_the_room))
    assert [(row["status"], row["loss"] is None) for row in first.rows] == [
        ("failed", True),
        ("certified", False),
    ]
    assert "than the controller checked" in first.table.read_text()
    shutil.copy(STREET_CANYON, room)
    second = host.sweep(file, out=tmp_path / "out")
    assert second.reused == 1 and [row["error"] for row in second.rows] == [None, None]


def test_a_full_disk_advises_running_the_sweep_again_which_works(swept, tmp_path):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))  # Too little for a run.

    file = sweep_file(tmp_path, "[sweep]\nchannel.snr_db = [6]\ngamma = [10]")
    command = [TESTBED, "sweep", file, "--out", tmp_path / "out"]
    full = subprocess.run(command, preexec_fn=fill_the_disk, capture_output=True, text=True)
    assert "File too large" in full.stderr and "the same `testbed sweep` command" in full.stderr
    assert "--resume" not in full.stderr + (tmp_path / "out/results.csv").read_text()
    assert host.sweep(file, out=tmp_path / "out").rows == swept.rows[:1]


def test_points_with_a_radio_run_here_one_at_a_time_and_keep_their_runs(tmp_path, monkeypatch):
    events = []

    @contextmanager
    def stand_in(config, shape, *_):
        events.append("open")
        try:
            if config.seed == 1:
                raise OSError("unplugged")
            yield SimRadio()
        finally:
            events.append("close")

    monkeypatch.setattr("host.bench.opening.open_radio", stand_in)
    file = sweep_file(tmp_path, '[sweep]\nradio = ["virtual-pluto"]\nseed = [1, 2]')
    result = host.sweep(file, out=tmp_path / "out")
    assert events == ["open", "close"] * 3
    assert "unplugged" in result.rows[0]["error"] and result.rows[1]["status"] == "certified"
    assert (tmp_path / "out/runs" / result.rows[1]["point"] / "certificate.json").exists()


def test_a_cluster_that_loses_a_worker_gives_the_same_table(swept, tmp_path):
    distributed = pytest.importorskip("distributed")
    with ExitStack() as stack:
        info = tmp_path / "scheduler.json"
        stack.enter_context(started(DASK, "scheduler", *LOCAL_ONLY, "--port", 0, "--scheduler-file", info))
        address = json.loads(wait_for(lambda: info.exists() and info.read_text()))["address"]
        command = DASK, "worker", address, *LOCAL_ONLY, "--no-nanny", "--nthreads", 1, "--local-directory"
        workers = {name: stack.enter_context(started(*command, tmp_path / name)) for name in "ab"}
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, 120)

        def kill_a_worker_inside_a_point():
            wait_for(lambda: list(tmp_path.glob("a/*/*/testbed-*/request.json")))
            workers["a"].kill()

        killing = stack.enter_context(ThreadPoolExecutor()).submit(kill_a_worker_inside_a_point)
        result = host.sweep(sweep_file(tmp_path, GRID), out=tmp_path / "out", scheduler=address)
        killing.result()
    assert result.table.read_bytes() == swept.table.read_bytes()


def test_a_scheduler_that_is_not_there_is_named(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("host.sweeping.cluster.CONNECT_SECONDS", 1)
    file = sweep_file(tmp_path, GRID)
    with pytest.raises(InputError, match="not a scheduler's address"):
        host.sweep(file, out=tmp_path / "out", scheduler="http://127.0.0.1")
    with socket.socket() as deaf, pytest.raises(BenchError, match="No Dask scheduler answers"):
        deaf.bind(("127.0.0.1", 0))
        host.sweep(file, out=tmp_path / "out", scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_the_plot_takes_names_as_text_and_a_sweep_with_no_result(swept, tmp_path):
    named = [row | {"model": rf"$\bad{number % 2}$"} for number, row in enumerate(swept.rows)]
    assert all(row["loss_low"] < row["loss"] < row["loss_high"] for row in swept.rows)
    plot_sweep(
        tmp_path / "vector.svg", ["channel.snr_db"], [row | {"channel.snr_db": 3} for row in swept.rows]
    )
    assert "channel: SNR (dB)" in (tmp_path / "vector.svg").read_text()
    plot_sweep(tmp_path / "named.png", ["model"], named)
    plot_sweep(tmp_path / "empty.png", ["gamma"], [row | {"status": "failed"} for row in swept.rows])
    assert (tmp_path / "named.png").read_bytes() != (tmp_path / "empty.png").read_bytes()


@pytest.mark.parametrize(
    ("link", "note"),
    [
        (f"No fading was emulated. Carried by {HARDWARE}.", "pluto."),
        (f"The fading was emulated. Carried by {HARDWARE}.", "pluto (emulated fading)."),
        (f"No fading was emulated. Carried by {EMULATED}.", "pluto (emulated)."),
    ],
)
def test_the_plot_says_what_was_emulated_behind_the_pluto_radio(link, note):
    row = {"radio": "pluto", "test_link": link, "test_data": "digits", "status": "certified"}
    assert plot_title([row], seeds=False).splitlines()[0].endswith(f"Radio: {note}")


def test_the_plot_says_that_links_count_energy_in_their_own_steps(swept):
    for links, warned in (["standalone"], False), (["standalone", "label"], True):
        rows = [swept.rows[0] | {"link.name": link} for link in links]
        assert ("different units" in plot_title(rows, seeds=False)) == warned


def test_a_point_is_run_again_when_a_run_that_it_learns_from_is_replaced(tmp_path):
    small, keys = QUICK | {"samples": 100, "twin_samples": 50, "alpha": 0.3}, set()
    for snr in (10, 14):
        shutil.rmtree(tmp_path / "site", ignore_errors=True)
        config = load_config(None, small | {"snr": snr})
        site = calibrate_request(config, tmp_path / "site")
        keys.add(check_point(load_config(None, small | {"like": site.run}), cached_loaders()))
    assert len(keys) == 2
