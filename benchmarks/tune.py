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
from host.sweeping.sharing import cached_loaders
from host.tuning.records import SearchFolder
from host.tuning.space import bench_at
from host.tuning.trials import Trials
from testbed.batches import untracked

BENCH = {"radio": "virtual-pluto", "link": "standalone", "npu": "native", "twin_samples": 1_000}
COLUMNS = "Path loss", "`tune`", "Unsafe trials", "Certified", "Every gain", "Frames", "Against stepping down"


@click.command(help=__doc__)
@click.option("--data", help="N-MNIST, or the spoken digits. Default: the embedded digits.")
@click.option("--model", default="nmnist", help="nmnist, or spoken-digits.")
@click.option(
    "--loss", "losses", default=[55.25, 52, 47], multiple=True, help="Of the path, in dB. Repeatable."
)
@click.option("--trials", type=int, help="Of the search. Default: its own.")
@click.option("--unsafe", type=float, help="The share of them that may be unsafe. Default: its own.")
def main(losses, **asked):
    loaders = cached_loaders()
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    for seed, loss in enumerate(losses):
        cells = compare(loaders, asked | {"seed": seed, "virtual_pluto": {"loss_db": loss}})
        print(f"| {loss:g} dB | " + " | ".join(cells) + " |", flush=True)


def compare(loaders, asked):
    with tempfile.TemporaryDirectory() as run:
        tuned = host.tune("two-plutos-antennas", out=run, loaders=loaders, **asked, **BENCH)
        request = SearchFolder(tuned.run).request()
    if tuned.certificate is None:
        raise click.ClickException(f"The start failed: {tuned.trials[-1]}")

    space, inputs = request.space, check_inputs(request.config, untracked, loaders)
    trials = Trials(inputs, request.trial_samples, untracked)
    every = [
        trials.run(bench_at(request.config, space, place), request.trials + place, space.values[place])
        for place in reversed(range(len(space.values)))
    ]
    safe = list(itertools.takewhile(lambda trial: trial.safe, every))
    own, exhaustive, stepping = (
        sum(trial.frames for trial in search) for search in (tuned.trials, every, every[: len(safe) + 1])
    )
    return (
        f"{tuned.value:g} dB",
        f"{sum(not trial.safe for trial in tuned.trials)} of {len(tuned.trials)}",
        "Yes" if tuned.certificate.certified else "No",
        f"{(safe or every[:1])[-1].value:g} dB",
        f"{own:,} of {exhaustive:,}: {own / exhaustive:.0%}",
        f"{own / stepping:.0%}",
    )


if __name__ == "__main__":
    main()
