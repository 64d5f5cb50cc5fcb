"""However Lava or the controller ends, the cause is named and nothing is left behind."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from host.nodes import npu as remote
from host.nodes.local import lava_installed, local_npu
from testbed.errors import BenchError
from tests.lava_models.cases import ordinary
from tests.waiting import eventually

pytestmark = pytest.mark.skipif(not lava_installed(), reason="needs Lava")

MODEL, SENSED, INPUTS, GAINS = ordinary(np.random.default_rng(0))


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def workers(parent):
    return [child for child in parent.children() if alive(child) and "host.nodes.worker" in child.cmdline()]


@pytest.fixture
def family(monkeypatch, tmp_path_factory):
    """A function that finds a controller's worker and its children: keeper, encoder and the rest of Lava.

    After the test, all that it found must be gone, and so must their files.
    """
    seen = []

    def find(controller=None):
        (worker,) = eventually(lambda: workers(psutil.Process(controller)))
        found = [worker, *worker.children(recursive=True)]
        seen.extend(found)
        return found

    tmp_path_factory.getbasetemp()  # Or pytest would make its own folder inside this one.
    # Pytest's own folders are too long for a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield find
        try:
            eventually(lambda: not any(map(alive, seen)))
            assert not list(Path(folder).iterdir())
        finally:
            for process in filter(alive, seen):
                process.kill()


def keep_calling(npu):
    eventually(lambda: npu.encode(SENSED) is None or npu.decode(INPUTS, GAINS) is None)


@contextmanager
def controller():
    command = [sys.executable, "-m", "tests.host.nodes.controller"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[3], start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_short_stop_is_no_failure_and_a_closed_npu_refuses(family):
    with local_npu(MODEL) as npu, ThreadPoolExecutor(1) as pool:
        processes, expected = family(), npu.encode(SENSED)
        # Named shared memory would outlive a killed process.
        assert not any("/psm_" in area.path for process in processes for area in process.memory_maps())
        os.killpg(processes[0].pid, signal.SIGSTOP)
        spikes = pool.submit(npu.encode, SENSED)
        time.sleep(0.4)
        os.killpg(processes[0].pid, signal.SIGCONT)
        np.testing.assert_array_equal(spikes.result(), expected)
    with pytest.raises(BenchError, match="closed"):
        npu.encode(SENSED)


@pytest.mark.parametrize(
    ("victim", "sent", "cause"),
    [
        (0, signal.SIGKILL, "worker was killed by SIGKILL"),
        (0, signal.SIGSTOP, "worker hangs: a signal stopped it"),
        (2, signal.SIGKILL, "its process {pid} was killed by SIGKILL"),
        (-1, signal.SIGSTOP, "its process {pid} hangs: a signal stopped it"),
    ],
)
def test_death_and_freezing_are_named_to_every_caller(family, victim, sent, cause):
    with local_npu(MODEL) as npu, ThreadPoolExecutor(2) as pool:
        process = family()[victim]
        callers = [pool.submit(keep_calling, npu) for _ in range(2)]
        process.send_signal(sent)
        for caller in callers:
            with pytest.raises(BenchError, match=cause.format(pid=process.pid)):
                caller.result()


def test_a_hang_with_no_visible_cause_meets_the_deadline(family, monkeypatch):
    with local_npu(MODEL) as npu:
        family()[2].suspend()
        monkeypatch.setattr(remote, "CALL_SECONDS", 0.6)  # Sooner than the stop itself is reported.
        with pytest.raises(BenchError, match="hangs: it did not encode within 1 s"):
            keep_calling(npu)


def test_a_lava_that_fails_to_import_is_explained(family, tmp_path, monkeypatch):
    (tmp_path / "lava.py").write_text("raise ImportError('half installed')")
    monkeypatch.syspath_prepend(tmp_path)
    assert not lava_installed()
    with pytest.raises(BenchError, match=r"ImportError: half installed.*--npu native"), local_npu(MODEL):
        pass


def test_a_long_temporary_path_and_a_cluttered_current_folder_do_no_harm(tmp_path, monkeypatch):
    deep = tmp_path / ("long" * 30)
    deep.mkdir()
    (deep / "numpy.py").write_text("raise ImportError")
    monkeypatch.setenv("TMPDIR", str(deep))
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    monkeypatch.setattr(sys, "path", [os.path.abspath(folder) for folder in sys.path])  # noqa: PTH100
    monkeypatch.chdir(deep)
    with local_npu(MODEL) as npu:
        assert npu.encode(SENSED).any()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("moment", ["starting", "running"])
def test_the_controller_takes_lava_with_it(family, sent, moment):
    with controller() as process:
        if moment == "running":
            assert process.stdout.readline() == "False\n"  # It has not imported Lava.
        eventually(lambda: len(family(process.pid)) > 1)
        os.killpg(process.pid, sent)  # As a terminal sends Ctrl-C.
        assert process.wait(60) == -sent


def test_lava_ends_when_worker_and_controller_are_both_killed(family):
    with controller() as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        family(process.pid)[0].kill()
        process.kill()
