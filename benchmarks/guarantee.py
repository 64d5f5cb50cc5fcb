"""How often a certificate is wrong, over repeated runs of the procedure that `testbed calibrate` runs.

To count violations the true risks must be known. So the population is a table: the unseen recordings
that the twin did not use, at every level and with silence, each with many draws of the channel. Every calibration
resamples it with replacement, and a promise's true value is its value on the whole table. A violation is a
certified candidate that breaks any of its promises.

Scores are discrete, and their ties make the test safer than it need be. So they are broken at random here.
"""

import functools
import sys
from dataclasses import replace

import click
import numpy as np
from scipy.stats import binomtest

from host.bench_file import load_config
from host.calibration.goal import goal_of, procedure_of, promised
from host.calibration.inputs import check_inputs
from testbed.batches import generator, untracked
from testbed.candidates import replay_candidates
from testbed.experiments.population import Population, Repeat
from testbed.links import FIT_SAMPLES
from testbed.networks.engine import Engine
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.schedule import schedule
from testbed.table import Table
from testbed.twin import Twin

TWINS = {
    "matched": {"channel": "tdl-a", "twin_channel": "tdl-a"},
    "wrong": {
        "channel": {"name": "street-canyon", "snr_db": 8},
        "twin_channel": {"name": "tdl-a", "snr_db": 14},
    },
    "useless": {"channel": "tdl-a", "twin_channel": {"name": "none", "snr_db": -20}},
}
SPOILED_BURSTS, SPOILED_FRAMES = 0.05, 0.45  # What an interferer takes.
LONG_BURST = 66  # Frames, as many as a radio's buffer would hold.


class World:
    """A population, and the twin's candidates for it."""

    def __init__(self, config, draws):
        self.config, inputs = config, check_inputs(config, untracked)
        data, pool, self.planned = inputs.data, inputs.pool, inputs.rows
        for_twin = pool.indices[inputs.twin]
        others = np.setdiff1d(pool.indices, for_twin)
        link = inputs.link.with_fitted(inputs.link.fit(data.read(for_twin[:FIT_SAMPLES])))
        self.levels, self.silent = tuple(promised(config).levels()), np.count_nonzero(~self.planned["signal"])
        self.procedure = procedure_of(
            config, goal_of(config, link.model.shape, self.planned), link.decides(), None
        )
        twin = Twin(link, config.twin_channel, data, for_twin, config.seed, self.levels, 2 * self.silent)
        simulation = twin.simulate(link.grid())
        self.candidates = replay_candidates(twin, simulation, self.procedure, self.planned, config.shortlist)

        rows = schedule(data.labels[others], None, self.levels, self.silent)
        path, pipeline = RadioPath(link.channel(config.channel)), Pipeline(link, Engine(link.model))
        self.population = Population(
            pipeline, path, data, others, rows, draws, self.candidates, (9,), untracked, ""
        )
        jitter = generator(11).uniform(0, 1e-4, (draws * len(rows), 1))
        for candidate in self.candidates:
            self.population.table(candidate)["scores"][:] += jitter

    def without(self, name):
        """The procedure, but for its tests of the promises whose names hold `name`."""
        goal = self.procedure.goal
        kept = tuple(promise for promise in goal.promises if name not in promise.name)
        return replace(self.procedure, goal=replace(goal, promises=kept))

    def unsplit(self):
        goal = self.procedure.goal
        return replace(self.procedure, goal=replace(goal, delta=goal.delta * len(self.candidates)))

    def violations(self, repeats, procedure=None, bursts=None):
        """Calibrations whose chosen candidate, and those in which any that passed, breaks a promise; and those
        that certified something. With `bursts` an interferer strikes, and they are `tested` as blocks or `ignored`."""
        procedure, counts = procedure or self.procedure, np.zeros(3, int)
        labels = np.zeros(self.planned["sample"].max() + 1, np.int64)
        planned = schedule(labels, None, self.levels, self.silent, 1 if bursts == "tested" else None)
        burst = planned["block"] if bursts == "tested" else np.arange(len(planned)) // LONG_BURST
        for number in range(repeats):
            rng, repeat = generator(12, number), Repeat(self.population, planned, (10, number))
            spoiled = (rng.random(burst.max() + 1) < SPOILED_BURSTS)[burst] & (
                rng.random(len(burst)) < SPOILED_FRAMES
            )
            tables = repeat.send(0, self.candidates)
            if bursts:
                tables = [
                    Table(own.columns | {"scores": np.where(spoiled[:, None], np.nan, own["scores"])})
                    for own in tables
                ]
            verdicts, best = procedure.run(self.candidates, lambda *_, tables=tables: tables)
            lost = SPOILED_BURSTS * SPOILED_FRAMES * bool(bursts)
            wrong = [
                own.passed and self._breaks(place, own.thresholds["decide"], lost)
                for place, own in enumerate(verdicts)
            ]
            counts += best is not None and wrong[best], any(wrong), best is not None
        return counts.tolist()

    def _breaks(self, place, decide, lost):
        return decide < self._lowest_true_decide(place, lost)

    @functools.cache  # noqa: B019
    def _lowest_true_decide(self, place, lost):
        """Below it, this candidate breaks a promise on the population."""
        table, lowest = self.population.table(self.candidates[place]), -np.inf
        for promise in self.procedure.goal.tested:
            if promise.decide == "lowers":
                needed, covered = table["needed"][promise.rows(table)], (1 - promise.limit) / (1 - lost)
                ranked = np.append(np.sort(np.nan_to_num(needed, nan=np.inf)), np.inf)
                lowest = max(lowest, ranked[min(int(np.ceil(covered * len(needed))) - 1, len(needed))])
            elif promise.measure(table) > promise.limit:
                return np.inf
        return lowest


def consistent(violations, repeats, delta):
    """Whether this many violations could come from a rate of δ: at most 41 in 500 at δ = 0.05."""
    return binomtest(violations, repeats, delta, alternative="greater").pvalue > 0.001


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--link")
@click.option("--draws", default=8, help="Channel draws of each recording in the table.")
@click.option("--repeats", default=500)
def main(data, link, draws, repeats):
    def row(name, world, **how):
        chosen, some, certified = world.violations(repeats, **how)
        print(f"| {name} | {certified} | {chosen} | {some} |", flush=True)
        return consistent(some, repeats, world.config.delta)

    def world(twin, **settings):
        config = load_config(None, {"data": data, "link": link, "npu": "native", **TWINS[twin], **settings})
        return World(config, draws)

    print(
        f"| Of {repeats} calibrations | Certified | Chosen is wrong | Any that passed is wrong |\n|---|---|---|---|"
    )
    matched = world("matched")
    sound = [
        row("Matched twin", matched),
        *(row(f"{name.capitalize()} twin", world(name)) for name in ("wrong", "useless")),
    ]
    sound.append(row("Burst interference", matched, bursts="tested"))
    single = world("matched", promise={"each_class": False, "margin_db": 0, "phantoms": False})
    sound.append(row("Burst interference, one promise", single, bursts="tested"))
    print("| *With a fault put in on purpose* | | | |")
    caught = [
        not row("The margin's tests left out", matched, procedure=matched.without(" dB")),
        not row("One promise, δ not split", single, procedure=single.unsplit()),
        not row("One promise, bursts ignored", single, bursts="ignored"),
    ]
    print(
        f"Consistent with δ: {'yes' if all(sound) else 'NO'}. Every fault is caught: {'yes' if all(caught) else 'NO'}."
    )
    sys.exit(not all(sound + caught))


if __name__ == "__main__":
    main()
