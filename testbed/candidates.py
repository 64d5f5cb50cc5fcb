"""What the twin proposes for testing on air. Nothing here bears on the guarantee."""

import functools
import itertools
import math
from dataclasses import replace
from statistics import median_low

import numpy as np
from scipy.special import bdtrik

from testbed.batches import Track, untracked
from testbed.calibration.bounds import allowed_errors, binomial
from testbed.calibration.pareto import NEAR_ALPHA, pareto_front, shortlist
from testbed.calibration.procedures import Replay, is_informative
from testbed.calibration.promises import Promise
from testbed.table import Table
from testbed.thresholds import PACKET, Thresholds
from testbed.twin import Estimates, Simulation, Twin

# The twin may be wrong, so half of the settings are those it would choose at these other SNRs, in dB.
SNR_OFFSETS = (0, -6, 0, 6, 0, -3, 0, -6)
LEAST_HALVED = -3
OFFSET_SAMPLES, OFFSET_SILENT = 1_000, 250
PENALTY = 1e12  # For each promise that a setting seems to break. It outweighs any cost.
SPREADS = 3.5  # Standard errors by which the twin must clear a limit that λd cannot mend.
CHANCE = 0.9  # A promise that is not tested counts as broken beyond this quantile of its limit.
DECIDE_STRIDE = 12


def paper_candidates(estimates: Estimates, gamma: float) -> list[Thresholds]:
    """The Pareto front, in order of loss."""
    front = pareto_front(estimates.loss.ravel(), estimates.objective(gamma).ravel())
    return list(map(estimates.thresholds, front))


def replay_candidates(
    twin: Twin, simulation: Simulation, procedure: Replay, on_air: Table, count: int, track: Track = untracked
) -> list[Thresholds]:
    """Up to `count` settings that should pass on the schedule `on_air` at the least cost, with λd left open.

    They share the sensor's best setting. Sensing does not depend on the channel, so the twin is right about it,
    and one setting means one frame on air for each row.
    """
    forecast = _Forecast(simulation, procedure, on_air, count)
    place = np.unravel_index(forecast.best(forecast.costs(simulation, 1.0)), simulation.grid.shape)
    sensor, narrow = slice(place[0], place[0] + 1), simulation.grid
    narrow = replace(narrow, sensor=narrow.sensor[sensor])
    first = int(place[0]) * math.prod(narrow.shape)

    @functools.cache
    def at(offset: float) -> Simulation:
        channel = twin.channel.model_copy(update={"snr_db": twin.channel.snr_db + offset})
        few, silent = twin.indices[:OFFSET_SAMPLES], min(twin.silent, OFFSET_SILENT)
        return replace(twin, channel=channel, indices=few, silent=silent).simulate(narrow, track)

    def hedged(offset: float, near: float) -> np.ndarray:
        """Where nothing would pass, the ranking is of no use, so it hedges half as far."""
        costs = forecast.costs(at(offset), near)
        return hedged(offset / 2, near) if offset <= LEAST_HALVED and costs.min() >= PENALTY else costs

    nearness, rankings = {offset: itertools.cycle(NEAR_ALPHA) for offset in SNR_OFFSETS}, []
    for offset in itertools.islice(itertools.cycle(SNR_OFFSETS), count):
        near = next(nearness[offset])
        rankings.append(hedged(offset, near) if offset else forecast.costs(simulation, near, sensor))
    # The longest packet among them is what goes on air, so none is much longer than it need be.
    lengths = np.array([own.get(PACKET, 0) for own in narrow.decision])
    too_long = np.tile(lengths > max(lengths[place[2]], median_low(lengths)), len(narrow.receiver))
    rankings = [np.where(too_long, np.inf, costs) for costs in rankings]
    chosen = shortlist(rankings, lambda costs: forecast.best(costs, first))
    return [narrow.setting(np.unravel_index(index, narrow.shape)) for index in chosen]


class _Forecast:
    """What the test on air would make of each setting, if the air were like a simulation."""

    def __init__(self, simulation: Simulation, procedure: Replay, on_air: Table, count: int) -> None:
        self._simulation, self._goal, self._on_air = simulation, procedure.goal, on_air
        self._level = functools.partial(procedure.level, candidates=count)
        self._lowered = [own for own in self._goal.promises if own.decide == "lowers"]
        self._marks = {own: self._mark(own) for own in self._lowered if own.samples_needed is None}
        self._others = [own for own in self._goal.promises if own.decide != "lowers"]
        self._decides = self._lowest(simulation, 1.0, slice(None))[0]
        self._broken = functools.cache(self._count_broken)

    def costs(self, simulation: Simulation, near: float, sensor: slice = slice(None)) -> np.ndarray:
        """[setting]: the objective at the λd that brings each loss to `near` times what will pass."""
        estimates, goal = simulation.estimates, self._goal
        decides, broken = self._lowest(simulation, near, sensor)
        tables = estimates.objective(goal.gamma, goal.idle_frames), estimates.loss, estimates.set_size
        cost, loss, size = (np.take_along_axis(own[sensor], decides[..., None], 3)[..., 0] for own in tables)
        if goal.classes:
            broken += ~is_informative(loss, size, goal.classes)
        # Among settings that all fail, the one with the least loss says most about why.
        return (cost + PENALTY * (broken + (broken > 0) * loss / 2)).ravel()

    def best(self, costs: np.ndarray, first: int = 0) -> int:
        """The cheapest, once promises that λd does not mend are counted. `costs` begin at setting number `first`."""
        best, least = 0, math.inf
        for index in np.argsort(costs, kind="stable").tolist():
            if costs[index] >= least:
                break
            if (cost := costs[index] + PENALTY * self._broken(first + index)) < least:
                best, least = index, cost
        return best

    def _mark(self, promise: Promise) -> float:
        """The loss that should pass. Blocks are taken to lie midway between all alike and independent."""
        rows, level = np.count_nonzero(promise.rows(self._on_air)), self._level(promise)
        alone = allowed_errors(binomial, rows, promise.alpha, level) / rows
        return max((promise.pass_mark(self._on_air, level) + alone) / 2, 0)

    def _lowest(self, simulation: Simulation, near: float, sensor: slice) -> tuple[np.ndarray, np.ndarray]:
        """Each setting's λd, as a place on the grid, and how many miscoverage promises it breaks there."""
        needed, last = simulation.needed[sensor], len(simulation.grid.decide) - 1
        tested, untested = list[np.ndarray](), list[np.ndarray]()
        for promise in self._lowered:
            if not (count := len(rows := np.flatnonzero(promise.rows(simulation.rows)))):
                continue
            if promise in self._marks:
                errors, found = self._marks[promise] * near * count, tested
            else:
                errors, found = math.ceil(bdtrik(CHANCE, count, promise.alpha)), untested
            rank = max(count - 1 - int(errors), 0)
            found.append(np.sort(needed.take(rows, axis=3), axis=3, kind="stable")[..., rank])
        decides = np.minimum(np.max(tested, axis=0), last).astype(np.int64)
        return decides, np.sum([own > decides for own in tested + untested], axis=0)

    def _count_broken(self, index: int) -> int:
        place = np.unravel_index(index, self._simulation.grid.shape)
        return sum(not self._looks_kept(promise, place) for promise in self._others)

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
