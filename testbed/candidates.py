"""What the twin proposes for testing on air. Nothing here bears on the guarantee."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np
from scipy.special import bdtrik

from testbed.batches import Track, untracked
from testbed.belief import Draw, prior
from testbed.calibration.bounds import allowed_errors, binomial
from testbed.calibration.ordering import Imagined, best_order
from testbed.calibration.pareto import pareto_front
from testbed.calibration.procedures import Replay, ReplayInOrder, is_informative
from testbed.calibration.promises import Promise
from testbed.data.dataset import OUTLIER
from testbed.table import Table
from testbed.thresholds import DECIDE, PACKET, Thresholds
from testbed.twin import Estimates, Simulation, Twin

DRAW_SAMPLES, DRAW_SILENT = 750, 180  # Of each draw's simulation, at most.
TRIALS = 64  # Tests on air that are imagined for each simulation.
LIKELIEST = 2  # The likeliest channel counts as this many draws, since it has more samples.
TIE_BREAK = 0.01  # Of a setting's own mean cost. It decides among those that add nothing to a shortlist.
PENALTY = 1e12  # For each promise that a setting seems to break whatever its λd. It outweighs any cost.
SPREADS = 3.5  # Standard errors by which the twin must clear a limit that λd cannot mend.
CHANCE = 0.9  # A promise that is not tested counts as broken beyond this quantile of its limit.
DECIDE_STRIDE = 12
POOL = 2  # A test in order picks its candidates from a shortlist so many times as long.


@dataclass(frozen=True)
class Shortlist:
    """Settings, and what the twin expects of them. λd is left open, or is the floor of a test in order.

    places: of the `candidates`, among the settings that share their sensor's.
    costs: [trial, one of those settings], the objective that each imagined test would certify.
    expected: [simulation, candidate, loss/energy/set size, λd]. samples: [simulation].
    """

    candidates: list[Thresholds]
    places: list[int]
    costs: np.ndarray
    expected: np.ndarray
    samples: np.ndarray

    def cost(self, places: Sequence[int]) -> float:
        """The objective to expect if the settings at `places` are tested, and the best is kept."""
        return float(self.costs[:, places].min(axis=1).mean())


def paper_candidates(estimates: Estimates, gamma: float) -> list[Thresholds]:
    """The Pareto front, in order of loss."""
    front = pareto_front(estimates.loss.ravel(), estimates.objective(gamma).ravel())
    return list(map(estimates.thresholds, front))


def replay_candidates(
    twin: Twin, simulation: Simulation, procedure: Replay, on_air: Table, count: int, track: Track = untracked
) -> list[Thresholds]:
    """The shortlist of a twin that has only its prior."""
    forecast = Forecast(simulation, procedure, on_air, count)
    return forecast.shortlist(forecast.simulate(twin, prior(twin.channel).draws, track)).candidates


class Forecast:
    """What a test of `count` settings on the schedule `on_air` would make of each, if the air were like a simulation.

    grid: the settings that share the sensor's best one in `simulation`, which is of the likeliest channel. Sensing
    does not depend on the channel, so the twin is right about it, and one setting means one frame on air for each row.
    """

    def __init__(self, simulation: Simulation, procedure: Replay, on_air: Table, count: int) -> None:
        self._simulation, self._goal, self._on_air, self._count = simulation, procedure.goal, on_air, count
        self._level = functools.partial(procedure.level, candidates=count)
        self._in_order = isinstance(procedure, ReplayInOrder)
        self._lowered = [own for own in self._goal.promises if own.decide == "lowers"]
        self._marks = {own: self._mark(own) for own in self._lowered if own.samples_needed is None}
        self._others = [own for own in self._goal.promises if own.decide != "lowers"]
        self._broken, self._rng = dict[int, int](), np.random.default_rng(0)

        decides, broken = self._lowest(simulation, LIKELIEST * TRIALS)
        self._decides = np.median(decides, axis=3).astype(np.int64)
        costs, whole = self._costs(simulation, decides, broken), simulation.grid
        self._sensor, _, decision = map(int, np.unravel_index(self.best(costs.mean(axis=0)), whole.shape))
        self.grid = replace(whole, sensor=whole.sensor[self._sensor :][:1])
        self._first = self._sensor * math.prod(self.grid.shape)
        self._likeliest = self._imagine(simulation, decides, broken, self._sensor)
        # The longest packet on a shortlist is what goes on air, so none is much longer than it need be.
        lengths = np.array([own.get(PACKET, 0) for own in whole.decision])
        self._too_long = np.tile(lengths > max(lengths[decision], median_low(lengths)), len(whole.receiver))

    def simulate(self, twin: Twin, draws: Sequence[Draw], track: Track = untracked) -> Iterable[Simulation]:
        """Of `grid`, for each draw. Each takes other samples of the twin's, so that their luck differs too."""
        known = twin.indices[twin.data.labels[twin.indices] != OUTLIER]
        size, silent = min(DRAW_SAMPLES, math.ceil(0.75 * len(known))), min(twin.silent, DRAW_SILENT)
        for number, (channel, links) in enumerate(draws):
            few = np.roll(known, -number * size)[:size]
            drawn = replace(twin, channel=channel, links=links, indices=few, silent=silent)
            yield drawn.simulate(self.grid, track)

    def shortlist(self, simulations: Iterable[Simulation]) -> Shortlist:
        """`simulations` are of `grid`, and are what the air may be if it is not the likeliest channel."""
        each, estimates = [self._likeliest], [(self._simulation.estimates, self._sensor)]
        samples = [np.count_nonzero(self._simulation.rows["nominal"])]
        for simulation in simulations:
            each.append(self._imagine(simulation, *self._lowest(simulation, TRIALS)))
            estimates.append((simulation.estimates, 0))
            samples.append(np.count_nonzero(simulation.rows["nominal"]))
        imagined = Imagined.join(each)
        if self._in_order:
            places, decides = self._ordered(imagined)
        else:
            # By plain costs, a channel that barely works would take most places, and the others lose their best.
            regrets = imagined.costs - imagined.costs.min(axis=1, keepdims=True)
            places = self._covering(np.sqrt(regrets), self._count)
            decides = [math.inf] * len(places)
        at = np.unravel_index(places, self.grid.shape)
        expected = [
            np.stack(
                np.broadcast_arrays(*(x[sensor][at[1:]] for x in (own.loss, own.energy, own.set_size))), 1
            )
            for own, sensor in estimates
        ]
        candidates = [self.grid.setting(place) | {DECIDE: x} for *place, x in zip(*at, decides, strict=True)]
        return Shortlist(candidates, places, imagined.costs, np.array(expected), np.array(samples))

    def best(self, costs: np.ndarray, first: int = 0) -> int:
        """The cheapest, once promises that λd does not mend are counted. `costs` begin at setting number `first`."""
        best, least = 0, math.inf
        for index in np.argsort(costs, kind="stable").tolist():
            if costs[index] >= least:
                break
            if (cost := costs[index] + PENALTY * self._count_broken(first + index)) < least:
                best, least = index, cost
        return best

    def _covering(self, costs: np.ndarray, count: int) -> list[int]:
        """Each setting in turn is the one that most lowers the expected cost of the best on the list.

        So one joins only where those before it would fail or cost more, and no place goes to a hopeless channel.
        """
        places, so_far = list[int](), np.full((len(costs), 1), np.inf)
        for _ in range(min(count, np.count_nonzero(~self._too_long))):
            with_each = (np.minimum(so_far, costs) + TIE_BREAK * costs).mean(axis=0)
            with_each[places] = with_each[self._too_long] = np.inf
            places.append(self.best(with_each, self._first))
            so_far = np.minimum(so_far, costs[:, places[-1:]])
        return places

    def _ordered(self, imagined: Imagined) -> tuple[list[int], list[float]]:
        """Settings and their floors. One that breaks a promise whatever its λd would end the sequence."""
        pool = self._covering(imagined.costs, POOL * self._count)
        sound = [place for place in pool if not self._count_broken(self._first + place)]
        places, floors = best_order(imagined, sound or pool[:1], self._count)
        return places, [*(self.grid.decide[floor] for floor in floors), -math.inf]

    def _imagine(
        self, simulation: Simulation, decides: np.ndarray, broken: np.ndarray, sensor: int = 0
    ) -> Imagined:
        """Of one setting of the `sensor`, from what `_lowest` gave."""
        count, settings = len(simulation.grid.decide), math.prod(self.grid.shape)
        own = slice(sensor * settings, (sensor + 1) * settings)
        lowest = np.where(broken > 0, count, decides).reshape(-1, decides.shape[3]).T
        every = np.broadcast_to(np.arange(count), (*decides.shape[:3], count))
        curves = self._costs(simulation, every, np.zeros_like(every))
        costs = self._costs(simulation, decides, broken)
        return Imagined(lowest[:, own], costs[:, own], np.zeros(len(lowest), np.int64), curves[None, :, own])

    def _mark(self, promise: Promise) -> float:
        """The loss that should pass. Blocks are taken to lie midway between all alike and independent."""
        rows, level = np.count_nonzero(promise.rows(self._on_air)), self._level(promise)
        alone = allowed_errors(binomial, rows, promise.alpha, level) / rows
        return max((promise.pass_mark(self._on_air, level) + alone) / 2, 0)

    def _errors(self, promise: Promise, rows: int, trials: int) -> np.ndarray:
        """int64 [trial]: how many of a simulation's `rows` lie above the λd that a test on air might set.

        That λd is an order statistic, so its true loss is Beta distributed whatever the scores are.
        """
        sent = np.count_nonzero(promise.rows(self._on_air))
        allowed = self._marks[promise] * sent
        return self._rng.binomial(rows, self._rng.beta(allowed + 1, sent - allowed, trials))

    def _lowest(self, simulation: Simulation, trials: int) -> tuple[np.ndarray, np.ndarray]:
        """[sensor, receiver, decision setting, trial]: λd's place on the grid, and the miscoverages broken there."""
        needed, last = simulation.needed, len(simulation.grid.decide) - 1
        tested, untested = list[np.ndarray](), list[np.ndarray]()
        for promise in self._lowered:
            if not (count := len(rows := np.flatnonzero(promise.rows(simulation.rows)))):
                continue
            if promise in self._marks:
                errors, found = self._errors(promise, count, trials), tested
            else:
                errors, found = np.array([math.ceil(bdtrik(CHANCE, count, promise.alpha))]), untested
            ranked = np.sort(needed.take(rows, axis=3), axis=3, kind="stable")
            found.append(ranked[..., np.maximum(count - 1 - errors, 0)])
        decides = np.minimum(np.max(tested, axis=0), last).astype(np.int64)
        return decides, sum((own > decides for own in tested + untested), np.zeros_like(decides))

    def _costs(self, simulation: Simulation, decides: np.ndarray, broken: np.ndarray) -> np.ndarray:
        """[trial, setting]: the objective at the λd that would pass, or more than any that passes."""
        estimates, goal = simulation.estimates, self._goal
        tables = estimates.objective(goal.gamma, goal.idle_frames), estimates.loss, estimates.set_size
        cost, loss, size = (np.take_along_axis(own, decides, 3) for own in tables)
        if goal.classes:
            broken = broken + ~is_informative(loss, size, goal.classes)
        refusal = 1 + cost.max(where=broken == 0, initial=goal.gamma * simulation.link.model.shape.classes)
        # Among settings that all fail, the one with the least loss says most about why.
        cost = np.where(broken > 0, refusal + 1e-6 * (broken + loss / 2), cost)
        return cost.reshape(-1, cost.shape[3]).T

    def _count_broken(self, index: int) -> int:
        if index not in self._broken:  # functools.cache would tie a cycle, and keep the simulation in memory.
            place = np.unravel_index(index, self._simulation.grid.shape)
            self._broken[index] = sum(not self._looks_kept(promise, place) for promise in self._others)
        return self._broken[index]

    def _looks_kept(self, promise: Promise, place: tuple) -> bool:
        simulation, lowest = self._simulation, self._decides[place]
        table = simulation.table((*place, lowest), promise.rows(simulation.rows))
        rows, level = promise.blocks(self._on_air), self._level(promise)
        higher = simulation.grid.decide[lowest::DECIDE_STRIDE]
        for decide in higher if promise.decide == "anything" else higher[:1]:
            losses = promise.losses(table.at(decide))[promise.given(table) if promise.given else slice(None)]
            if len(losses):
                margin = SPREADS * losses.std() / math.sqrt(rows) - math.log(level) / rows
                if losses.mean() + margin <= promise.alpha:
                    return True
        return False
