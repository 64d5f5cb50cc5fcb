"""Every command on a small and a large input: from the shell, and as a Python function in a warm process."""

import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

import host

TESTBED = Path(sys.executable).with_name("testbed")
EXAMPLES = Path(__file__).parents[1] / "examples"
SWEEP = """radio = "sim"
{data}
[sweep]
channel.snr_db = [3, 10]
alpha = [0.1, 0.2]
seed = {seeds}
"""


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


def runs(data):
    row("`calibrate`", "calibrate", host.calibrate, out="small")
    row("`calibrate`, 60,000 files", "calibrate", host.calibrate, out="large", data=data, samples=10_000)
    row("`calibrate --method paper`", "calibrate", host.calibrate, out="paper", method="paper")
    for run, size in (("small", "2,000"), ("large", "10,000")):
        row(f"Another γ, {size} samples", f"calibrate --resume {run}", host.resume, f"py-{run}", gamma=3)
        row(f"`report`, {size} samples", f"report {run}", host.report, run)
    row("`evaluate`, 1,000 digits", "evaluate small", host.evaluate, "small")
    row("`evaluate`, N-MNIST's Test", "evaluate large", host.evaluate, "large")
    for frames in (1_000, 10_000):
        row(f"`monitor`, {frames:,} frames", "monitor small", host.monitor, "small", frames=frames)


def tools(data):
    row("`--help`", "--help")
    row("`dry-run`, 1,000 digits", "dry-run", host.dry_run)
    row("`dry-run`, N-MNIST's Test", "dry-run", host.dry_run, data=data)
    row("`doctor`", "doctor", host.doctor, radio="virtual-pluto")
    for links in (256, 2_560):
        row(
            f"`sound`, {links:,}", "sound", host.sound, radio="virtual-pluto", links=links, out=f"{links}.npz"
        )
    row("`export --nir`", "export --nir nir", lambda: host.export_nir("nmnist", "py-nir"))
    for frames in (200, 2_000):
        run = host.calibrate(out=f"iq{frames}", samples=frames, keep_iq=True).run
        row(
            f"`export --sigmf`, {frames:,}",
            f"export {run} --sigmf {run}",
            host.export_sigmf,
            run,
            f"py-{run}",
        )


def own_data(data):
    def one_epoch(out, **options):
        host.train(out, training={"epochs": 1}, **options)

    row("`train`, 1 epoch, 3,200 digits", "train --epochs 1", one_epoch, out="digits.npz")
    row("`train`, 1 epoch, 48,000 recordings", "train --epochs 1", one_epoch, out="full.npz", data=data)
    for count in (1_000, 10_000):
        runpy.run_path(EXAMPLES / "moving_shapes.py")["write"](Path(f"shapes{count}"), count)
    host.train("shapes.npz", EXAMPLES / "moving_shapes.toml", data="shapes1000", hold_out=0.5)
    for count in (1_000, 10_000):
        options = {"data": f"shapes{count}", "model": "shapes.npz", "out": f"run{count}"}
        row(f"`calibrate`, {count:,} `.npy` files of 3 clips", "calibrate", host.calibrate, **options)


def experiments(data):
    for name, source, seeds in (("4", "", 1), ("40", "", 10), ("4-N-MNIST", f"data = '{data}'", 1)):
        Path(f"{name}.toml").write_text(SWEEP.format(data=source, seeds=list(range(seeds))))
        row(f"`sweep`, {name} points", f"sweep {name}.toml", host.sweep, f"{name}.toml", out=f"sweep{name}")
    row("`reproduce`, 2 draws, 10 repeats", "reproduce", host.reproduce, out="few", draws=2, repeats=10)
    row("`reproduce`", "reproduce", host.reproduce, out="figures")
    row("`reproduce`, N-MNIST", "reproduce", host.reproduce, out="figures-n", data=data)


GROUPS = {group.__name__: group for group in (runs, tools, own_data, experiments)}


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(resolve_path=True), help="An N-MNIST root.")
@click.option("--only", type=click.Choice(list(GROUPS)), multiple=True, help="Some groups. Default: all.")
def main(data, only):
    print("| Command | Shell | Python |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(f"| `calibrate`, compiling first | {shell(['calibrate'], NUMBA_CACHE_DIR=folder):.1f} s | |")
        host.calibrate()
        for name in only or GROUPS:
            GROUPS[name](data)


if __name__ == "__main__":
    main()
