import math

import numpy as np
import pytest

from testbed.batches import generator, untracked
from testbed.calibration.procedures import Goal, InSequence, Replay
from testbed.calibration.promises import Promise
from testbed.data.digits import Digits
from testbed.experiments.population import Population, Repeat
from testbed.experiments.schemes import LTT_SEQUENCE, SplitConformal, top_two
from testbed.networks.model import load_model
from testbed.schedule import schedule
from testbed.settings import LinkSettings
from testbed.table import Means
from tests.links import path_of, pipeline_of, setting

GOOD, DEAF, ALWAYS_ON, SECURE = (
    setting(4, 0.2),
    setting(4, 5),
    setting(-np.inf, -np.inf),
    setting(np.inf, np.inf),
)
INDICES = np.arange(0, 4000, 20)


def goal(alpha=0.2, **test):
    return Goal((Promise("loss", "", alpha, **test),), 0.05, 10)


def repeat(population, samples, *key):
    return Repeat(population, schedule(np.zeros(samples, np.int64)), key)


@pytest.fixture(scope="module")
def link():
    pipeline, data = pipeline_of(load_model("nmnist"), LinkSettings(name="paper")), Digits("Train")
    return pipeline, path_of(pipeline, snr_db=6), data, INDICES, schedule(data.labels[INDICES])


@pytest.fixture(scope="module")
def population(link):
    return Population(*link, 3, [GOOD, DEAF, ALWAYS_ON, SECURE], (7,), untracked, "")


def test_a_row_is_a_live_frame_of_its_recording(link):
    pipeline, path, *planned = link
    table = Population(*link, 2, [GOOD, DEAF], (7,), untracked, "").table(GOOD)
    for draw, rows in enumerate(np.split(np.arange(400), 2)):
        live = pipeline.live(*planned, GOOD, path, generator(7, 0, draw))
        assert all(np.array_equal(table[name][rows], column, True) for name, column in live.columns.items())


def test_repeats_are_independent_samples_of_the_population(population):
    repeats, own = [repeat(population, 100, 0, number) for number in range(600)], GOOD | {"decide": 1}
    errors = np.array([[one.send(n, [own])[0]["loss"].sum() for n in (0, 1)] for one in repeats])
    risk = population.truth(own).loss
    assert errors.mean() == pytest.approx(100 * risk, rel=0.05)
    assert errors[:, 0].var() == pytest.approx(100 * risk * (1 - risk), rel=0.2)
    assert 0 < np.corrcoef(errors.T)[0, 1] < 0.9  # The same recordings, on other channels.


def test_a_sequence_stops_at_its_first_failure_and_never_returns_it(population):
    drawn, safe, failing = repeat(population, 500, 0), GOOD | {"decide": 30}, DEAF | {"decide": 1}
    procedure = InSequence(goal(by_hoeffding=True))
    assert procedure.run([safe, failing, safe], drawn.send)[1] == 0 and drawn.frames == 1000
    assert procedure.run([failing, safe], drawn.send)[1] is None
    assert population.truth(SECURE) == Means(loss=0, energy=0, set_size=10)


def test_split_conformal_takes_its_order_statistic(population):
    def decide(drawn, alpha):
        return next(SplitConformal(goal(alpha)).test([ALWAYS_ON], drawn.send)).thresholds.decide

    # (149 + 1)(1 - 0.18) is 123 exactly, and a little more in floating point.
    for number in range(20):
        drawn = repeat(population, 149, number)
        assert decide(drawn, 0.18) == np.sort(drawn.send(0, [ALWAYS_ON])[0]["needed"])[122]
    assert decide(repeat(population, 3, 0), 0.2) == math.inf


def test_replay_keeps_the_promise_that_split_conformal_does_not_make(population):
    def violations(procedure):
        verdicts = (next(procedure.test([ALWAYS_ON], repeat(population, 200, 1, n).send)) for n in range(300))
        return np.mean([population.truth(verdict.thresholds).loss > 0.2 for verdict in verdicts])

    assert violations(Replay(goal())) < 0.09 < 0.25 < violations(SplitConformal(goal()))


def test_top_two_answers_two_classes_and_is_always_on(population):
    table = population.table(ALWAYS_ON)
    best = [sorted(range(10), key=row.__getitem__)[:2] for row in table["scores"].tolist()]
    missed = sum(label not in pair for label, pair in zip(table["label"], best, strict=True))
    assert missed and top_two(table) == Means(loss=missed / 600, energy=60, set_size=2)


def test_plain_ltt_follows_the_papers_order():
    expected = [(4, 0.3, 9), (3, 0.3, 9), (4, 0.1, 9), (4, 0.3, 5), (0, 0.1, 1)]
    assert [LTT_SEQUENCE[n] for n in (0, 1, 5, 10, -1)] == [setting(*own) for own in expected]
