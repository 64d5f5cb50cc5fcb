"""Peak memory on long recordings: `python benchmarks/memory.py [FILES] [EVENTS] [SECONDS]`.

It writes that many files from a 128 × 128 sensor, and then does what `train` and `calibrate` do with data: decode it,
measure it, fingerprint it and read it in batches, on all threads. The defaults take 2 GB in TMPDIR.
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from host.bench_file import load_config
from host.datasets import open_training_data
from testbed.batches import LARGEST_BATCH, map_batches, untracked
from testbed.data.selection import unseen


def write(root, files, count, seconds):
    """Each file has the same events at other columns. Two are swapped, so that it must be sorted."""
    rng = np.random.default_rng(0)
    events = np.zeros(count, [("x", "u1"), ("y", "u1"), ("p", "u1"), ("t", "u4")])
    for column, most in zip("xyp", (128, 128, 2), strict=True):
        events[column] = rng.integers(most, size=count, dtype=np.uint8)
    events["t"] = np.linspace(0, seconds * 1e6, count)
    events[[0, count // 2]] = events[[count // 2, 0]]
    for number in range(files):
        (folder := root / "Train" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        events["x"] = np.roll(events["x"], 1)
        np.save(folder / str(number), events)


def main(files=100, count=1_000_000, seconds=3):
    with tempfile.TemporaryDirectory() as root:
        with ProcessPoolExecutor(1) as writer:  # Its memory is not the reader's.
            writer.submit(write, Path(root), files, count, seconds).result()
        config = load_config(None, {"data": root, "architecture": {"step_us": 7_500}})
        data, _ = open_training_data(config, untracked)
        pool = unseen(data, np.zeros(0, np.uint64))
        sizes = map_batches(
            lambda _, batch: len(data.read(batch).times), pool.indices, LARGEST_BATCH, untracked, ""
        )
        shown = sum(sizes) / len(pool.indices)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{files:,} files of {count:,} events in {seconds} s, of which {shown:,.0f} are kept: {peak:.2f} GB at most."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
