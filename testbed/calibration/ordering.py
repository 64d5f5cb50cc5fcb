"""The order in which `ReplayInOrder` tests a shortlist, and each floor. Nothing here bears on the guarantee."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WORTHWHILE = 1e-3  # The least that one more candidate must save, in the objective's unit.


@dataclass(frozen=True)
class Imagined:
    """Tests on air that were imagined on several simulations. Each λd is a place on its grid.

    lowest: int [trial, setting], the λd that would pass, or one past the grid. costs: the objective there.
    source: int [trial], its simulation. curves: [simulation, λd, setting], the objective at every λd.
    """

    lowest: np.ndarray
    costs: np.ndarray
    source: np.ndarray
    curves: np.ndarray

    @classmethod
    def join(cls, each: Sequence["Imagined"]) -> "Imagined":
        """From those of one simulation each."""
        fields = ((own.lowest, own.costs, own.source + n, own.curves) for n, own in enumerate(each))
        return cls(*map(np.concatenate, zip(*fields, strict=True)))


def best_order(imagined: Imagined, settings: Sequence[int], most: int) -> tuple[list[int], list[int]]:
    """At `most` so many of `settings` in the order of least expected cost, and the floor of each but the last."""
    orders = (_ending_with(last, imagined, settings, most) for last in settings)
    return min(orders, key=lambda own: own[0])[1:]


def _ending_with(
    last: int, imagined: Imagined, settings: Sequence[int], most: int
) -> tuple[float, list[int], list[int]]:
    """Safer settings go in front one at a time, for as long as that lowers the expected cost."""
    order, floors, costs = [last], list[int](), imagined.costs[:, last]
    while len(order) < min(most, len(settings)):
        others = [own for own in settings if own not in order]
        with_each = np.stack([_in_front(own, imagined, costs) for own in others])
        means = with_each.mean(axis=1)
        place, floor = np.unravel_index(means.argmin(), means.shape)
        if means[place, floor] > costs.mean() - WORTHWHILE:
            break
        order, floors, costs = [others[place], *order], [int(floor), *floors], with_each[place, :, floor]
    return float(costs.mean()), order, floors


def _in_front(setting: int, imagined: Imagined, behind: np.ndarray) -> np.ndarray:
    """[trial, floor]: the cost if `setting` is tested first, ahead of settings that cost `behind` [trial]."""
    at_floor = imagined.curves[imagined.source, :, setting]
    goes_on = imagined.lowest[:, setting, None] <= np.arange(at_floor.shape[1])
    return np.where(goes_on, np.minimum(at_floor, behind[:, None]), imagined.costs[:, setting, None])
