"""A first calibration compiles its kernels, one at a time. So a second process compiles the receiver's meanwhile."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from subprocess import DEVNULL
from typing import Any

import numpy as np
from numba.core import event

from drivers.loopback import loopback
from testbed.kernels import thread_count
from testbed.links import Link
from testbed.networks.model import load_model
from testbed.settings import LinkSettings


@contextmanager
def compiling_ahead(link: str) -> Iterator[None]:
    """If the block compiles anything, rehearse this `link` beside it. Nothing depends on how that ends."""
    with ExitStack() as stack, event.install_listener("numba:compile", _Starter(link, stack)):
        yield


class _Starter(event.Listener):
    def __init__(self, link: str, stack: ExitStack) -> None:
        self._link, self._stack, self._waiting = link, stack, thread_count() > 1

    def on_start(self, _: Any) -> None:
        if not self._waiting:
            return
        self._waiting = False
        # It imports what this process would, and nothing from the user's current folder.
        code = (
            f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as own; own.rehearse({self._link!r})"
        )
        with suppress(OSError):
            process = subprocess.Popen([sys.executable, "-c", code], stdout=DEVNULL, stderr=DEVNULL)
            self._stack.enter_context(process)
            self._stack.callback(process.kill)

    def on_end(self, _: Any) -> None:
        pass


def rehearse(name: str) -> None:
    """Pass two empty frames through the demodulator and the loopback radio, which leaves their kernels on disk."""
    link = Link.of(load_model("nmnist"), LinkSettings(name=name))
    lanes, frames = np.zeros((2, *link.modulator.frame_size(None)), np.complex64), np.arange(2)
    chips = link.demodulator.digitise(lanes)
    link.demodulator.demodulate(chips, link.demodulator.tune(chips, frames, 0 * frames), 1)
    loopback(link.settings).carry(lanes, np.random.default_rng(0))
