from dataclasses import replace

import numpy as np
import pytest

from benchmarks.sites import Site, Study, mislead
from host.bench_file import load_config
from testbed.belief import DRIFT_DB, believe
from testbed.errors import InputError
from testbed.link.channel import Channel
from testbed.settings import ChannelSettings


def sounding(folder, links, **more):
    """Its median response is 20 dB above the noise."""
    gains = np.geomspace(0.5, 2, links)[:, None] if links > 1 else np.ones((1, 1))
    np.savez(file := folder / f"{links}.npz", a=gains, tau=[0.0], **more)
    return ChannelSettings(name=str(file), snr_db=3)


def levels(belief):
    return np.array([draw.channel.snr_db for draw in belief.draws]) - belief.likeliest.snr_db


def test_a_sounding_sets_the_level_and_more_responses_narrow_it(tmp_path):
    plain = believe(sounding(tmp_path, 5))
    assert plain.likeliest.snr_db == 3 and levels(plain).min() < -5 and levels(plain).max() > 5
    few, many = (believe(sounding(tmp_path, n, sounded_noise=np.full(n, 0.01))) for n in (3, 101))
    assert few.likeliest.snr_db == many.likeliest.snr_db == 20
    assert np.ptp(levels(plain)) > np.ptp(levels(few)) > np.ptp(levels(many)) > 2 * DRIFT_DB
    assert believe(many.likeliest, added_snr_db=20).likeliest.snr_db == 17
    with pytest.raises(InputError, match="positive variance for each link"):
        believe(sounding(tmp_path, 4, sounded_noise=np.zeros(4)))


def test_draws_of_few_responses_disagree_more_than_those_of_many(tmp_path):
    def disagreement(links):
        belief = believe(sounding(tmp_path, links, sounded_noise=np.ones(links)))
        channel, rng = Channel(belief.likeliest, 1, 1), np.random.default_rng(0)
        return np.std([np.abs(channel.only(draw.links).draw(20_000, rng)).mean() for draw in belief.draws])

    assert disagreement(5) > 3 * disagreement(1_001)


@pytest.fixture(scope="module")
def study():
    promise = {"each_class": False, "margin_db": 0, "phantoms": False}
    small = {"samples": 700, "twin_samples": 300, "shortlist": 2, "promise": promise}
    return Study(load_config(None, small | {"npu": "native", "twin_channel": {"snr_db": 16}}))


def test_a_place_goes_to_a_channel_that_may_be_met_and_none_to_a_hopeless_one(study):
    def at(snr_db):
        return study.simulate(ChannelSettings(name="tdl-c", snr_db=snr_db))

    plan, weak = study.plain, at(6)
    sure = study.shortlist(plan, [])
    assert study.shortlist(plan, [at(-30)]) == sure
    hedged = plan.forecast(study.assumed).shortlist([weak])
    assert hedged.expected.shape[:3] == (2, 2, 3) and len(set(hedged.candidates)) == 2
    assert Site(weak).cost(plan, hedged.candidates, 20) < Site(weak).cost(plan, sure, 20)


def test_a_channel_that_barely_works_leaves_a_place_for_the_others_best(study):
    """Its imagined tests each want another setting, and gain more by it than the likeliest channel's do."""
    forecast = study.plain.forecast(study.assumed)
    own = forecast._likeliest
    costs = np.full((20, own.costs.shape[1]), 100.0)
    costs[:16, :2], costs[16:, 1] = (16, 16.5), 60
    costs[16:18, 2] = costs[18:, 6] = 50
    forecast._likeliest = replace(own, costs=costs)
    assert forecast.shortlist([]).places == [1, 0]


def test_misleading_runs_cost_no_validity(study, capsys):
    plan = study.plan(300, 2, True)
    assert mislead(study, plan, 500)
    assert "500 of 500 calibrations certified" in capsys.readouterr().out
    lax = study.plan(301, 2, True)
    lax.procedure = replace(lax.procedure, goal=replace(lax.procedure.goal, delta=0.5))
    assert not mislead(study, lax, 200)
