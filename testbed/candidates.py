"""What the twin proposes for testing on air, under each method."""

import itertools
import math
from dataclasses import replace

import numpy as np

from testbed.batches import Track, untracked
from testbed.calibration.bounds import PValue, allowed_errors, binomial
from testbed.calibration.pareto import NEAR_ALPHA, pareto_front, shortlist
from testbed.outcomes import TIE_MARGIN, Thresholds
from testbed.twin import Estimates, Grid, Twin

PAPER_GRID = Grid(np.arange(5.0), np.arange(1, 7) / 10, np.array([np.inf]), np.arange(1.0, 10, 2))

# The twin may be wrong, so half of the settings are those it would choose at these other SNRs, in dB.
SNR_OFFSETS = (0, -6, 0, 6, 0, -3, 0, -6)
OFFSET_SAMPLES = 1_000


def fine_grid(classes: int) -> Grid:
    """The grid of `replay`. Its λd only rank the settings: the certified one is set on air."""
    return Grid(
        sense=np.array([0.0, 4, 16, 32, 64]),
        wake=np.concatenate([np.arange(2, 21) / 20, [1.1, 1.2, 1.4]]),
        stop=np.array([1, 2, 3, 4, 5, 6, 8, 11, 15, np.inf]),
        decide=np.sort(np.append(np.geomspace(0.01, 60, 120), math.log(classes) + TIE_MARGIN)),
    )


def paper_candidates(estimates: Estimates, gamma: float) -> list[Thresholds]:
    """The Pareto front, in order of loss."""
    front = pareto_front(estimates.loss.ravel(), estimates.objective(gamma).ravel())
    return list(map(estimates.thresholds, front))


def replay_level(samples: int, alpha: float, delta: float, count: int, p_value: PValue = binomial) -> float:
    """The highest loss that passes on air when δ is split over `count` settings."""
    return allowed_errors(p_value, samples, alpha, delta / count) / samples


def replay_settings(
    twin: Twin, estimates: Estimates, gamma: float, level: float, count: int, track: Track = untracked
) -> list[Thresholds]:
    """Up to `count` settings from the Pareto front where the loss is near `level`, with λd left open.

    They share the best λs. Sensing does not depend on the channel, so the twin is right about it,
    and one λs means one frame on air per sample.
    """
    if not twin.link.stop_early:
        estimates = estimates.narrowed("stop", -1)
    best = np.unravel_index(_costs(estimates, gamma, level).argmin(), estimates.loss.shape[:3])[0]
    by_offset = {0: estimates.narrowed("sense", int(best))}
    narrow = by_offset[0].grid
    levels = {offset: itertools.cycle(NEAR_ALPHA) for offset in SNR_OFFSETS}
    rankings = []
    for offset in itertools.islice(itertools.cycle(SNR_OFFSETS), count):
        if offset not in by_offset:
            channel = twin.channel.model_copy(update={"snr_db": twin.channel.snr_db + offset})
            other = replace(twin, channel=channel, indices=twin.indices[:OFFSET_SAMPLES])
            by_offset[offset] = other.estimate(narrow, track)
        rankings.append(_costs(by_offset[offset], gamma, level * next(levels[offset])).ravel())
    chosen = (by_offset[0].thresholds(index * len(narrow.decide)) for index in shortlist(rankings))
    return [setting._replace(decide=math.inf) for setting in chosen]


def _costs(estimates: Estimates, gamma: float, level: float) -> np.ndarray:
    """[λs, λw, λe]: each setting's objective at its best λd with a loss of at most `level`."""
    return np.where(estimates.loss <= level, estimates.objective(gamma), np.inf).min(axis=-1)
