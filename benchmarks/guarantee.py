"""How often a certificate is wrong, over repeated calibrations with a matched, a wrong and a useless twin.

To count violations the true risk must be known. So the population is a table: the unseen recordings
that the twin did not use, each with many draws of the channel. Every calibration resamples it with
replacement, and a threshold's true risk is its loss on the whole table.

Scores are discrete, and their ties make the test safer than it need be, even with δ not split. So each
case is also run with the ties broken.
"""

import sys
from typing import NamedTuple

import click
import numpy as np
from scipy.stats import binomtest
from testbed.calibration.replay import certify, cheapest
from testbed.outcomes import Outcomes

from host.bench_file import load_config
from host.datasets import open_data
from testbed.batches import LARGEST_BATCH, generator, map_batches, untracked
from testbed.candidates import fine_grid, replay_level, replay_settings
from testbed.data.selection import unseen
from testbed.link.channel import link_channel
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.path import SimRadio
from testbed.pipeline import Pipeline
from testbed.twin import Twin

TWINS = {
    "matched": {"channel": "tdl-a", "twin_channel": "tdl-a"},
    "wrong": {
        "channel": {"name": "street-canyon", "snr_db": 4},
        "twin_channel": {"name": "tdl-a", "snr_db": 10},
    },
    "useless": {"channel": "tdl-a", "twin_channel": {"name": "none", "snr_db": -20}},
}


class Violations(NamedTuple):
    """Calibrations in which the chosen setting, any setting, or any with δ not split had a risk above α."""

    chosen: int
    any_setting: int
    unsplit: int
    certified: int
    objective: float


def tabulate(config, samples, draws):
    """The population's outcomes under each of the twin's settings, and its labels."""
    model = load_model(config.model)
    data = open_data(config.data, "Train", model.shape)
    pool = generator(config.seed).permutation(unseen(data, model.trained_on).indices)
    for_twin, population = np.split(pool, [min(config.twin_samples, len(pool) // 2)])
    twin = Twin(model, config.link, config.twin_channel, data, for_twin, config.seed)
    level = replay_level(samples, config.alpha, config.delta, config.shortlist)
    settings = replay_settings(
        twin, twin.estimate(fine_grid(model.shape.classes)), config.gamma, level, config.shortlist
    )

    pipeline = Pipeline(model, config.link, Engine(model))
    radio = SimRadio(link_channel(config.channel, model.shape))
    sense, rows = np.array([setting.sense for setting in settings]), np.tile(population, draws)

    def send(number, batch):
        return pipeline.replay(
            pipeline.transmit(data.read(batch), sense, radio, generator(config.seed, 9, number)), settings
        )

    table = list(map(Outcomes.join, zip(*map_batches(send, rows, LARGEST_BATCH, untracked, ""), strict=True)))
    return table, data.labels[rows]


def untied(table):
    """The same outcomes with ties between samples broken at random, which leaves the test no slack."""
    jitter = generator(0, 11).uniform(0, 1e-4, (len(table[0].scores), 1))
    return [own._replace(scores=own.scores + jitter) for own in table]


def count_violations(config, table, labels, samples, repeats):
    rows = np.arange(len(labels))
    true_scores = [np.sort(own.scores[rows, labels]) for own in table]

    def broken(thresholds):
        covered = np.array(
            [np.searchsorted(*pair, side="right") for pair in zip(true_scores, thresholds, strict=True)]
        )
        return len(rows) - covered > config.alpha * len(rows)

    results, secure = [], config.gamma * table[0].scores.shape[1]
    for drawn in generator(config.seed, 10).integers(len(rows), size=(repeats, samples)):
        trials = [
            Outcomes(*(field[drawn] for field in own)).trial(labels[drawn], config.gamma) for own in table
        ]
        thresholds = certify(trials, config.alpha, config.delta)
        best = cheapest(trials, thresholds, secure)
        unsplit = [certify([trial], config.alpha, config.delta)[0] for trial in trials]
        cost = secure if best is None else trials[best].cost(thresholds[best])
        wrong = broken(thresholds)
        results.append(
            (best is not None and wrong[best], wrong.any(), broken(unsplit).any(), best is not None, cost)
        )
    *counts, costs = np.sum(results, axis=0)
    return Violations(*map(int, counts), costs / repeats)


def consistent(violations, repeats, delta):
    """Whether this many violations could come from a rate of δ: at most 41 in 500 at δ = 0.05."""
    return binomtest(violations, repeats, delta, alternative="greater").pvalue > 0.001


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--alpha", default=0.1)
@click.option("--samples", default=2_000)
@click.option("--draws", default=20, help="Channel draws of each recording in the table.")
@click.option("--repeats", default=500)
def main(data, alpha, samples, draws, repeats):
    def rate(count):
        interval = binomtest(count, repeats).proportion_ci()
        return f"{count} ({interval.low:.1%} to {interval.high:.1%})"

    print(f"Violations in {repeats} calibrations, with 95% intervals for the rate")
    print(
        "| Twin | Ties | Chosen setting | Any setting | Any, δ not split | Objective |\n" + "|---" * 6 + "|"
    )
    sound, caught = True, False
    for name, channels in TWINS.items():
        config = load_config(None, {"data": data, "alpha": alpha, **channels})
        table, labels = tabulate(config, samples, draws)
        for ties, own in (("kept", table), ("broken", untied(table))):
            found = count_violations(config, own, labels, samples, repeats)
            print(
                f"| {name} | {ties} | {' | '.join(map(rate, found[:3]))} | {found.objective:.1f} |",
                flush=True,
            )
            sound &= consistent(found.any_setting, repeats, config.delta)
            caught |= not consistent(found.unsplit, repeats, config.delta)
    print(
        f"Consistent with δ: {'yes' if sound else 'NO'}. Fails with δ not split: {'yes' if caught else 'no'}."
    )
    sys.exit(not (sound and caught))


if __name__ == "__main__":
    main()
