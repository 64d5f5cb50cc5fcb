"""The twin's choice of what is worth airtime. Nothing here bears on the guarantee."""

from collections.abc import Iterable

import numpy as np

# The losses at which settings are compared, as multiples of what the test on air will allow.
NEAR_ALPHA = (1.0, 0.75, 1.3, 0.5)


def pareto_front(loss: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Indices of the front (30) in order of loss (31), from [candidate] arrays.

    Unlike (30), it drops a candidate that another beats in one respect and equals in the other.
    Of equal candidates, the first stays.
    """
    order = np.lexsort((cost, loss))
    cheapest_so_far = np.minimum.accumulate(np.concatenate([[np.inf], cost[order]]))[:-1]
    return order[cost[order] < cheapest_so_far]


def shortlist(rankings: Iterable[np.ndarray]) -> list[int]:
    """From each array of costs [setting] in turn, the cheapest setting that is not yet taken."""
    taken: list[int] = []
    for ranking in rankings:
        costs = np.minimum(ranking, np.finfo(float).max)
        costs[taken] = np.inf
        taken += [int(costs.argmin())] * (len(taken) < len(costs))
    return taken
