"""What the twin's uncertainty, a sounding and other sites' runs are worth, with measured UWB placements as sites.

Each site is up to 6 dB from the level that the twin assumes. Its population is one simulation of samples that no twin
or earlier run used. Calibrations are drawn from that, and judged by the procedure that `testbed calibrate` runs. A
choice costs its objective on the whole population, and a refusal costs γ times the classes.
"""

import bisect
import functools
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from scipy.stats import binomtest, sem, t

from host.background import TWIN, share
from host.bench_file import load_config
from host.calibration.goal import goal_of, plan_frames, procedure_of, promised
from host.calibration.inputs import check_inputs
from testbed.batches import generator, untracked
from testbed.belief import Draw, posterior, prior
from testbed.calibration.pareto import NEAR_ALPHA
from testbed.candidates import Forecast
from testbed.experiments.population import Repeat
from testbed.links import FIT_SAMPLES
from testbed.settings import ChannelSettings
from testbed.table import Table
from testbed.twin import Twin

UWB = Path(__file__).parents[2] / "shared/data/channels/apartment_uwb.npz"
OFFSETS = (0, -6, 0, 6, 0, -3, 0, -6)
SOUNDED = 32  # Responses, the fewest at which `sound` stops.
POPULATION = (
    6_000  # Samples. With fewer, their luck in the hardest class outweighs what the methods differ by.
)
PERFECT, FIXED = "A twin that knows the site", "The best setting at each of some fixed SNRs"
PRIOR, SOUNDING = "The prior, which is the default", f"A sounding of {SOUNDED} responses"
LIKE = "`--like` all the other sites"


class Plan:
    """The frames and procedure of a calibration with so many samples and candidates."""

    def __init__(self, config, link, labels, samples, count, in_order=False):
        config = config.model_copy(update={"shortlist": count, "in_order": in_order})
        self.count, self.rows = count, plan_frames(config, np.resize(labels, samples), np.arange(samples))
        self.procedure = procedure_of(
            config, goal_of(config, link.model.shape, self.rows), link.decides(), None
        )

    def forecast(self, simulation, kind=Forecast):
        return kind(simulation, self.procedure, self.rows, self.count)


class Site:
    """A simulation as a population. Ties make the test safer than it need be, so `jitter` can break them."""

    draws = 1

    def __init__(self, simulation, jitter=0.0, seed=0):
        self.simulation, self.rows, self._seed = simulation, simulation.rows, seed
        self._jitter = generator(11).uniform(0, jitter, (len(self.rows), 1))

    @functools.cache  # noqa: B019
    def table(self, setting):
        table = self.simulation.table(
            (*self.simulation.grid.place(setting), 0), np.ones(len(self.rows), bool)
        )
        return Table(table.columns | {"scores": table["scores"] + self._jitter})

    def choices(self, plan, candidates, repeats):
        """The population at the thresholds that each calibration certifies, or None where it refuses."""
        for number in range(repeats):
            verdicts, best = plan.procedure.run(
                candidates, Repeat(self, plan.rows, (10, self._seed, number)).send
            )
            yield None if best is None else self.table(candidates[best]).at(verdicts[best].thresholds.decide)

    def cost(self, plan, candidates, repeats):
        goal = plan.procedure.goal
        costs = [
            goal.gamma * goal.classes
            if table is None
            else table.means(goal.idle_frames).objective(goal.gamma)
            for table in self.choices(plan, candidates, repeats)
        ]
        return np.mean(costs)

    def violations(self, plan, candidates, repeats):
        """How many calibrations certify thresholds that break a promise, and how many certify any."""
        promises = plan.procedure.goal.tested
        chosen = [table for table in self.choices(plan, candidates, repeats) if table is not None]
        return sum(any(own.measure(table) > own.limit for own in promises) for table in chosen), len(chosen)


