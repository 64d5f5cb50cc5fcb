import math

import numpy as np
import pytest

from testbed.tuning.search import Observation, Search, caution

GAINS = np.arange(-50, -29.9, 0.5).tolist()
START = len(GAINS) - 1


def searched(search, strain, cost=lambda value: 0.0):
    history = []
    while (place := search.next_place(history)) is not None:
        history.append(Observation(place, strain(search.values[place]), cost(search.values[place])))
    return history


def reckless(tried, observed, places):
    """Sure that everything is safe."""
    return np.full(len(places), -1e9), np.zeros(len(places))


@pytest.mark.parametrize(("trials", "allowed"), [(2, 1), (10, 0), (10, 3), (40, 4), (33, 11)])
def test_unsafe_trials_stay_within_the_budget_on_every_seed_whatever_the_surrogate(trials, allowed):
    counts = set()
    for seed in range(60):
        rng = np.random.default_rng(seed)
        risk = rng.choice([0.1, 0.5, 1.0])

        def noise(tried, observed, places, rng=rng):
            return rng.normal(0, 3, len(places)), rng.random(len(places))

        def strain(value, rng=rng, risk=risk):
            return 9.0 if value != GAINS[START] and rng.random() < risk else 0.5

        for surrogate in (reckless, noise):
            history = searched(Search(GAINS, START, "lowest", trials, allowed, surrogate), strain)
            assert len(history) == trials
            counts.add(sum(not own.safe for own in history))
    assert max(counts) == allowed


def test_caution_rises_with_each_unsafe_trial_and_falls_with_each_safe_one():
    assert 0 == caution(0, 4, 10, 3) < caution(1, 5, 10, 3) < caution(1, 4, 10, 3) < caution(2, 4, 10, 3)
    assert caution(2, 4, 10, 3) < caution(3, 9, 10, 3) == math.inf


def test_it_ends_just_above_a_noisy_edge():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        edge = rng.uniform(-47, -33)

        def strain(gain, rng=rng, edge=edge):
            return (
                rng.binomial(250, min(0.065 * (0.3 + 0.7 * math.exp(1.5 * (edge - gain))), 1)) / 250 / 0.065
            )

        search = Search(GAINS, START, "lowest", 10, 3)
        assert -0.25 <= GAINS[search.choice(searched(search, strain))] - edge <= 1


@pytest.mark.parametrize(("seek", "start", "sign"), [("lowest", START, 1), ("highest", 0, -1)])
def test_six_trials_come_within_a_decibel_wherever_the_edge_is(seek, start, sign):
    search = Search(GAINS, start, seek, 6, 2)
    for edge in GAINS[2:-2:2]:
        history = searched(search, lambda gain, edge=edge: 0.2 + 0.6 * 6 ** (sign * (edge - gain)))
        assert 0 <= sign * (GAINS[search.choice(history)] - edge) <= 1


def test_it_finds_the_least_objective_and_the_highest_value():
    def strain(value):
        return 0.3 if value < -34 else 9.0

    search = Search(GAINS, 0, "objective", 15, 3)
    assert GAINS[search.choice(searched(search, strain, lambda x: (x + 41) ** 2))] == pytest.approx(
        -41, abs=1
    )
    search = Search(GAINS, 0, "highest", 15, 4)
    assert -36 <= GAINS[search.choice(searched(search, strain))] < -34


def test_an_unsafe_start_ends_the_search_with_no_choice():
    search = Search(GAINS, START, "lowest", 10, 3)
    history = searched(search, lambda gain: math.inf)
    assert len(history) == 1 and search.choice(history) is None


def test_a_wrong_surrogate_cannot_choose_beyond_the_safe_trials():
    search = Search(GAINS, START, "lowest", 10, 3, reckless)
    assert GAINS[search.choice(searched(search, lambda gain: 0.5 if gain > -40 else 9.0))] > -40
