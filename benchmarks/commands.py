"""Every command on a small and a large input: from the shell, and as a Python function in a warm process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

import host

TESTBED = Path(sys.executable).with_name("testbed")


def shell(line, **environment):
    began = time.perf_counter()
    subprocess.run([TESTBED, *line], check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - began


def row(name, command, function=None, *arguments, **options):
    """`options` go to both. Where they write, each gets a place of its own."""
    flags = [text for key, value in options.items() for text in (f"--{key.replace('_', '-')}", str(value))]
    cells = [f"{shell([*command.split(), *flags]):.2f} s", ""]
    if function:
        options |= {"out": f"py-{options['out']}"} if "out" in options else {}
        began = time.perf_counter()
        function(*arguments, **options)
        cells[1] = f"{time.perf_counter() - began:.2f} s"
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(resolve_path=True), help="An N-MNIST root.")
def main(data):
    print("| Command | Shell | Python |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(f"| `calibrate`, compiling first | {shell(['calibrate'], NUMBA_CACHE_DIR=folder):.1f} s | |")
        host.calibrate()
        row("`--help`", "--help")
        row("`calibrate`", "calibrate", host.calibrate, out="small")
        row(
            "`calibrate`, 60,000 files, 10,000 on air",
            "calibrate",
            host.calibrate,
            out="large",
            data=data,
            samples=10_000,
        )
        row("`calibrate --method paper`", "calibrate", host.calibrate, out="paper", method="paper")
        for run, size in (("small", "2,000"), ("large", "10,000")):
            row(f"Another γ, {size} samples", f"calibrate --resume {run}", host.resume, f"py-{run}", gamma=3)
            row(f"`report`, {size} samples", f"report {run}", host.report, run)
        row("`evaluate`, 1,000 digits", "evaluate small", host.evaluate, "small")
        row("`evaluate`, N-MNIST's Test", "evaluate large", host.evaluate, "large")
        row("`monitor`, 1,000 frames", "monitor small", host.monitor, "small", frames=1_000)
        row("`dry-run`, 1,000 digits", "dry-run", host.dry_run)
        row("`dry-run`, N-MNIST's Test", "dry-run", host.dry_run, data=data)
        row("`doctor`, virtual Pluto", "doctor", host.doctor, radio="virtual-pluto")
        row("`sound`, virtual Pluto", "sound", host.sound, radio="virtual-pluto", out="room.npz")
        row("`export --nir`", "export --nir nir", lambda: host.export_nir("nmnist", "py-nir"))
        row(
            "`train`, 1 epoch, 3,200 digits",
            "train --epochs 1",
            lambda out: host.train(out, training={"epochs": 1}),
            out="m.npz",
        )


if __name__ == "__main__":
    main()
