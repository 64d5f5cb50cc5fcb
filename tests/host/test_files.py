import signal
import subprocess
import sys

import pytest

from host.files import claimed, whole_file, write_whole
from testbed.errors import InputError

COMMAND = """
import errno, os, signal, time
import host
from host.cli import main

def interrupt():
    os.kill(os.getpid(), signal.{signal})
    time.sleep(5)

def turned_into_another_error():
    try:
        interrupt()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

def swallowed_by_a_finaliser():
    type("Doomed", (), dict(__del__=lambda self: interrupt()))()
    for _ in range(500):
        time.sleep(0.01)

def a_library_fills_the_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "kernel.nbc")

host.train = lambda **settings: {work}()
main(["train", "--out", "model.npz"])
"""


def run_command(work, name="SIGINT"):
    return subprocess.run(
        [sys.executable, "-c", COMMAND.format(work=work, signal=name)],
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("work", ["turned_into_another_error", "swallowed_by_a_finaliser"])
def test_an_interrupt_ends_a_command_in_one_word_wherever_it_lands(work, name):
    result = run_command(work, name)
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")


def test_a_full_disk_is_named_whoever_meets_it():
    result = run_command("a_library_fills_the_disk")
    assert result.returncode == 1
    assert result.stderr.startswith("Error: Cannot write kernel.nbc: No space left on device.")


def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path):
    path = tmp_path / "result"
    with pytest.raises(InputError, match="never overwritten"), whole_file(path, overwrite=False) as file:
        file.write(b"second")
        path.write_bytes(b"first")
    assert path.read_bytes() == b"first" and list(tmp_path.iterdir()) == [path]


def test_a_claim_is_for_one_holder_and_leaves_nothing(tmp_path):
    path = tmp_path / "new" / "result"
    with claimed(path):
        with pytest.raises(InputError, match="Another command is making"), claimed(path):
            pass
        write_whole(path, b"done", overwrite=False)
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(InputError, match="never overwritten"), claimed(path):
        pass
