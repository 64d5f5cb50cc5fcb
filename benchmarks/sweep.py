"""A whole sweep on two workers beside one, start-up included. A worker is one core. The target is 1.7x."""

import sys
import tempfile
import time
from pathlib import Path

import click

import host

TARGET = 1.7
EXAMPLE = Path(__file__).parents[1] / "examples/sweep.toml"


@click.command(help=__doc__)
@click.option("--file", default=EXAMPLE, help="A sweep file. Default: examples/sweep.toml.")
@click.option("--rounds", default=1, help="The fastest round of each counts.")
def main(file, rounds):
    from testbed.kernels import usable_cores  # Workers import this script, and must be pinned before NumPy.

    if len(usable_cores()) < 2:
        raise click.ClickException("This benchmark needs two cores.")
    seconds, tables = {1: [], 2: []}, set()
    for workers in list(seconds) * rounds:
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            result = host.sweep(file, out=folder, workers=workers)
            seconds[workers].append(time.perf_counter() - began)
            tables.add(result.table.read_bytes())
    one, two = map(min, seconds.values())
    same = len(tables) == 1 and not any(row["error"] for row in result.rows)
    print(f"{len(result.rows)} points: {one:.1f} s on one worker, {two:.1f} s on two: {one / two:.2f}x.")
    print(f"Identical tables, with no failed point: {'yes' if same else 'NO'}.")
    sys.exit(one / two < TARGET or not same)


if __name__ == "__main__":
    main()
