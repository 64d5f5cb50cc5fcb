"""Every command on small and large inputs: from the shell, and as a Python function in a warm process."""

import os
import runpy
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import workloads
from shell import run_testbed

import host

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
SWEEP = """radio = "sim"
[sweep]
channel.snr_db = [3, 10]
alpha = {alphas}
"""
PLUTO = {"radio": "virtual-pluto"}


def row(name, command, function=None, *arguments, **options):
    """`options` go to both. Where they write, each gets a place of its own."""
    flags = [text for key, value in options.items() for text in (f"--{key.replace('_', '-')}", value)]
    seconds, peak = run_testbed(*command.split(), *flags)
    in_python = ""
    if function and click.get_current_context().params["functions"]:
        options |= {"out": f"py-{options['out']}"} if "out" in options else {}
        began = time.perf_counter()
        if isinstance(result := function(*arguments, **options), Iterator):
            list(result)
        in_python = f"{time.perf_counter() - began:.2f} s"
    print(f"| {name} | {seconds:.1f} s | {in_python} | {peak:.2f} GB |", flush=True)


def of_a_run(run, size, frames):
    row(f"Another γ, {size}", f"calibrate --resume {run} --gamma 3", lambda: host.resume(run, gamma=4))
    row(f"`report`, {size}", f"report {run}", host.report, run)
    row(f"`evaluate`, {size}", f"evaluate {run}", host.evaluate, run)
    row(f"`monitor`, {frames:,} frames", f"monitor {run}", host.monitor, run, frames=frames)
    part = f"{EXAMPLES}/patient_stop.py:Patient"
    patient = runpy.run_path(EXAMPLES / "patient_stop.py")["Patient"]
    row(
        f"`explore`, {size}",
        f"explore {run} --part stop_rule={part}",
        lambda out: host.explore(run, out=out, parts={"stop_rule": patient()}),
        out=f"{run}-explored",
    )
    row(
        f"`compare`, {size}",
        f"compare {run} {run}-explored",
        host.compare,
        run,
        f"{run}-explored",
        out=f"{run}-compared",
    )


def of_a_stream(run, size, events, seconds):
    options = {"events": events, "seconds": seconds}
    row(f"`run`, {size}", f"run {run}", host.run, run, **options)
    air = f"{run}-{seconds}"
    row(
        f"`send`, {size}",
        f"send {run} --sigmf {air}",
        lambda **given: host.send(run, sigmf=f"py-{air}", **given),
        **options,
    )
    row(f"`listen`, {size}", f"listen {run}", host.listen, run, sigmf=f"{air}.sigmf-meta")


def sweep(alphas):
    Path(file := f"{len(alphas)}.toml").write_text(SWEEP.format(alphas=alphas))
    row(f"`sweep`, {2 * len(alphas)} points", f"sweep {file}", host.sweep, file, out=f"sweep{len(alphas)}")


def one_epoch(out, **options):
    host.train(out, training={"epochs": 1}, **options)


def small(data, graph):
    row("`--help`", "--help")
    row("`calibrate`", "calibrate", host.calibrate, out="small")
    of_a_run("small", "2,000 samples", 1_000)
    of_a_stream("small", "a minute", f"{data}/Test", 60)
    row("`battery`", "battery small", host.battery, "small")
    row("`inspect`, a model", "inspect nmnist", host.inspect, "nmnist")
    row("`dry-run`", "dry-run", host.dry_run)
    row("`doctor`", "doctor", host.doctor, **PLUTO)
    row("`sound`", "sound", host.sound, **PLUTO, out="channel.npz")
    row("`export --nir`", "export --nir nir", lambda: host.export_nir("nmnist", "py-nir"))
    row("`import`", f"import {graph}", host.import_nir, graph, split="10", out="cnn.npz")
    host.calibrate(out="iq", samples=200, twin_samples=200, keep_iq=True)
    row("`export --sigmf`, 200 samples", "export iq --sigmf iq", host.export_sigmf, "iq", "py-iq")


def searches(data, graph):
    row("`calibrate --method paper`", "calibrate", host.calibrate, out="paper", method="paper")
    row("`tune`", "tune", host.tune, config="two-plutos-antennas", **PLUTO, out="tuned")
    sweep([0.1, 0.2])
    row("`reproduce`, 2 draws, 10 repeats", "reproduce", host.reproduce, out="few", draws=2, repeats=10)
    row("`train`, 1 epoch of 3,200 digits", "train --epochs 1", one_epoch, out="digits.npz")


def large(data, graph):
    row("`inspect`, N-MNIST", f"inspect {data}", host.inspect, data)
    row("`calibrate`, 10,000 of N-MNIST", "calibrate", host.calibrate, out="large", data=data, samples=10_000)
    of_a_run("large", "10,000 of N-MNIST", 10_000)
    of_a_stream("large", "an hour", f"{data}/Test", 3_600)
    row("`dry-run`, N-MNIST", "dry-run", host.dry_run, data=data)
    row(
        "`import`, tried on N-MNIST",
        f"import {graph}",
        host.import_nir,
        graph,
        split="10",
        data=data,
        out="tried.npz",
    )
    row("`sound`, 2,560 responses", "sound", host.sound, **PLUTO, links=2_560, out="many.npz")


def other_models(data, graph):
    for run, (name, count) in enumerate(
        {"Convolutional": 1_000, "Recurrent": 1_000, "640 × 480": 300}.items()
    ):
        options = workloads.write(name, Path(f"workload{run}"), count)
        row(f"{name}: `inspect`", f"inspect {options['data']}", host.inspect, options["data"])
        row(f"{name}: `calibrate`", "calibrate", host.calibrate, **options, out=run)
        row(f"{name}: `report`", f"report {run}", host.report, str(run))
        row(f"{name}: `dry-run`", "dry-run", host.dry_run, **options)


def long(data, graph):
    sweep([0.1 + step / 100 for step in range(20)])
    row("`reproduce`, N-MNIST", "reproduce", host.reproduce, out="figures", data=data)
    row("`train`, 1 epoch of N-MNIST", "train --epochs 1", one_epoch, out="full.npz", data=data)


GROUPS = {group.__name__: group for group in (small, searches, large, other_models, long)}


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(resolve_path=True), help="An N-MNIST root.")
@click.option("--graph", default="../shared/data/nir/cnn_sinabs.nir", type=click.Path(resolve_path=True))
@click.option("--only", type=click.Choice(list(GROUPS)), multiple=True, help="Some groups. Default: all.")
@click.option("--functions/--no-functions", default=True, help="Time the Python functions too.")
def main(data, graph, only, functions):
    print("| Command | Shell | Python | Peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        host.calibrate(samples=200, twin_samples=200)  # Loads the kernels, or compiles them.
        for name in only or GROUPS:
            GROUPS[name](data, graph)


if __name__ == "__main__":
    main()
