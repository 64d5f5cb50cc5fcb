"""What the twin's uncertainty, a sounding and other sites' runs are worth, with measured UWB placements as sites.

Each site is up to 6 dB from the level that the twin assumes. Its population is one simulation of samples that no twin
or earlier run used. Calibrations are drawn from that, and judged by the procedure that `testbed calibrate` runs. A
choice costs its objective on the whole population, and a refusal costs γ times the classes.
"""

import functools
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from scipy.stats import binomtest

from host.background import TWIN, share
from host.bench_file import load_config
from host.calibration.goal import goal_of, plan_frames, procedure_of, promised
from host.calibration.inputs import check_inputs
from host.config import LIKE_SAMPLES, LIKE_SHORTLIST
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


class Plan:
    """The frames and procedure of a calibration with so many samples and candidates."""

    def __init__(self, config, link, labels, samples, count):
        config = config.model_copy(update={"shortlist": count})
        self.count, self.rows = count, plan_frames(config, np.resize(labels, samples), np.arange(samples))
        self.procedure = procedure_of(
            config, goal_of(config, link.model.shape, self.rows), link.decides(), None
        )

    def forecast(self, simulation, kind=Forecast):
        return kind(simulation, self.procedure, self.rows, self.count)


class Site:
    """A simulation as a population. Ties make the test safer than it need be, so `jitter` can break them."""

    draws = 1

    def __init__(self, simulation, jitter=0.0):
        self.simulation, self.rows = simulation, simulation.rows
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
            verdicts, best = plan.procedure.run(candidates, Repeat(self, plan.rows, (10, number)).send)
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
            costs = self.costs(at(offset))[0]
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
        scene, self.unseen = share(inputs.scene, TWIN), inputs.pool.indices[inputs.on_air]
        link = inputs.link.with_fitted(inputs.link.fit(data.read(for_twin[:FIT_SAMPLES]), scene.recorded))
        self.plan = functools.cache(functools.partial(Plan, config, link, data.labels[self.unseen]))
        self.plain = self.plan(len(self.unseen), config.shortlist)
        levels, silent = tuple(promised(config).levels()), np.count_nonzero(self.plain.rows["silent"])
        self.twin = Twin(link, config.twin_channel, data, for_twin, config.seed, levels, silent, scene)
        self.whole = self.twin.simulate(link.grid())
        self.forecast = self.plain.forecast(self.whole)
        self.assumed = self.simulate(config.twin_channel)
        self.draws = list(self.forecast.simulate(self.twin, prior(config.twin_channel).draws))

    def simulate(self, channel, **changes):
        return replace(self.twin, channel=channel, **changes).simulate(self.forecast.grid)

    def site(self, channel, jitter=0.0):
        return Site(self.simulate(channel, indices=self.unseen, seed=self.config.seed + 1), jitter)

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
    plain, count = study.plain, study.plain.count
    samples = LIKE_SAMPLES * len(study.unseen) // 2_000
    short, fewer = study.plan(samples, LIKE_SHORTLIST), study.plan(samples, count)
    offsets = plain.forecast(study.assumed, Offsets).candidates(study.twin, study.assumed)
    priors = {plan: study.shortlist(plan, study.draws) for plan in (plain, fewer, short)}
    runs = [study.simulate(own, indices=study.twin.indices[:2_000]) for own in channels]
    names = "Perfect twin", "Offsets", "Prior", "Sounded", "Prior", f"Prior, m = {short.count}", "--like"
    print("| Site | " + " | ".join(names) + " |\n" + "|---" * 8 + "|")
    print(
        "| Frames | " + " | ".join(f"{len(own.rows):,}" for own in [plain] * 4 + [fewer, short, short]) + " |"
    )

    def row(name, costs):
        print(f"| {name} | " + " | ".join(f"{cost:.2f}" for cost in costs) + " |", flush=True)
        return costs

    matched = study.site(study.config.twin_channel)
    row("Matched twin", [np.nan, *(matched.cost(plain, own, repeats) for own in (offsets, priors[plain]))])
    rows = []
    for number, channel in enumerate(channels):
        site = study.site(channel)
        cases = [
            (plain, plain.forecast(site.simulation).shortlist([]).candidates),
            (plain, offsets),
            (plain, priors[plain]),
            (plain, study.sounded(channel)),
            (fewer, priors[fewer]),
            (short, priors[short]),
            (short, study.shortlist(short, runs[:number] + runs[number + 1 :])),
        ]
        name = f"{Path(channel.name).stem} at {channel.snr_db:.1f} dB"
        rows.append(row(name, [site.cost(*case, repeats) for case in cases]))
    means = row("Mean", np.mean(rows, axis=0))
    row("Excess over the perfect twin", means - means[0])
    return short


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
@click.option("--sites", default=6, type=click.IntRange(2, 24))
@click.option("--repeats", default=20, help="Calibrations of each site by each method.")
def main(data, model, uwb, sites, repeats):
    study = Study(load_config(None, {"data": data, "model": model, "npu": "native", "twin_samples": 2_000}))
    with tempfile.TemporaryDirectory() as folder:
        short = compare(
            study, list(placements(uwb, sites, study.config.twin_channel.snr_db, folder)), repeats
        )
    sys.exit(not mislead(study, short, 500))


if __name__ == "__main__":
    main()
