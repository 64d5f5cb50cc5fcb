"""Time and peak memory of `testbed calibrate`: the first time, with more samples, and at the limits of a model."""

import tempfile
from pathlib import Path

import click
import numpy as np
import workloads
from shell import run_testbed

from testbed.data.digits import Digits

TWIN_SAMPLES = 6_000


def write_recordings(root, count):
    """Made for size alone: the embedded digits, each written several times with different events dropped."""
    digits, rng = Digits("Train"), np.random.default_rng(0)
    for index, label in enumerate(digits.labels):
        events = digits.read(np.array([index]))
        (polarity, y, x), t = np.unravel_index(events.pixels, (2, 34, 34)), events.times
        packed = np.stack([x, y, polarity << 7 | t >> 16, t >> 8, t], axis=1).astype(np.uint8)
        (folder := root / "Train" / str(label)).mkdir(parents=True, exist_ok=True)
        for number in range(index, count, len(digits.labels)):
            packed.compress(rng.random(len(t)) < 0.98, axis=0).tofile(folder / f"{number}.bin")


def measure(name, environment=None, **options):
    flags = [text for key, value in options.items() for text in (f"--{key}", value)]
    with tempfile.TemporaryDirectory() as run:
        seconds, peak = run_testbed("calibrate", "--out", run, *flags, **environment or {})
    print(f"| {name} | {seconds:.1f} s | {peak:.2f} GB |", flush=True)


def first(folder):
    for name in ("The first, which compiles", "The second"):
        measure(name, {"NUMBA_CACHE_DIR": str(folder)})


def samples(folder):
    write_recordings(folder, 20_000 + TWIN_SAMPLES)
    for count in (2_000, 20_000):
        measure(f"{count:,} on air and {TWIN_SAMPLES:,} in the twin", data=folder, samples=count)


def classes(folder):
    measure("1,000 classes", **workloads.write("1,000 classes", folder, 10_000))


def sensor(folder):
    measure("640 × 480, with 440,000 events a sample", **workloads.write("640 × 480", folder, 300))


CASES = {case.__name__: case for case in (first, samples, classes, sensor)}


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(list(CASES)), multiple=True, help="Some cases. Default: all.")
def main(only):
    print("| Calibration | Time | Peak memory |\n|---|---|---|")
    for name in only or CASES:
        with tempfile.TemporaryDirectory() as folder:
            CASES[name](Path(folder))


if __name__ == "__main__":
    main()
