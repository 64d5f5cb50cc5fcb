import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from testbed.calibration import Trial, calibrate_by_replay, calibrate_in_sequence
from testbed.calibration.blocks import betting
from testbed.calibration.bounds import allowed_errors, binomial, hoeffding, is_surely_above, samples_needed
from testbed.calibration.pareto import pareto_front
from testbed.calibration.procedures import Goal, InSequence, Replay
from testbed.calibration.promises import Promise
from testbed.errors import InputError
from testbed.schedule import schedule
from testbed.table import Table
from testbed.thresholds import Thresholds

REFERENCE = json.loads((Path(__file__).parent / "reference/ltt.json").read_text())
REPEATS = 500


def consistent_with_delta(violations):
    return binomtest(int(violations), REPEATS, 0.05, alternative="greater").pvalue > 0.001


def table_of(needed, recordings=None, cost=0.0):
    rows = schedule(np.zeros(len(needed), np.int64), recordings)
    measured = {
        "needed": needed[rows["sample"]],
        "energy": np.full(len(needed), cost),
        "set_size": np.zeros(len(needed)),
    }
    return Table(rows.columns | measured)


def certify(trials, alpha, delta):
    """Each trial's threshold, by the product's own procedure."""
    procedure = Replay(Goal((Promise("loss", "", alpha),), delta, 0), margin=0)
    tables = [table_of(trial.needed, trial.blocks) for trial in trials]
    return [
        own.thresholds["decide"] for own in procedure.test([Thresholds()] * len(tables), lambda *_: tables)
    ]


def choose_in_sequence(errors, costs, samples, delta=0.05):
    """The paper's choice at α = 0.1, and how many candidates it sent."""
    procedure = InSequence(Goal((Promise("loss", "", 0.1, by_hoeffding=True),), delta, 0))
    verdicts, best = procedure.run(
        [Thresholds(decide=0)] * len(errors),
        lambda n, _: [table_of(1.0 * (np.arange(samples) < errors[n]), None, costs[n])],
    )
    return best, len(verdicts)


def test_p_values_match_the_reference():
    for row in REFERENCE["p_values"]:
        arguments = row["errors"], row["n"], float(row["alpha"])
        assert hoeffding(*arguments) == pytest.approx(row["hoeffding"], rel=1e-8, abs=1e-300)
        assert binomial(*arguments) == pytest.approx(row["binomial"], rel=1e-8, abs=1e-300)


def test_allowed_errors_match_the_reference():
    for row in REFERENCE["thresholds"]:
        arguments = row["n"], float(row["alpha"]), float(row["delta"])
        assert (
            allowed_errors(hoeffding, *arguments)
            == row["k_hoeffding"]
            == max(math.floor(row["psi"] * row["n"]), -1)
        )
        assert allowed_errors(binomial, *arguments) == row["k_binomial"]


def test_the_certified_threshold_has_the_reference_rank():
    for row in REFERENCE["pac_rank"]:
        ranks = Trial(np.random.default_rng(0).permutation(row["n"]) + 1.0, float)
        assert certify([ranks], float(row["alpha"]), float(row["delta"])) == [row["rank"] or math.inf]


def test_a_sequence_stops_where_the_reference_does():
    for row in REFERENCE["fwer"]:
        errors = [500 * (p > row["delta"]) for p in row["p"]]
        best, sent = choose_in_sequence(errors, -np.arange(len(errors)), 1000, row["delta"])
        assert best == (row["fixed_sequence"] or [None])[-1]
        assert sent == min(len(row["fixed_sequence"]) + 1, len(errors))


@pytest.mark.parametrize(("alpha", "needed"), [(0.05, 600), (0.1, 150), (0.2, 38)])
def test_hoeffding_needs_enough_samples_for_a_positive_psi(alpha, needed):
    assert samples_needed(hoeffding, alpha, 0.05) == needed


def test_the_front_drops_ties_and_dominated_points():
    loss, cost = np.array([(0.3, 1), (0.1, 5), (0.1, 4), (0.2, 4), (0.3, 1), (0.0, 9), (0.4, 2)]).T
    assert pareto_front(loss, cost).tolist() == [5, 2, 0]


def test_the_papers_method_keeps_its_promise_where_equation_37_does_not():
    rng, samples = np.random.default_rng(1), 1500
    risks, costs = np.append(np.linspace(0.01, 0.05, 5), np.linspace(0.105, 0.2, 5)), -np.arange(10.0)
    allowed = allowed_errors(hoeffding, samples, 0.1, 0.05)
    ours = literal = 0
    for errors in rng.binomial(samples, risks, (REPEATS, 10)):
        ours += risks[choose_in_sequence(errors, costs, samples)[0]] > 0.1
        literal += risks[costs[: np.argmax(errors > allowed) + 1].argmin()] > 0.1
    assert consistent_with_delta(ours) and not consistent_with_delta(literal)


def test_replay_keeps_its_promise_only_because_delta_is_split():
    rng = np.random.default_rng(2)
    split = whole = 0
    for needed in rng.random((REPEATS, 8, 500)):  # A threshold t then has the risk 1 - t.
        trials = [Trial(own, float) for own in needed]
        split += min(certify(trials, 0.1, 0.05)) < 0.9
        whole += min(certify([trial], 0.1, 0.05)[0] for trial in trials) < 0.9
    assert consistent_with_delta(split) and not consistent_with_delta(whole)


