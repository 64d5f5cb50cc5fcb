"""Notices child processes that die or freeze."""

import os
import signal
from collections import Counter

ANY_CHILD = -1
STOPPED = "hangs: a signal stopped it"
STOPPED_CHECKS = 20  # A shorter stop is a scheduler's or a debugger's, and does no harm.


class ChildWatch:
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
                return pid, STOPPED
        return None


class UnreapedWatch:
    """Watches all children of a process that ends and reaps them itself, as Lava does after each run."""

    def __init__(self) -> None:
        self._pid = self._checks = 0

    def trouble(self) -> tuple[int, str] | None:
        """As `ChildWatch.trouble`, for a child that is left dead or stopped."""
        child = os.waitid(os.P_ALL, 0, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
        self._checks = self._checks + 1 if child and child.si_pid == self._pid else 0
        self._pid = child.si_pid if child else 0
        if not child or self._checks <= STOPPED_CHECKS:
            return None
        if child.si_code == os.CLD_STOPPED:
            return self._pid, STOPPED
        return self._pid, _ending(child.si_status if child.si_code == os.CLD_EXITED else -child.si_status)


def _ending(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
