"""`testbed tune` beside an exhaustive search for the lowest transmit gain, on two virtual Plutos with antennas.

The exhaustive search makes the same trial at every gain, and takes the last that is safe on the way down. Either
search then needs one calibration, which is left out of both counts. A gain at which not even the opening
probe is heard counts no frames. The virtual Pluto's noise follows no seed.
"""

import itertools
import tempfile

import click

import host
from host.calibration.inputs import check_inputs
from host.commands.tune import TRIAL_SAMPLES
from host.sweeping.sharing import cached_loaders
from host.tuning.records import SearchFolder
from host.tuning.space import bench_at
from host.tuning.trials import Trials
from testbed.batches import untracked

BENCH = {"radio": "virtual-pluto", "link": "standalone", "npu": "native", "twin_samples": 1_000}


@click.command(help=__doc__)
@click.option("--data", help="N-MNIST, or the spoken digits. Default: the embedded digits.")
@click.option("--model", default="nmnist", help="nmnist, or spoken-digits.")
@click.option("--trials", "count", type=int, help="Of the search. Default: its own.")
@click.option("--unsafe", type=float, help="The share of them that may be unsafe. Default: its own.")
def main(data, model, count, unsafe):
    loaders, asked = cached_loaders(), {"data": data, "model": model, "trials": count, "unsafe": unsafe}
    with tempfile.TemporaryDirectory() as run:
        tuned = host.tune("two-plutos-antennas", out=run, loaders=loaders, **asked, **BENCH)
        request = SearchFolder(tuned.run).request()
    if tuned.certificate is None:
        raise click.ClickException(f"The start failed: {tuned.trials[-1]}")
    frames, outcome = describe("tune", tuned.value, tuned.trials), tuned.certificate
    print(f"  certified: {outcome.certified}, with {outcome.measured.set_size:.2f} classes in an answer")

    space, trials = (
        request.space,
        Trials(check_inputs(request.config, untracked, loaders), TRIAL_SAMPLES, untracked),
    )
    every = [
        trials.run(bench_at(request.config, space, place), request.trials + place, space.values[place])
        for place in reversed(range(len(space.values)))
    ]
    safe = list(itertools.takewhile(lambda trial: trial.safe, every))
    lowest = (safe or every[:1])[-1].value
    exhaustive = describe("Every gain", lowest, every)
    stepping = describe("Down to the first unsafe gain", lowest, every[: len(safe) + 1])
    print(f"tune is {tuned.value - lowest:+.1f} dB from those (target: within 1 dB), with")
    print(
        f"  {frames / exhaustive:.0%} of the first's frames (target: 25%) and {frames / stepping:.0%} of the second's"
    )


def describe(name, gain, trials):
    frames, unsafe = sum(trial.frames for trial in trials), sum(not trial.safe for trial in trials)
    print(
        f"{name}: {gain:g} dB, from {len(trials)} trials and {frames:,} frames; {unsafe} unsafe", flush=True
    )
    return frames


if __name__ == "__main__":
    main()