def test_blocks_keep_the_promise_that_their_clips_would_break():
    rng, blocks = np.random.default_rng(5), np.repeat(np.arange(150), 10)
    by_block = by_clip = certified = 0
    for _ in range(REPEATS):
        own, shared = rng.random(1500), rng.random(150)[blocks]
        needed = np.where(
            rng.random(1500) < 0.2, own, shared
        )  # Uniform, so a threshold t has the risk 1 - t.
        (threshold,) = certify([Trial(needed, float, blocks)], 0.1, 0.05)
        by_block, certified = by_block + (threshold < 0.9), certified + (threshold < 0.99)
        by_clip += certify([Trial(needed, float)], 0.1, 0.05)[0] < 0.9
    assert consistent_with_delta(by_block) and not consistent_with_delta(by_clip) and certified > 450
    assert samples_needed(betting, 0.1, 0.05 / 8) == 71


def test_bursts_as_blocks_keep_the_promise_that_an_interferer_would_break():
    """One burst in 20 loses 45% of its frames. The others' thresholds are uniform."""
    rng, labels, promise = np.random.default_rng(6), np.zeros(2000, np.int64), Promise("loss", "", 0.1)
    procedure, spoiled = Replay(Goal((promise,), 0.05, 0), margin=0), 0.05 * 0.45

    def wrong(rows, bursts):
        needed = rng.random(len(rows))
        needed[(rng.random(bursts.max() + 1) < 0.05)[bursts] & (rng.random(len(rows)) < 0.45)] = np.nan
        table = Table(table_of(needed).columns | {"block": rows["block"]})
        (verdict,) = procedure.test([Thresholds()], lambda *_: [table])
        return verdict.passed and 1 - (1 - spoiled) * verdict.thresholds["decide"] > 0.1

    in_bursts, alone = schedule(labels, fewest_bursts=1), schedule(labels)
    assert np.bincount(in_bursts["block"]).tolist() == [10] * 200
    assert consistent_with_delta(sum(wrong(in_bursts, in_bursts["block"]) for _ in range(REPEATS)))
    assert not consistent_with_delta(sum(wrong(alone, np.arange(2000) // 66) for _ in range(REPEATS)))


def test_lost_samples_count_against_a_threshold():
    needed = np.arange(1000.0)
    allowed = allowed_errors(binomial, 1000, 0.1, 0.05)
    needed[:allowed] = np.nan
    assert certify([Trial(needed, float)], 0.1, 0.05) == [999]
    needed[allowed] = np.nan
    assert certify([Trial(needed, float)], 0.1, 0.05) == [math.inf]


def test_any_link_can_be_calibrated_by_replay_despite_a_wrong_twin():
    rng, calls = np.random.default_rng(3), []

    def on_air(scales, samples):
        calls.append(scales)
        shared = rng.exponential(size=samples)
        return [Trial(shared * scale, float) for scale in scales]

    def twin(scale):
        return Trial(rng.exponential(size=200) * scale / 10, float)

    result = calibrate_by_replay([9, 1, 30, 2, 50], twin, on_air, samples=2000, alpha=0.1, delta=0.05, keep=2)
    assert calls == [[1, 2]] and result.setting == 1
    assert 0.06 < math.exp(-result.threshold) <= 0.1 and result.loss < 0.1


def test_any_link_can_be_calibrated_in_sequence():
    rng, sent = np.random.default_rng(4), []

    def on_air(risk, samples):
        sent.append(risk)
        return rng.random(samples) < risk, 1 / risk

    settings, limits = [0.3, 0.01, 0.2, 0.05], {"samples": 1000, "alpha": 0.1, "delta": 0.05}
    assert (
        calibrate_in_sequence(settings, lambda risk: (risk / 5, 1 / risk), on_air, **limits).setting == 0.05
    )
    assert sent == [0.01, 0.05, 0.2]
    assert calibrate_in_sequence([0.5], lambda risk: (0, 0), on_air, **limits) is None


def test_an_on_air_function_cannot_drop_samples():
    limits = {"samples": 100, "alpha": 0.1, "delta": 0.05}
    short = Trial(np.zeros(99), float)
    with pytest.raises(InputError, match="100 samples"):
        calibrate_by_replay([1], lambda _: short, lambda *_: [short], **limits)
    with pytest.raises(InputError, match="100 booleans"):
        calibrate_in_sequence([1], lambda _: (0, 0), lambda *_: (np.zeros(99), 0), **limits)


@pytest.mark.parametrize(("samples", "alpha"), [(20, 0.1), (450, 0.1), (5_000, 0.2), (100, 0.9)])
def test_a_kept_promise_is_seldom_called_broken_and_a_far_higher_loss_is(samples, alpha):
    first = next(errors for errors in range(samples + 1) if is_surely_above(errors, samples, alpha))
    assert 1e-5 < binom.sf(first - 1, samples, alpha) < 1e-3
