"""Whom a certificate speaks of, and that it is right to."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

import host
from host.calibration.goal import goal_of, plan_frames
from host.calibration.people import split_by_subject
from host.commands.train import _training_pool
from host.config import Config
from host.datasets import open_data
from host.runs.run import Run
from host.terminal.summaries import summarise_certificate, summarise_evaluation
from testbed.batches import untracked
from testbed.data.dataset import BLOCK
from testbed.data.leakage import training_record
from testbed.data.selection import Pool
from testbed.data.settings import Clips, Reading
from testbed.errors import InputError
from testbed.link.decision import LogLoss
from testbed.networks.model import load_model
from testbed.table import Table
from tests.host.conftest import ONE_PROMISE, QUICK
from tests.host.pages import Page
from tests.recordings import write_part

MODEL, CLIPS = load_model("nmnist"), {"subject_pattern": r"p\d+", "recording_pattern": ""}


def trained_on(subjects, **more):
    shape = MODEL.shape.model_copy(update={"clips": Clips(**CLIPS)})
    update = {"architecture": shape, "training": {"subjects": subjects} | more}
    return replace(MODEL, header=MODEL.header.model_copy(update=update))


def crowd(people, each):
    """So many recordings of each of so many people."""
    who = np.repeat(np.arange(people), each)
    hashes = np.random.default_rng(0).integers(2**63, size=len(who)).astype(np.uint64)
    pool = Pool(np.arange(len(who)), np.tile(hashes[:, None], 4), 0, 0)
    return SimpleNamespace(subjects=np.array([f"p{n}" for n in who]), who=who), pool


def folder(root, **people):
    for part, (count, names) in people.items():
        for n, file in enumerate(sorted((write_part(root, part, count) / part).glob("*/*.bin"))):
            file.rename(file.with_stem(f"p{names[n % len(names)]}_{file.stem}"))
    return root


def test_people_as_blocks_keep_delta_where_recordings_as_blocks_do_not():
    config = Config(radio="sim", shortlist=1, promise=ONE_PROMISE)
    (data, pool), rng = crowd(160, 20), np.random.default_rng(0)
    split = split_by_subject(config, MODEL, data, pool)
    who, wrong = data.who[split.on_air], []
    for blocks in (split.blocks, pool.hashes[split.on_air, BLOCK]):
        rows = plan_frames(config, np.zeros(len(who), int), blocks)
        (promise,), risks = goal_of(config, MODEL.shape, rows).promises, []
        for _ in range(200):
            # A score is the person's own level plus the recording's, so a new person's risk is known exactly.
            scores = (rng.normal(size=160)[who] + rng.normal(size=len(who)))[rows["sample"], None]
            decide = promise.lowest_decide(Table(rows.columns | {"scores": scores}), config.delta)
            risks.append(norm.sf(decide / 2**0.5))
        wrong.append(np.mean(np.array(risks) > config.alpha))
        assert np.median(risks) > config.alpha / 3  # It is not right by answering every class.
    assert wrong[0] <= config.delta and wrong[1] > 3 * config.delta


FIRST = [f"p{n}" for n in range(100)]


@pytest.mark.parametrize(
    ("model", "settings", "people", "covers", "count"),
    [
        (trained_on(FIRST), {}, 200, "new", 75),
        (trained_on(FIRST[:50], earlier={"subjects": FIRST[50:]}), {}, 200, "new", 75),
        (trained_on(FIRST), {}, 180, "similar", 135),
        (trained_on(FIRST), {"clips": {"subject_pattern": r"p(\d+)"}}, 200, "similar", 150),
        (trained_on(FIRST, earlier={}), {}, 200, "similar", 150),
        (MODEL, {"samples": 100}, 200, "similar", 100),
        (MODEL, {}, 95, "similar", 72),
        (MODEL, {}, 90, None, 0),
        (trained_on(FIRST), {"promise": {"people": "these"}}, 200, None, 0),
    ],
)
def test_new_people_are_claimed_only_where_nobody_on_air_was_met_before(
    model, settings, people, covers, count
):
    data, pool = crowd(people, 20)
    split = split_by_subject(Config(**settings), model, data, pool)
    if covers is None:
        assert split is None
        return
    sent, each = np.unique(data.subjects[split.on_air], return_counts=True)
    assert (split.people.covers, split.people.count, len(sent)) == (covers, count, count) and np.ptp(
        each
    ) <= 1
    assert not set(sent) & set(data.subjects[split.twin]) and (covers != "new" or not set(sent) & set(FIRST))


def test_a_claim_that_was_asked_for_is_never_dropped():
    (data, pool), config = crowd(150, 4), Config(promise={"people": "new"})
    for model, message in (
        (MODEL, "whom the model was trained on"),
        (trained_on(FIRST), "at least 71 people"),
    ):
        with pytest.raises(InputError, match=message):
            split_by_subject(config, model, data, pool)
    pool.hashes[4] = pool.hashes[0]  # One recording of two people.
    with pytest.raises(InputError, match="one person to a recording"):
        split_by_subject(config, trained_on([]), data, pool)


def test_a_few_people_are_certified_as_themselves(tmp_path):
    data = folder(tmp_path / "data", Train=(400, range(3)), Test=(60, range(1, 5)))
    run = host.calibrate(
        out=tmp_path / "run", data=data, clips=CLIPS, **QUICK | {"samples": 300, "alpha": 0.2}
    )
    certificate, sent = run.certificate, np.unique(Run(run.run).subjects(), return_counts=True)[1]
    assert list(certificate.subject_loss) == ["p0", "p1", "p2"] and certificate.blocks == 300
    assert np.average([*certificate.subject_loss.values()], weights=sent) == pytest.approx(
        certificate.measured.loss
    )
    assert "new recordings of the same 3 people, in this mix" in certificate.scope
    assert f"p1 {certificate.subject_loss['p1']:.1%}" in " ".join(summarise_certificate(run).split())

    result = host.evaluate(run)
    assert list(result.subject_loss) == ["p1", "p2", "p3", "p4"] and not result.promises[0].certified
    assert "not for p3, p4" in " ".join(summarise_evaluation(result).split())


def test_many_people_are_held_out_whole_certified_as_new_resumed_and_explored(tmp_path):
    root = folder(tmp_path / "data", Train=(600, range(200)), Test=(200, range(200)))
    data = open_data(str(root), "Train", MODEL.shape, Reading(Clips(**CLIPS)))
    pool = _training_pool(data, np.zeros(0, np.uint64), None, 0.7, 0, untracked)
    trained = training_record(data, pool.indices, MODEL.shape)["subjects"]
    assert len(pool.indices) == 3 * len(trained) and len(trained) in (60, 61)

    (tmp_path / "model.npz").write_bytes(trained_on(trained).to_bytes())
    settings = QUICK | {"samples": 250, "alpha": 0.25, "model": tmp_path / "model.npz", "clips": CLIPS}
    run = host.resume(host.calibrate(out=tmp_path / "run", data=root, plan_only=True, **settings))
    certificate = run.certificate
    assert certificate.certified and "for new people" in certificate.scope
    assert certificate.blocks == len(certificate.subject_loss) == 105 and not set(
        certificate.subject_loss
    ) & {*trained}
    assert np.mean([*certificate.subject_loss.values()]) == pytest.approx(certificate.measured.loss)
    page = Page(run.report).text
    assert "errors in 105 people" in page and "only whole people are independent" in page
    assert set(host.evaluate(run).subject_loss) == {f"p{n}" for n in range(200)} - {*trained}
    explored = host.explore(run, out=tmp_path / "explored", parts={"score": LogLoss()}, alpha=0.3).certificate
    assert explored.people == certificate.people
