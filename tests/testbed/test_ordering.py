"""The test in order: its guarantee, and the order that it is given."""

import math

import numpy as np
import pytest

from testbed.calibration.ordering import Imagined, best_order
from testbed.calibration.procedures import Goal, ReplayInOrder
from testbed.calibration.promises import Promise
from testbed.schedule import schedule
from testbed.table import Table
from testbed.thresholds import Thresholds

ROWS = schedule(np.zeros(300, int))
LOSS = Promise("loss", "", 0.1)
IN_ORDER = ReplayInOrder(Goal((LOSS,), delta=0.05, gamma=1))


def run(floors, rng, procedure=IN_ORDER, energies=(1,) * 8):
    """Candidates with independent scores, whose true loss at λd is 1 - λd."""
    tables = [
        Table(ROWS.columns | {"scores": rng.random((300, 1)), "energy": np.full(300, energy)})
        for energy, _ in zip(energies, floors, strict=False)
    ]
    return procedure.run([Thresholds(decide=floor) for floor in floors], lambda *_: tables)[0]


@pytest.mark.parametrize("floor", [-math.inf, 0.8999, 0.9, 0.95])
def test_eight_candidates_at_the_whole_of_delta_are_wrong_no_more_often_than_one(floor):
    """Tested side by side at that level, they would be wrong in a quarter of the calibrations."""
    rng = np.random.default_rng(0)
    each = [run([floor] * 7 + [-math.inf], rng) for _ in range(500)]
    wrong = sum(any(own.passed and own.thresholds.decide < 0.9 for own in verdicts) for verdicts in each)
    assert wrong <= 35 and (wrong > 5 or floor >= 0.9)
    assert all(own.thresholds.decide >= floor for verdicts in each for own in verdicts[:7])


def test_it_stops_at_a_floor_that_fails_and_at_a_promise_that_no_decide_mends():
    rng = np.random.default_rng(0)
    first, second = run([0.99, 0.5, -math.inf], rng)
    assert first.passed and second.passed and 0.9 < second.thresholds.decide < 0.98
    energy = Promise("energy", "", 5, values=lambda t: t["energy"], most=10, binary=False, decide="unread")
    procedure = ReplayInOrder(Goal((LOSS, energy), delta=0.05, gamma=1))
    assert [own.passed for own in run([0.99] * 3, rng, procedure, (1, 9, 1))] == [True, False]


def test_a_promise_that_a_higher_decide_can_break_still_splits_delta():
    outliers = Promise("outliers", "", 0.1, decide="raises")
    procedure = ReplayInOrder(Goal((LOSS, outliers), delta=0.08, gamma=1))
    assert (procedure.level(LOSS, 4), procedure.level(outliers, 4)) == (0.04, 0.01)


def test_a_safe_setting_goes_ahead_of_a_cheap_one_that_may_fail():
    """Setting 0 is cheap but fails the last trial, 1 always passes at λd number 1, and 2 adds nothing."""
    lowest = np.array([[0, 1, 2]] * 9 + [[3, 1, 2]])
    curves = np.array([[[10, 12, 30], [11, 13, 31], [12, 14, 32]]], float)
    costs = np.where(lowest < 3, curves[0, lowest.clip(max=2), np.arange(3)], 100)
    imagined = Imagined(lowest, costs, np.zeros(10, int), curves)
    assert best_order(imagined, [0, 1, 2], 3) == ([1, 0], [1])
    assert best_order(imagined, [0, 1, 2], 1) == ([1], [])