class Offsets(Forecast):
    """The plain alternative: the best setting at each of some fixed SNRs, with the test's pass mark taken as exact."""

    near = 1.0

    def _errors(self, promise, rows, trials):
        return np.array([int(self._marks[promise] * self.near * rows)])

    def candidates(self, twin, simulation):
        few = replace(twin, indices=twin.indices[:1_000], silent=min(twin.silent, 250))

        @functools.cache
        def at(offset):
            channel = twin.channel.model_copy(update={"snr_db": twin.channel.snr_db + offset})
            return replace(few, channel=channel).simulate(self.grid) if offset else simulation

        def ranking(offset):
            """Where nothing would pass, it goes half as far."""
            costs = self._costs(at(offset), *self._lowest(at(offset), 1))[0]
            return ranking(offset / 2) if offset <= -3 and np.ptp(costs) < 1e-3 else costs

        places = []
        for number, offset in enumerate(OFFSETS):
            self.near = NEAR_ALPHA[OFFSETS[:number].count(offset)]
            costs = ranking(offset)
            costs[places] = costs[self._too_long] = np.inf
            places.append(self.best(costs))
        return [self.grid.setting(np.unravel_index(place, self.grid.shape)) for place in places]


class Study:
    """All methods share the sensor's setting that the product chooses, and so one population of each site."""

    def __init__(self, config):
        self.config, inputs = config, check_inputs(config, untracked)
        data, for_twin = inputs.data, inputs.pool.indices[inputs.twin]
        scene, self.samples = share(inputs.scene, TWIN), len(inputs.on_air)
        others = generator(12).permutation(np.setdiff1d(inputs.pool.indices, for_twin))
        self.unseen = others[: min(POPULATION, 3 * self.samples)]
        link = inputs.link.with_fitted(inputs.link.fit(data.read(for_twin[:FIT_SAMPLES]), scene.recorded))
        self.plan = functools.cache(functools.partial(Plan, config, link, data.labels[self.unseen]))
        self.plain = self.plan(self.samples, config.shortlist)
        levels, silent = tuple(promised(config).levels()), np.count_nonzero(self.plain.rows["silent"])
        self.twin = Twin(link, config.twin_channel, data, for_twin, config.seed, levels, silent, scene)
        self.whole = self.twin.simulate(link.grid())
        self.forecast = self.plain.forecast(self.whole)
        self.assumed = self.simulate(config.twin_channel)
        self.draws = list(self.forecast.simulate(self.twin, prior(config.twin_channel).draws))

    def with_fewer_frames(self, in_order):
        """The plan with the most samples that sends a third fewer frames than the plain one."""

        def frames(samples):
            return len(self.plan(samples, self.plain.count, in_order).rows)

        samples = bisect.bisect(range(1, self.samples), len(self.plain.rows) * 2 / 3, key=frames)
        return self.plan(samples, self.plain.count, in_order)

    def simulate(self, channel, **changes):
        return replace(self.twin, channel=channel, **changes).simulate(self.forecast.grid)

    def site(self, channel, jitter=0.0, seed=0):
        return Site(self.simulate(channel, indices=self.unseen, seed=self.config.seed + 1), jitter, seed)

    def shortlist(self, plan, simulations):
        return plan.forecast(self.assumed).shortlist(simulations).candidates

    def sounded(self, channel):
        """From the first responses of a site's file, at its true level."""
        file = Path(channel.name).with_suffix(".sounded.npz")
        with np.load(channel.name) as arrays:
            np.savez(file, **{name: own[:SOUNDED] for name, own in arrays.items()})
        noise = np.full(SOUNDED, 10 ** (-channel.snr_db / 10))
        belief = posterior(channel.model_copy(update={"name": str(file)}), np.ones(SOUNDED), noise, np.inf)
        forecast = self.plain.forecast(self.simulate(belief.likeliest))
        return forecast.shortlist(forecast.simulate(self.twin, belief.draws)).candidates

    def misleading(self):
        """Runs on a channel with no fading and almost no noise."""
        return list(self.forecast.simulate(self.twin, [Draw(ChannelSettings(name="none", snr_db=40))] * 3))


