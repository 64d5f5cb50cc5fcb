import math

import numpy as np
import pytest

from testbed.batches import generator, untracked
from testbed.data.digits import Digits
from testbed.experiments.population import Population, Repeat
from testbed.experiments.schemes import LTT_SEQUENCE, Goal, by_replay, in_sequence, split_conformal, top_two
from testbed.link.channel import link_channel
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.outcomes import ALWAYS_ON, SECURE, Thresholds
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings
from testbed.sim import SimRadio

GOAL = Goal(alpha=0.2, delta=0.05, gamma=10)
GOOD, DEAF = Thresholds(4, 0.2), Thresholds(4, 5)
INDICES = np.arange(0, 4000, 20)


@pytest.fixture(scope="module")
def link():
    model = load_model("nmnist")
    radio = SimRadio(link_channel(ChannelSettings(snr_db=6), model.shape))
    return Pipeline(model, LinkSettings(), Engine(model)), radio, Digits("Train")


@pytest.fixture(scope="module")
def population(link):
    return Population(*link, INDICES, 3, [GOOD, DEAF, ALWAYS_ON, SECURE], (7,), untracked, "")


def test_a_row_is_a_live_frame_of_its_recording(link):
    pipeline, radio, data = link
    table = Population(*link, INDICES, 2, [GOOD, DEAF], (7,), untracked, "")
    for draw, rows in enumerate(np.split(np.arange(400), 2)):
        live = pipeline.live(data.read(INDICES), GOOD, radio, generator(7, 0, draw))
        assert all(map(np.array_equal, table.outcomes(GOOD, rows), live))
        assert np.array_equal(table.labels[rows], data.labels[INDICES])


def test_repeats_are_independent_samples_of_the_population(population):
    setting = GOOD._replace(decide=1)
    repeats = [Repeat(population, 100, (0, number)) for number in range(600)]
    errors = np.array(
        [[own.send(setting, n).measure(own.labels, 1).errors for n in (0, 1)] for own in repeats]
    )
    risk = population.truth(setting).loss
    assert errors.mean() == pytest.approx(100 * risk, rel=0.05)
    assert errors[:, 0].var() == pytest.approx(100 * risk * (1 - risk), rel=0.2)
    assert 0 < np.corrcoef(errors.T)[0, 1] < 0.9  # The same recordings, on other channels.


def test_a_sequence_stops_at_its_first_failure_and_never_returns_it(population):
    repeat, safe, failing = Repeat(population, 500, (0,)), GOOD._replace(decide=30), DEAF._replace(decide=1)
    choice = in_sequence(repeat, [safe, failing, safe], GOAL)
    assert (choice.thresholds, choice.frames) == (safe, 1000)
    assert in_sequence(repeat, [failing, safe], GOAL).thresholds == SECURE
    assert population.truth(SECURE) == (0, 0, 10)


def test_split_conformal_takes_its_order_statistic(population):
    # (149 + 1)(1 - 0.18) is 123 exactly, and a little more in floating point.
    for number in range(20):
        repeat = Repeat(population, 149, (number,))
        scores = np.sort(repeat.send(ALWAYS_ON, 0).scores[np.arange(149), repeat.labels])
        chosen = split_conformal(repeat, [ALWAYS_ON], GOAL._replace(alpha=0.18)).thresholds
        assert chosen.decide == scores[122]
    assert split_conformal(Repeat(population, 3, (0,)), [ALWAYS_ON], GOAL).thresholds.decide == math.inf


def test_replay_keeps_the_promise_that_split_conformal_does_not_make(population):
    def violations(scheme):
        choices = (scheme(Repeat(population, 200, (1, number)), [ALWAYS_ON], GOAL) for number in range(300))
        return np.mean([population.truth(choice.thresholds).loss > GOAL.alpha for choice in choices])

    assert violations(by_replay) < 0.09 < 0.25 < violations(split_conformal)


def test_top_two_answers_two_classes_and_is_always_on(population):
    scores = population.outcomes(ALWAYS_ON).scores.tolist()
    best = [sorted(range(10), key=row.__getitem__)[:2] for row in scores]
    missed = sum(label not in pair for label, pair in zip(population.labels, best, strict=True))
    assert missed and top_two(population) == (missed / 600, 60, 2)


def test_plain_ltt_follows_the_papers_order():
    assert [tuple(LTT_SEQUENCE[n])[:3] for n in (0, 1, 5, 10, -1)] == [
        (4, 0.3, 9),
        (3, 0.3, 9),
        (4, 0.1, 9),
        (4, 0.3, 5),
        (0, 0.1, 1),
    ]
