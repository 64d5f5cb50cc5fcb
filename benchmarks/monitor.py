"""The drift alarm and `--adapt` on an emulated link whose signal falls by 6 dB, and memory over a long watch."""

import tempfile
import time

import click
import numpy as np
import psutil

import host
from testbed.calibration.drift import DriftAlarm

FALL_DB, BEFORE = 6.0, 1_000


def coin_flips():
    """The detector alone, where the risk is known."""
    rng, watches, frames = np.random.default_rng(0), 100, 20_000
    raised = sum(DriftAlarm(0.1, 0.05).observe(rng.random(frames) < 0.1).any() for _ in range(watches))
    print(
        f"Coin flips at a risk of exactly α: {raised} of {watches} watches of {frames:,} frames raised an alarm"
    )


def delays(run, repeats):
    results = [
        host.monitor(run, frames=20_000, snr_drop=FALL_DB, drop_after=BEFORE, seed=seed)
        for seed in range(repeats)
    ]
    late = [result.alarm_frame - BEFORE for result in results if result.alarm and result.alarm_frame > BEFORE]
    print(f"Alarms after the fall: {len(late)} of {repeats}; missed: {sum(not r.alarm for r in results)}")
    if late:
        print(f"Their delay: median {np.median(late):.0f} frames, from {min(late)} to {max(late)}")


def adaptation(run):
    states = []
    host.monitor(run, frames=16_000, snr_drop=FALL_DB, adapt=True, show=states.append)
    print("| Frames | SNR | Certified loss | Adapted loss | Set size | λd |\n" + "|---" * 6 + "|")
    frames = errors = 0
    for state in (
        state for state in states if state.frames % state.recent_frames == 0 and state.frames >= 2_000
    ):
        total = state.loss_unadapted * state.frames
        print(
            f"| {frames + 1:,} to {state.frames:,} | {-(state.snr_drop_db or 0):g} dB "
            f"| {(total - errors) / (state.frames - frames):.1%} | {state.recent.loss:.1%} "
            f"| {state.recent.set_size:.2f} | {state.decide:.2f} |"
        )
        frames, errors = state.frames, total


def long_watch(run, frames):
    process, memory, began = psutil.Process(), {}, time.perf_counter()

    def note(state):
        tenth = (state.frames - 1) * 10 // frames
        memory[tenth] = max(memory.get(tenth, 0), process.memory_info().rss)

    result = host.monitor(run, frames=frames, keep_going=True, show=note)
    print(f"No drift: {result.alarms} alarms in {frames:,} frames, at a loss of {result.loss:.2%}")
    calm = [host.monitor(run, frames=frames // 10, seed=seed).alarm for seed in range(1, 9)]
    print(f"With 8 other seeds and {frames // 10:,} frames each: {sum(calm)} alarms")
    print(f"{frames / (time.perf_counter() - began):,.0f} frames a second")
    print("Most resident MB in each tenth:", *(f"{size / 1e6:.0f}" for size in memory.values()))


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--radio", default="sim")
@click.option("--repeats", default=20, help="Falls of the SNR.")
@click.option("--frames", default=500_000, help="Frames of the watch without drift.")
def main(data, radio, repeats, frames):
    with tempfile.TemporaryDirectory() as run:
        certificate = host.calibrate(out=run, data=data, radio=radio, npu="native").certificate
        print(f"Certified at α = {certificate.alpha}, with a loss of {certificate.measured.loss:.2%}")
        delays(run, repeats)
        adaptation(run)
        long_watch(run, frames)
    coin_flips()


if __name__ == "__main__":
    main()