def placements(file, count, assumed_db, folder):
    """The channels of `count` placements, at levels that are spread evenly over 6 dB either way."""
    with np.load(file) as arrays:
        gains, delays, position = arrays["a"], arrays["tau"], arrays["position"]
    known = np.unique(position)
    levels = generator(0).permutation(np.linspace(-6, 6, count))
    for own, level in zip(known[np.arange(count) * len(known) // count], levels, strict=True):
        np.savez(name := f"{folder}/{own}.npz", a=gains[position == own], tau=delays[position == own])
        yield ChannelSettings(name=name, snr_db=assumed_db + level, scale_links=True, chip_seconds=2e-9)


def compare(study, channels, repeats):
    """Sites that every method is refused at are left out, since they would add the same to all."""
    plain, (fewer, ordered) = study.plain, (study.with_fewer_frames(own) for own in (False, True))
    offsets = plain.forecast(study.assumed, Offsets).candidates(study.twin, study.assumed)
    priors = {plan: study.shortlist(plan, study.draws) for plan in (plain, fewer, ordered)}
    runs = [study.simulate(own, indices=study.twin.indices[: study.samples]) for own in channels]
    costs, frames = defaultdict(list), {}
    for number, channel in enumerate(channels):
        site, others = study.site(channel, seed=number), runs[:number] + runs[number + 1 :]
        cases = {
            PERFECT: (plain, plain.forecast(study.simulate(channel)).shortlist([]).candidates),
            FIXED: (plain, offsets),
            PRIOR: (plain, priors[plain]),
            SOUNDING: (plain, study.sounded(channel)),
            "The prior, with fewer samples": (fewer, priors[fewer]),
            "That, and `in_order = true`": (ordered, priors[ordered]),
            LIKE: (ordered, study.shortlist(ordered, others)),
        }
        own = [site.cost(*case, repeats) for case in cases.values()]
        print(f"{Path(channel.name).stem} at {channel.snr_db:.1f} dB:", *np.round(own, 2), file=sys.stderr)
        for (name, (plan, _)), cost in zip(cases.items(), own, strict=True) if np.ptp(own) else ():
            costs[name].append(cost)
            frames[name] = len(plan.rows)

    def excess(name, over):
        differences = np.subtract(costs[name], costs[over])
        margin = t.ppf(0.975, len(differences) - 1) * sem(differences)
        return f"{differences.mean():+.2f} ± {margin:.2f}"

    print(f"{len(costs[PRIOR])} of {len(channels)} sites. The intervals are of 95%, and paired by site.\n")
    print(
        "| The candidates come from | Frames | Cost | Over the perfect twin | Over the prior |\n"
        + "|---" * 5
        + "|"
    )
    for name, own in costs.items():
        print(
            f"| {name} | {frames[name]:,} | {np.mean(own):.2f} | {excess(name, PERFECT)} | {excess(name, PRIOR)} |"
        )
    print(
        f"\nOver fixed offsets: {excess(PRIOR, FIXED)} with the prior, {excess(SOUNDING, FIXED)} with a sounding."
    )
    return ordered


def mislead(study, plan, repeats):
    """Whether violations are as rare as δ allows."""
    site = study.site(study.config.channel, jitter=1e-4)
    wrong, certified = site.violations(plan, study.shortlist(plan, study.misleading()), repeats)
    print(f"With misleading runs, {certified} of {repeats} calibrations certified, and {wrong} were wrong.")
    return binomtest(wrong, repeats, study.config.delta, alternative="greater").pvalue > 0.001


@click.command(help=__doc__)
@click.option("--data", help="A data set. Default: the embedded digits.")
@click.option("--model")
@click.option("--uwb", default=UWB, type=click.Path(exists=True), help="Responses with their `position`.")
@click.option("--sites", default=8, type=click.IntRange(2, 24))
@click.option("--repeats", default=30, help="Calibrations of each site by each method.")
def main(data, model, uwb, sites, repeats):
    study = Study(load_config(None, {"data": data, "model": model, "npu": "native"}))
    with tempfile.TemporaryDirectory() as folder:
        short = compare(
            study, list(placements(uwb, sites, study.config.twin_channel.snr_db, folder)), repeats
        )
    sys.exit(not mislead(study, short, 500))


if __name__ == "__main__":
    main()
