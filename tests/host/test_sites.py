"""Learning from a sounding and from other sites' runs, and what the report says of the twin."""

import csv
import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import host
from host.bench_file import load_config, override
from host.calibration import settling
from host.cli import main
from host.commands import sound as sounding
from host.commands.calibrate import calibrate_request
from host.runs.finished import Finished
from host.runs.run import SAMPLES, Run
from testbed.batches import untracked
from testbed.data.digits import Digits
from testbed.data.selection import used_hashes
from testbed.errors import InputError
from tests.host.conftest import QUICK, run_testbed, timeless

SMALL = QUICK | {"samples": 300, "twin_samples": 100}
ROOM = {"config": "two-plutos-antennas", "radio": "virtual-pluto", "twin_samples": 60, "shortlist": 2}


def marks(run):
    samples = Run(run).read_arrays(SAMPLES)
    return used_hashes(samples["hashes"]), samples["twin_fingerprints"]


def caption_and_rows(run, folder):
    page = host.report(run, folder, format="svg", out=folder / "report.html").file.read_text(encoding="utf-8")
    with (folder / "twin_against_air.csv").open(encoding="utf-8") as file:
        return page, list(csv.DictReader(file))


def test_a_run_like_another_tests_new_samples_and_resumes_without_it(run, tmp_path):
    earlier = np.concatenate(marks(run))
    planned = host.calibrate(out=tmp_path / "new", like=run, plan_only=True, **SMALL)
    assert planned.plan.candidates[-1].decide == -np.inf
    assert planned.plan.candidates[0].sense == Run(run).plan().candidates[0].sense
    assert not np.isin(marks(planned.run)[0], earlier).any()

    shutil.rmtree(run)
    certificate = host.resume(planned).certificate
    assert certificate.certified and certificate.level == 0.05
    assert certificate.frames_on_air == 300
    assert "tested in order" in (planned.run / "report.html").read_text(encoding="utf-8")
    new = Finished.open(planned.run)
    left = new.unseen_samples(new.config, Digits("Train"), new.folder.model(), None, untracked)
    assert len(left.indices) and not np.isin(used_hashes(left.hashes), earlier).any()

    third = host.calibrate(out=tmp_path / "third", like=[planned], plan_only=True, **SMALL)
    assert not np.isin(marks(third.run)[0], np.append(earlier, marks(planned.run)[0])).any()
    again = CliRunner().invoke(main, ["calibrate", "--resume", str(planned.run), "--json"])
    assert json.loads(again.stdout)["thresholds"] == json.loads(certificate.model_dump_json())["thresholds"]
    assert timeless(host.resume(planned).certificate) == timeless(certificate)


def test_what_is_learned_is_the_earlier_sites_air(finished, tmp_path):
    """The twin is told of a dead link, and the earlier run's captures overrule it."""
    deaf = SMALL | {"twin_channel": {"snr_db": -30}, "shortlist": 1}
    planned = host.calibrate(out=tmp_path, like=[finished, finished.run], plan_only=True, **deaf)
    (twin, earlier) = Run(planned.run).read_arrays("twin.npz")["expected"][:, 0, 0, -1]
    assert twin == 1 and earlier < 0.1
    first = Run(finished.run).twin().grid.setting((0, 0, 0))
    assert (planned.plan.candidates[0].stop, planned.plan.candidates[0].packet) != (first.stop, first.packet)


def test_a_stored_run_that_learned_from_others_and_split_delta_still_splits_it(finished):
    stored = load_config(None, {"like": finished}).model_dump()
    assert stored.pop("in_order") and not override(stored, {}, stored=True).in_order


