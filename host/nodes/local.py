"""Lava in a worker on this machine. The controller itself never imports it."""

import importlib.util
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import zmq

from host.nodes.calls import Client
from host.nodes.children import ChildWatch
from host.nodes.npu import RemoteNpu
from host.nodes.pace import ProgressLog, pace_of
from testbed.errors import BenchError
from testbed.networks.loihi_fit import LoihiSettings
from testbed.networks.model import Model
from testbed.protocols import Npu

ADVICE = "Try again, or use `--npu native`, which gives the same spikes."
BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
EXIT_SECONDS = 5.0


def lava_installed() -> bool:
    """Whether Lava could be imported."""
    return _lava_has("magma")  # Any folder called `lava` passes for the namespace package.


def loihi_installed() -> bool:
    """Whether Intel's extension is there, by the module that Lava itself looks for."""
    return _lava_has("utils/loihi2_profiler*")


def _lava_has(pattern: str) -> bool:
    spec = importlib.util.find_spec("lava")
    return any(any(Path(folder).glob(pattern)) for folder in (spec and spec.submodule_search_locations) or ())


@contextmanager
def local_npu(model: Model, npu: str = "lava", loihi: LoihiSettings | None = None) -> Iterator[Npu]:
    """`lava`, `lava-stock` or `loihi`, ready for calls from any thread. No process or file outlives the block.

    If Lava dies or hangs, that call and every later one raise `BenchError`.
    """
    loihi = loihi or LoihiSettings()
    with ExitStack() as stack:
        try:
            address = f"ipc://{stack.enter_context(_socket_path())}"
            worker = _Worker([npu, loihi.model_dump_json()], address, stack)
        except OSError as error:
            raise BenchError(f"Cannot start Lava's worker: {error}. {ADVICE}") from error
        client = Client(address, "Lava's worker", ADVICE, worker.trouble)
        stack.callback(client.close)
        stack.callback(worker.kill)  # Before the client closes, so that calls in other threads give up.
        yield RemoteNpu(
            client, model, pace_of(npu, model, loihi), None if npu == "lava" else ProgressLog(npu)
        )


@contextmanager
def _socket_path() -> Iterator[Path]:
    """A place for a socket, in a new folder that only this user can enter."""
    prefix, name = "testbed-", "npu"
    longest = os.fsencode(Path(tempfile.gettempdir(), f"{prefix}12345678", name))
    parent = None if len(longest) < zmq.IPC_PATH_MAX_LEN else "/tmp"
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as folder:
        yield Path(folder, name)


class _Worker:
    """The process group of `host.nodes.worker`, which lasts until `stack` closes."""

    def __init__(self, arguments: list[str], address: str, stack: ExitStack) -> None:
        self._log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._lifeline, far_end = socket.socketpair()
        stack.enter_context(self._lifeline)
        # The worker imports what this process would, and nothing from the user's current folder.
        search_path = os.pathsep.join(map(os.path.abspath, sys.path))
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "host.nodes.worker", *arguments, address],
                cwd=Path(address.removeprefix("ipc://")).parent,
                env=os.environ | dict.fromkeys(BLAS_THREADS, "1") | {"PYTHONPATH": search_path},
                stdin=far_end.fileno(),
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,
            )
        self._watch, self._killed = ChildWatch(self._process.pid), False
        stack.callback(self._end)

    def trouble(self) -> str | None:
        """What became of the worker, or nothing if all is well."""
        if not (trouble := self._watch.trouble()):
            return None
        if not trouble[1].startswith("exited"):
            return trouble[1]
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        # Of a traceback, only the last line says what went wrong.
        said = [line for line in lines if line[:1].strip() and not line.startswith("Traceback")]
        return f"failed: {'; '.join(said[-2:]).rstrip('.') or f'it {trouble[1]}'}"

    def kill(self) -> None:
        # Once only: the group's number is free for reuse afterwards.
        if not self._killed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._killed = True

    def _end(self) -> None:
        self.kill()
        self._process.wait()
        # Every process of the group holds the lifeline's far end, so it closes when the last is gone.
        self._lifeline.settimeout(EXIT_SECONDS)
        with suppress(OSError):
            self._lifeline.recv(1)
