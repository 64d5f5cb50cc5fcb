"""The Pluto driver against the emulated device: `python benchmarks/pluto.py`. It needs libiio."""

import shutil
import statistics
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from framing import seconds

import host
from drivers.framing import Layout, recover, synthesise
from drivers.framing.search import find_markers
from drivers.sampled import SampledRadio
from drivers.virtual_pluto.server import USB_BYTES_PER_SECOND
from host.bench.radios import open_burst_link
from host.bench_file import load_config
from testbed.kernels import threaded_map
from testbed.link.air import complex_noise
from testbed.link.channel import Channel
from testbed.link.signals import SILENT, Pulses
from testbed.path import RadioPath
from testbed.schedule import BURST_FRAMES

SHAPE = 66, 3, 1920
LAYOUT = Layout(*SHAPE)
PAIR = {"radio": "virtual-pluto", "pluto": {"units": 2}, "link": "ideal"}


def fidelity(ppm: float) -> None:
    lanes = complex_noise(SHAPE, 1.0, np.random.default_rng(0))
    with open_burst_link(load_config(None, PAIR | {"virtual_pluto": {"ppm": ppm}})) as link:
        heard, samples = link.carry(lanes, link.probe()[0].health.gain)
    residuals = 10 * np.log10((np.abs(heard.lanes - lanes) ** 2).mean(axis=(1, 2)))
    number = int(find_batch(samples))
    synthesis = LAYOUT.period_samples / seconds(lambda: synthesise(lanes, number), 15)
    recovery = len(samples) / seconds(lambda: recover(samples, LAYOUT, number), 15)
    print(
        f"{heard.health.clock_ppm:+.0f} ppm: residual {residuals.mean():.1f} dB of a pulse, worst frame "
        f"{residuals.max():.1f}; synthesis {synthesis / 1e6:.0f} MS/s, recovery {recovery / 1e6:.0f} MS/s"
    )


def find_batch(samples: np.ndarray) -> int:
    return find_markers(samples, complex(samples.mean()), LAYOUT.pitch_samples)["batch"][0]


def pace(usb: bool, batches: int = 4, frames: int = 250) -> None:
    config = load_config(None, PAIR | {"virtual_pluto": {"usb_pacing": usb}})
    pulses = Pulses(np.full((frames, 60, 11), SILENT, np.int16), 32, 2)
    with open_burst_link(config) as link:
        path = RadioPath(Channel(config.channel, 2, 11), SampledRadio(config.channel, link))

        def send(seed):
            return path.send(
                [pulses], np.zeros(frames), np.arange(frames) // BURST_FRAMES, np.random.default_rng(seed)
            )

        send(0)
        began = time.perf_counter()
        list(threaded_map(send, range(batches)))
        rate = batches * frames / (time.perf_counter() - began)
    usb_seconds = 2 * 4 * LAYOUT.pitch_samples / USB_BYTES_PER_SECOND  # Up and down, four bytes a sample.
    air_seconds = LAYOUT.pitch_samples / config.pluto.sample_rate
    print(
        f"{'At USB speed' if usb else 'Unpaced'}: {rate:,.0f} frames/s, {rate * usb_seconds:.0%} of USB's "
        f"{1 / usb_seconds:.0f}, and {rate * (usb_seconds + air_seconds):.0%} of the "
        f"{1 / (usb_seconds + air_seconds):.0f} that the time on air leaves"
    )


def short_bursts(usb: bool, frames: int) -> None:
    config = load_config(None, PAIR | {"virtual_pluto": {"usb_pacing": usb}})
    with open_burst_link(config) as link:
        gain, each = link.probe()[0].health.gain, {}
        for size in (10, SHAPE[0]):
            lanes = complex_noise((size, *SHAPE[1:]), 1.0, np.random.default_rng(0))
            times = timeit.repeat(partial(link.carry, lanes, gain), number=1, repeat=frames // size)
            each[size] = statistics.median(times) / size
    print(
        f"{'At USB speed' if usb else 'Unpaced'}: a frame takes {1e3 * each[10]:.2f} ms in bursts of 10, "
        f"{each[10] / each[SHAPE[0]]:.2f}x its time in bursts of {SHAPE[0]}"
    )


def calibrations(repeats: int = 3) -> None:
    benches = {
        "loopback": {"link": "ideal"},
        "+50 ppm": PAIR | {"virtual_pluto": {"ppm": -25}},
        "-50 ppm": PAIR,
    }
    with tempfile.TemporaryDirectory() as folder:
        results: dict[str, list] = {name: [] for name in benches}
        for name, bench in benches.items():
            host.calibrate(out=Path(folder, name), npu="native", plan_only=True, **bench)
        for _ in range(repeats):
            for name in benches:
                run = shutil.copytree(Path(folder, name), Path(folder, "run"))
                results[name].append(host.resume(run).certificate)
                shutil.rmtree(run)
    base = None
    for name, certificates in results.items():
        objective = statistics.mean(c.measured.energy + c.gamma * c.measured.set_size for c in certificates)
        on_air = statistics.median(c.seconds["on_air"] for c in certificates)
        base = base or (objective, on_air)
        print(
            f"{name:<9} objective {objective:.2f} ({objective / base[0] - 1:+.1%}), "
            f"on air {on_air:.2f} s ({on_air / base[1]:.1f}x), {sum(c.frames_lost for c in certificates)} lost"
        )


if __name__ == "__main__":
    fidelity(25)
    fidelity(-25)
    pace(usb=False)
    pace(usb=True)
    short_bursts(usb=False, frames=1000)
    short_bursts(usb=True, frames=200)
    calibrations()
