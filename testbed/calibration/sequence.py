"""Fixed-sequence testing: the paper's Algorithm 1, corrected."""

from collections.abc import Iterable
from typing import NamedTuple


class Tested(NamedTuple):
    """One candidate's errors on air, where a block of samples counts as one, and its measured cost."""

    errors: float
    cost: float


def choose_in_sequence(results: Iterable[Tested], allowed_errors: int) -> int | None:
    """The position of the cheapest candidate before the first failure, or None if the first one fails.

    `results` is read no further than that failure, so it may send each candidate as it is asked for.
    Equation (37) would also admit the candidate that failed, which breaks the guarantee.
    """
    costs = []
    for errors, cost in results:
        if errors > allowed_errors:
            break
        costs.append(cost)
    return costs.index(min(costs)) if costs else None
