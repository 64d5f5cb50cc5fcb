"""The interpreter that Lava runs in: `python -m host.nodes.worker NPU LOIHI_JSON ADDRESS`.

`local_npu` starts it. It leads a process group, and works in a private folder. Its standard input is a
lifeline that closes when the controller goes away. The last line that it prints is shown to the user as the
cause of its end.
"""

import contextlib
import gc
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from host.nodes.children import ANY_CHILD, ChildWatch, UnreapedWatch


def main(npu: str, loihi: str, address: str) -> None:
    _fork_keeper(Path(address.removeprefix("ipc://")))
    if npu != "loihi":  # Intel's extension has children of its own, whose habits are not known.
        watch = ChildWatch(ANY_CHILD) if npu == "lava" else UnreapedWatch()
        threading.Thread(target=_exit_with_any_child, args=[watch], daemon=True).start()
    # The slow imports come only now that the worker cannot be orphaned. They make little garbage.
    gc.disable()
    from host.nodes.npu import NpuService
    from host.nodes.server import dispatch, listen, serve

    service = NpuService(_builder(npu, loihi))
    gc.freeze()
    gc.enable()
    with listen(address) as socket:
        serve(socket, partial(dispatch, service.operations()))


def _builder(npu: str, loihi: str) -> Callable:
    """What makes the NPU of this name from a model."""
    if npu == "lava":
        from lava_models.batched import LavaNpu

        return LavaNpu
    from lava_models.loihi import LoihiNpu, LoihiSettings
    from lava_models.stock import StockNpu

    return (
        partial(LoihiNpu, settings=LoihiSettings.model_validate_json(loihi)) if npu == "loihi" else StockNpu
    )


def _fork_keeper(socket: Path) -> None:
    """Fork a process that clears up once the controller is gone, even if the worker is dead or stuck."""
    worker = os.getpid()
    if os.fork():
        return
    try:
        os.read(sys.stdin.fileno(), 1)
        with contextlib.suppress(ProcessLookupError):
            os.kill(worker, signal.SIGKILL)  # First, or it might yet create its socket.
        socket.unlink(missing_ok=True)
        socket.parent.rmdir()
    finally:
        os.killpg(worker, signal.SIGKILL)


def _exit_with_any_child(watch: ChildWatch | UnreapedWatch) -> None:
    """Lava would wait for ever on a process that is gone."""
    while not (trouble := watch.trouble()):
        time.sleep(0.1)
    print("its process {} {}".format(*trouble), file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # An orderly exit would wait for Lava.
