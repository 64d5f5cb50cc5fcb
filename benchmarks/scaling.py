"""Time and peak memory of `testbed calibrate`, Lava's processes included, as the samples grow.

N-MNIST has only 12,000 recordings that the shipped model has not seen, so the data here is made for
size alone: the embedded digits, each written several times with different events dropped.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import psutil

from testbed.data.digits import Digits

TWIN_SAMPLES = 6_000


def write_recordings(root, count):
    digits, rng = Digits("Train"), np.random.default_rng(0)
    for number in range(count):
        index = number % len(digits.labels)
        events = digits.read(np.array([index]))
        kept = rng.random(len(events.times)) < 0.98
        (polarity, y, x), t = np.unravel_index(events.pixels[kept], (2, 34, 34)), events.times[kept]
        path = root / "Train" / str(digits.labels[index]) / f"{number}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            np.stack([x, y, polarity << 7 | t >> 16, t >> 8, t], axis=1).astype(np.uint8).tobytes()
        )


def measure(name, *arguments):
    """Memory is the resident size of every process added up, which counts shared pages more than once."""
    with tempfile.TemporaryDirectory() as run:
        command = [Path(sys.executable).with_name("testbed"), "calibrate", "--out", run, *map(str, arguments)]
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(
                    peak, sum(own.memory_info().rss for own in [process, *process.children(recursive=True)])
                )
            time.sleep(0.05)
        if process.returncode:
            raise click.ClickException(f"{name} ended with status {process.returncode}.")
        print(f"| {name} | {time.perf_counter() - began:.1f} s | {peak / 1e9:.2f} GB |", flush=True)


@click.command(help=__doc__)
def main():
    print("| Calibration | Time | Peak memory |\n|---|---|---|")
    measure("No arguments")
    with tempfile.TemporaryDirectory() as root:
        write_recordings(Path(root), 20_000 + TWIN_SAMPLES)
        for samples in (2_000, 6_000, 10_000, 20_000):
            measure(f"replay, {samples:,} on air", "--data", root, "--samples", samples)
        measure("paper, 6,000 on air", "--data", root, "--method", "paper")


if __name__ == "__main__":
    main()
