"""A calibration across three node processes against a local one: `python benchmarks/nodes.py [REPEATS]`.

Both use one pair of emulated Plutos in a process of its own, and Lava, all on 127.0.0.1. It needs libiio.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

import host

TESTBED = str(Path(sys.executable).with_name("testbed"))


def start(stack: ExitStack, *arguments: object) -> dict:
    command = [TESTBED, *map(str, arguments), "--json"]
    process = stack.enter_context(
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    )
    stack.callback(process.terminate)
    return json.loads(process.stdout.readline())


def start_nodes(stack: ExitStack, uris: list[str], *options: object) -> dict[str, str]:
    parts = {"transmitter": ["--uri", uris[0]], "receiver": ["--uri", uris[1]], "npu": []}
    return {
        part: start(stack, "node", part, *device, "--bind", "tcp://127.0.0.1:0", *options)["address"]
        for part, device in parts.items()
    }


def cpu_seconds() -> float:
    """Of this process and all that it has started. Other load on the machine barely moves it."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in family)


def main(repeats: int = 1) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        uris = start(stack, "virtual-pluto", "--pair", "--port", 0)["uris"]
        controller_keys, node_keys = host.make_keys(folder / "keys")
        benches = {
            "local": {"uri": uris[0], "rx_uri": uris[1]},
            "nodes": {"nodes": start_nodes(stack, uris)},
            "nodes, CURVE": {
                "nodes": start_nodes(stack, uris, "--keys", node_keys) | {"keys": controller_keys}
            },
        }
        times: dict[str, list] = {name: [] for name in benches}
        for repeat in range(1 + repeats):
            for name, bench in benches.items():
                size = {} if repeat else {"samples": 250, "twin_samples": 50}  # The first loads the kernels.
                began, cpu = time.perf_counter(), cpu_seconds()
                result = host.calibrate(out=folder / f"{name}{repeat}", npu="lava", **bench, **size)
                on_air = result.certificate.seconds["on_air"]
                times[name].append((time.perf_counter() - began, on_air, cpu_seconds() - cpu))
    medians = {
        name: list(map(statistics.median, zip(*runs[1:], strict=True))) for name, runs in times.items()
    }
    for name, figures in medians.items():
        compared = zip(("calibration", "on air", "CPU"), figures, medians["local"], strict=True)
        print(
            f"{name:<13}", ", ".join(f"{what} {s:.2f} s ({s / base - 1:+.0%})" for what, s, base in compared)
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
