"""A chance to silence a radio, however the program is told to stop."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# All that come from outside and end a process, SIGKILL apart. That and crashes are left to the keeper.
ENDINGS = [
    signal.Signals[f"SIG{name}"]
    for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "ALRM", "VTALRM", "PROF", "XCPU")
]
NO_SUSPENDING = "Ctrl-Z would leave the Pluto transmitting, so it is ignored. Use Ctrl-C, and resume later."


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Signals that would end the process on the spot run its `finally` blocks first, and Ctrl-Z is refused."""
    unhandled = {
        number for number in (*ENDINGS, signal.SIGTSTP) if signal.getsignal(number) == signal.SIG_DFL
    }

    def handle(number: int) -> None:
        if number != signal.SIGTSTP:
            sys.exit(128 + number)
        logging.getLogger("testbed").warning(NO_SUSPENDING)

    with _handling(unhandled, handle):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal, such as a second Ctrl-C, waits for the block's end."""
    waiting: list[int] = []
    # None stands for a handler from outside Python, which could not be put back.
    with _handling({number for number in ENDINGS if signal.getsignal(number) is not None}, waiting.append):
        yield
    for number in waiting:
        signal.raise_signal(number)


def _handling(numbers: set[signal.Signals], handle: Callable[[int], None]) -> ExitStack:
    stack = ExitStack()
    if threading.current_thread() is threading.main_thread():
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, lambda got, frame: handle(got)))
    return stack
