"""Burst synthesis and recovery on one core, beside plain SciPy: `python benchmarks/framing.py`."""

import time
from collections.abc import Callable

import numpy as np
from scipy import ndimage, signal

from drivers.framing import SAMPLE_RATE, Impairments, Layout, recover, synthesise
from drivers.framing.layout import IF, SAMPLES_PER_CHIP, UNIT
from drivers.framing.pulse import SPAN, root_raised_cosine
from drivers.loopback import LoopbackRadio
from testbed.link.air import complex_noise, propagate
from testbed.link.channel import Channel
from testbed.link.signals import SILENT, Pulses
from testbed.networks.settings import Architecture
from testbed.path import SimRadio
from testbed.settings import ChannelSettings, LinkSettings

REACH = SAMPLES_PER_CHIP * SPAN // 2
TAPS = root_raised_cosine(np.arange(-REACH, REACH + 1) / SAMPLES_PER_CHIP).astype(np.float32)
PATH = Impairments(clock_ppm=50, carrier=50e-6 * 2.45e9 / SAMPLE_RATE, phase=1.0, dc=0.01j)
ARCHITECTURE, STEPS = Architecture(), LinkSettings().frame_steps


def lane_chips(layout: Layout) -> np.ndarray:
    """[frame, lane, chip]: where each chip lies in the burst."""
    starts = layout.pitch_chips * np.arange(layout.frames)[:, None] + layout.lane_starts
    return starts[..., None] + np.arange(layout.chips)


def scipy_synthesis(lanes: np.ndarray, layout: Layout) -> np.ndarray:
    """Upsample, filter and mix. It is spared the markers."""
    chips = np.zeros(layout.frames * layout.pitch_chips, np.complex64)
    chips[lane_chips(layout)] = UNIT * lanes
    samples = signal.upfirdn(TAPS, chips, SAMPLES_PER_CHIP)[REACH : REACH + layout.period_samples]
    return samples * np.exp(2j * np.pi * IF * np.arange(len(samples)))


def scipy_recovery(samples: np.ndarray, layout: Layout) -> np.ndarray:
    """Mix, filter and interpolate. It is told the offsets, and so spared the search."""
    clock = 1 + 1e-6 * PATH.clock_ppm
    phases = 2 * np.pi * (IF / clock + PATH.carrier) * np.arange(len(samples)) + PATH.phase
    filtered = signal.oaconvolve((samples - PATH.dc) * np.exp(-1j * phases), TAPS, mode="same")
    times = SAMPLES_PER_CHIP * clock * lane_chips(layout)
    return ndimage.map_coordinates(filtered, times[None]) / (SAMPLES_PER_CHIP * UNIT)


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median CPU time of a call, once it is compiled."""
    work()
    times = []
    for _ in range(repeats):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return float(np.median(times))


def compare_framing(frames: int, rng: np.random.Generator) -> None:
    shape = frames, 1 + ARCHITECTURE.rx_antennas, STEPS * ARCHITECTURE.chips_per_step
    lanes, layout = complex_noise(shape, 1.0, rng), Layout(*shape)
    samples = synthesise(lanes, 0, layout.capture_samples, PATH)
    print(f"{frames} frames of {layout.pitch_samples:,} samples, at {PATH.clock_ppm:g} ppm")
    for name, count, ours, plain in (
        (
            "synthesis",
            layout.period_samples,
            lambda: synthesise(lanes, 0),
            lambda: scipy_synthesis(lanes, layout),
        ),
        (
            "recovery",
            len(samples),
            lambda: recover(samples, layout, 0),
            lambda: scipy_recovery(samples, layout),
        ),
    ):
        fast, slow = seconds(ours, 15), seconds(plain, 3)
        print(
            f"  {name:<10} {count / fast / 1e6:6.0f} MS/s {frames / fast:8,.0f} frames/s"
            f"   SciPy {count / slow / 1e6:5.1f} MS/s   {slow / fast:.0f}x"
        )
    ours_db, plain_db = (
        10 * np.log10(np.mean(np.abs(heard - lanes) ** 2))
        for heard in (recover(samples, layout, 0).lanes, scipy_recovery(samples, layout))
    )
    print(f"  residual   {ours_db:6.1f} dB of a unit pulse        SciPy {plain_db:5.1f} dB")


def compare_radios(frames: int, rng: np.random.Generator) -> None:
    shape = frames, STEPS, ARCHITECTURE.tx_antennas + 1
    chips = np.where(rng.random(shape) < 0.2, rng.integers(ARCHITECTURE.chips_per_step, size=shape), SILENT)
    pulses = Pulses(chips.astype(np.int16), ARCHITECTURE.chips_per_step, ARCHITECTURE.rx_antennas)
    channel = Channel(ChannelSettings(), ARCHITECTURE.rx_antennas, shape[2])
    print(f"A whole exchange of {frames} frames, fading and noise included")
    for name, radio in (("loopback", LoopbackRadio()), ("sim", SimRadio())):
        taken = seconds(lambda radio=radio: radio.carry(propagate(pulses, channel, rng), rng), 15)
        print(f"  {name:<10} {frames / taken:8,.0f} frames/s")


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    compare_framing(64, generator)
    compare_framing(256, generator)
    compare_radios(256, generator)
