"""The interpreter that Lava runs in: `python -m host.nodes.worker ADDRESS`, as `local_npu` starts it.

It leads a process group, and works in a private folder. Its standard input is a lifeline that closes when
the controller goes away. The last line that it prints is shown to the user as the cause of its end.
"""

import contextlib
import gc
import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

from host.nodes.children import ANY_CHILD, Watch


def main(address: str) -> None:
    _fork_keeper(Path(address.removeprefix("ipc://")))
    threading.Thread(target=_exit_with_any_child, daemon=True).start()
    # The slow imports come only now that the worker cannot be orphaned. They make little garbage.
    gc.disable()
    from host.nodes.calls import serve
    from host.nodes.npu import NpuService
    from lava_models.batched import LavaNpu

    gc.freeze()
    gc.enable()
    serve(address, NpuService(LavaNpu).operations())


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


def _exit_with_any_child() -> None:
    """Lava would wait for ever on a process that is gone."""
    watch = Watch(ANY_CHILD)
    while not (trouble := watch.trouble()):
        time.sleep(0.1)
    print("its process {} {}".format(*trouble), file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # An orderly exit would wait for Lava.
