"""`testbed` as a user starts it."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import psutil

TESTBED = Path(sys.executable).with_name("testbed")
NOT_CERTIFIED = 3  # Which an untrained model earns, after all the same work.


def run_testbed(*arguments, **environment):
    """Its seconds, and its peak memory in GB.

    That is the resident size of every process added up, which counts the pages that they share more than once.
    """
    with tempfile.TemporaryFile() as log:
        began, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            [TESTBED, *map(str, arguments)], stdout=log, stderr=log, env=os.environ | environment
        )
        parent = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                peak = max(peak, sum(own.memory_info().rss for own in [parent, *parent.children(True)]))
                process.wait(0.2)
        if process.returncode not in (0, NOT_CERTIFIED):
            log.seek(0)
            raise click.ClickException(f"testbed {arguments[0]} failed: {log.read().decode()[-1_000:]}")
        return time.perf_counter() - began, peak / 1e9
