"""Notices child processes that die or freeze."""

import os
import signal
from collections import Counter

ANY_CHILD = -1
STOPPED_CHECKS = 20  # A shorter stop is a scheduler's or a debugger's, and does no harm.


class Watch:
    """Watches one child, or `ANY_CHILD`, and reaps it when it ends."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._stopped: Counter[int] = Counter()

    def trouble(self) -> tuple[int, str] | None:
        """A child's id and what became of it, or nothing if all is well. Ask about ten times a second."""
        try:
            pid, status = os.waitpid(self._pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
        except ChildProcessError:
            return self._pid, "has ended"
        if pid and os.WIFCONTINUED(status):
            del self._stopped[pid]
        elif pid and os.WIFSTOPPED(status):
            self._stopped[pid] = 0
        elif pid:
            return pid, _ending(os.waitstatus_to_exitcode(status))
        self._stopped.update(list(self._stopped))
        for pid, checks in self._stopped.items():
            if checks > STOPPED_CHECKS:
                return pid, "hangs: a signal stopped it"
        return None


def _ending(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