def test_an_earlier_runs_own_parts_are_never_loaded(tmp_path):
    lines = ["from pathlib import Path", "from testbed.link.decision import Lead"]
    lines += [f"Path({str(mark := tmp_path / 'loaded')!r}).touch()", "class Mine(Lead):"]
    lines += ["    def thresholds(self): return [super().thresholds()[0]._replace(name='own')]"]
    lines += ["    def fires(self, trace, own): return trace >= own"]
    (file := tmp_path / "earlier_rule.py").write_text("\n".join(lines))
    parts = {"stop_rule": f"{file}:Mine"}
    earlier = calibrate_request(load_config(None, SMALL | {"parts": parts}), tmp_path / "earlier")
    mark.unlink()
    arguments = "--like", earlier.run, "--like", earlier.file, "--samples", 200, "--npu", "native", "--plan"
    (bench := tmp_path / "bench.toml").write_text("twin_samples = 60")
    done = run_testbed("calibrate", "--config", bench, *arguments, "--out", tmp_path / "new")
    assert done.returncode == 0 and not mark.exists()
    assert Run(tmp_path / "new").read_arrays("twin.npz")["samples"].tolist() == [60, 300]


def test_runs_that_cannot_be_learned_from_are_refused_before_anything_is_written(
    finished, finished_paper, tmp_path
):
    for like, settings, message in (
        (finished_paper, {}, "only the replay method keeps its captures"),
        (finished, {"method": "paper"}, "Leave out --method paper"),
        (finished, {"promise": {"people": "new"}}, "cannot promise anything of others"),
        (finished, {"link": {"wake_address": 3}}, "its link.wake_address is 0, and not 3"),
        (finished, {"samples": 3_500}, "have used all but 3,150, and the test needs 3,500 new"),
        (tmp_path / "nowhere", {}, "is not a run"),
    ):
        with pytest.raises(InputError, match=message):
            host.calibrate(out=tmp_path / "new", like=like, **SMALL | settings)
        assert not (tmp_path / "new").exists()


def test_the_report_says_whether_the_air_fell_inside_the_twins_intervals(finished, tmp_path):
    page, rows = caption_and_rows(finished, tmp_path)
    assert "The air fell inside every one" in page
    assert all(
        float(own["loss_low"]) <= float(own["loss_air"]) <= float(own["loss_high"]) < 1 for own in rows
    )
    wrong = QUICK | {"snr": 4, "twin_channel": {"snr_db": 30}, "alpha": 0.3, "shortlist": 2}
    result = host.calibrate(out=tmp_path / "wrong", **wrong)
    assert "The air fell outside them in" in result.report.read_text(encoding="utf-8")


@pytest.mark.libiio
def test_sounding_measures_the_level_and_stops_once_the_shortlist_has_settled(tmp_path, monkeypatch):
    monkeypatch.setattr(settling, "TOLERANCE", 0.2)  # A twin of 60 samples is that much noisier.
    result = host.sound(tmp_path / "room.npz", **ROOM)
    assert result.settled and result.links + result.lost in (32, 64, 128)
    weaker = host.sound(tmp_path / "weaker.npz", links=16, virtual_pluto={"loss_db": 58.25}, **ROOM)
    assert weaker.settled is None and result.snr_db - weaker.snr_db == pytest.approx(3, abs=0.5)
    assert result.snr_db == pytest.approx(10, abs=1)  # What this bench's gains are set for.

    twin = {"name": weaker.file, "snr_db": 25}
    planned = host.calibrate(out=tmp_path / "run", plan_only=True, twin_channel=twin, **ROOM)
    assert planned.plan.twin_snr_db == pytest.approx(weaker.snr_db, abs=0.06)

    monkeypatch.setattr(sounding, "LAST_LINKS", 64)
    monkeypatch.setattr(settling.Settling, "has_settled", lambda *_: False)
    restless = host.sound(tmp_path / "restless.npz", **ROOM)
    assert (restless.settled, restless.links + restless.lost) == (False, 64)


def test_a_sounding_that_changes_the_shortlist_has_not_settled(tmp_path):
    def settled(snr_db):
        file = tmp_path / "so-far.npz"
        np.savez(file, a=np.ones((9, 1)), tau=[0.0], sounded_noise=np.full(9, 10 ** (-snr_db / 10)))
        return follower.has_settled(file)

    follower = settling.Settling(load_config(None, SMALL | {"shortlist": 1, "snr": 100}), untracked)
    assert [settled(snr_db) for snr_db in (-20, 15, 15)] == [False, False, True]
