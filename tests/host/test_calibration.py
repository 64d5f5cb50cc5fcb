import math
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import host
from host.bench_file import load_config
from host.reporting.evidence import gather
from host.runs.finished import Finished
from host.runs.run import Run
from host.terminal.summaries import summarise_certificate, summarise_evaluation
from testbed.batches import untracked
from testbed.calibration.bounds import allowed_errors, binomial
from testbed.data.digits import Digits
from testbed.errors import InputError
from testbed.networks.model import load_model
from testbed.path import SimRadio
from testbed.protocols import Heard
from testbed.thresholds import short_decimal
from tests.host.conftest import QUICK, timeless
from tests.recordings import open_folder, real_nmnist, write_part


def test_a_run_like_another_with_the_same_seed_meets_new_onsets_fading_and_noise(finished, tmp_path):
    new = host.calibrate(out=tmp_path, like=finished, **QUICK | {"samples": 300, "twin_samples": 50})
    then, now = (Run(own.run).read_arrays("batches/000-00000.npz") for own in (finished, new))
    assert np.mean(then["onsets"] == now["onsets"]) < 0.2
    assert np.mean(then["chips"][:250, :, :32] == now["chips"][:250, :, :32]) < 0.5


def test_replay_sends_each_sample_once_and_picks_the_cheapest_certified_setting(finished):
    certificate = finished.certificate
    assert certificate.certified
    assert certificate.frames_on_air == certificate.samples == 600
    assert len({verdict.thresholds for verdict in certificate.tested}) == 8
    allowed = allowed_errors(binomial, 600, 0.1, 0.05 / 8)
    assert all(round(verdict.measured.loss * 600) <= allowed for verdict in certificate.tested)
    costs = [verdict.measured.energy + 10 * verdict.measured.set_size for verdict in certificate.tested]
    assert certificate.thresholds == certificate.tested[np.argmin(costs)].thresholds


def test_paper_resends_everything_until_the_first_failure(finished_paper):
    certificate, psi = finished_paper.certificate, 0.2 - math.sqrt(-math.log(0.05) / 1200)
    *passed, failed = certificate.tested
    assert all(verdict.passed and verdict.measured.loss <= psi for verdict in passed)
    assert not failed.passed and failed.measured.loss > psi
    assert certificate.frames_on_air == 600 * len(certificate.tested)
    assert certificate.thresholds in [verdict.thresholds for verdict in passed]
    assert certificate.thresholds.stop is None


def test_the_certified_thresholds_keep_their_promise_on_unseen_samples(finished):
    result = host.evaluate(finished.run)
    assert result.samples == 1000 and result.certified_link
    assert result.loss < 0.1 + 2 * math.sqrt(0.09 / 1000)
    assert result.energy == pytest.approx(finished.certificate.measured.energy, rel=0.15)
    assert not host.evaluate(finished.run, channel="tdl-d", samples=100).certified_link


def test_the_seed_decides_everything(finished, tmp_path):
    assert timeless(host.calibrate(out=tmp_path / "a", **QUICK).certificate) == timeless(finished.certificate)
    assert (
        host.calibrate(out=tmp_path / "b", seed=1, **QUICK).certificate.tested != finished.certificate.tested
    )


def test_a_dead_link_certifies_nothing(tmp_path):
    dead = {"channel": {"snr_db": -25}, "twin_channel": {"snr_db": 10}}
    result = host.calibrate(out=tmp_path, **dead, **QUICK)
    certificate = result.certificate
    assert not certificate.certified
    assert set(certificate.thresholds.values()) == {math.inf}
    assert "NOT CERTIFIED" in summarise_certificate(result)
    result = host.evaluate(tmp_path, samples=50)
    assert (result.loss, result.energy, result.set_size) == (0, 0, 10)


@pytest.mark.parametrize("method", ["replay", "paper"])
def test_lost_frames_are_errors_and_are_not_sent_again(tmp_path, monkeypatch, method):
    sent = []

    class LosesEveryFifth(SimRadio):
        def carry(self, lanes, rng):
            sent.append(len(lanes))
            return Heard(lanes, np.arange(len(lanes)) % 5 == 0)

    monkeypatch.setattr("host.bench.radios.SimRadio", LosesEveryFifth)
    certificate = host.calibrate(out=tmp_path, method=method, **QUICK).certificate
    assert "The radio lost 20% of the frames" in certificate.refusal
    assert not certificate.certified
    assert (certificate.frames_on_air, sum(sent), certificate.frames_lost) == (600, 600, 120)
    assert all(verdict.measured.loss >= 0.2 for verdict in certificate.tested)


def test_samples_are_distinct_and_unseen_whatever_their_names(recordings, tmp_path):
    root = shutil.copytree(recordings, tmp_path / "data")
    for path in sorted(root.glob("Train/*/*.bin"))[:30]:
        shutil.copy(path, path.with_stem(f"copy of {path.stem}"))
    write_part(root, "Test", 400, source="Train")  # Every calibration recording is offered for evaluation.
    seen = open_folder(recordings, "Train").identify(np.arange(350, 400))[:, 0]
    (tmp_path / "model.npz").write_bytes(replace(load_model("nmnist"), trained_on=seen).to_bytes())

    result = host.calibrate(
        out=tmp_path / "run", data=root, model=tmp_path / "model.npz", radio="sim", npu="native"
    )
    assert result.certificate.left_out == {"trained_on": 50, "duplicates": 30}
    samples = Run(result.run).read_arrays("samples.npz")
    everything = np.concatenate([samples["hashes"][:, 0], samples["twin_fingerprints"], seen])
    assert len(set(everything)) == len(everything) == 400
    assert host.evaluate(result.run).samples == 100


def test_a_programs_samples_give_the_certificate_of_their_files(recordings, tmp_path):
    data = open_folder(recordings, "Train")

    class LikeTonic:
        def __len__(self):
            return len(data.labels)

        def __getitem__(self, index):
            events = data.read(np.array([index]))
            p, y, x = np.unravel_index(events.pixels, (2, 34, 34))
            return np.rec.fromarrays([x, y, events.times, p], names="x,y,t,p"), data.labels[index]

    from_files = host.calibrate(out=tmp_path / "files", data=recordings, radio="sim", npu="native")
    host.calibrate(out=tmp_path / "given", data=LikeTonic(), radio="sim", npu="native", plan_only=True)
    with pytest.raises(InputError, match="Give them again"):
        host.resume(tmp_path / "given")
    assert (
        host.resume(tmp_path / "given", data=LikeTonic()).certificate.tested == from_files.certificate.tested
    )


def test_empty_recordings_are_outcomes_and_not_duplicates(recordings, tmp_path):
    root = shutil.copytree(recordings, tmp_path / "data")
    for number in range(150):
        (root / f"Train/{number % 10}/empty {number}.bin").touch()
    settings = {"radio": "sim", "npu": "native", "clips": {"recording_pattern": ""}, "alpha": 0.4}
    certificate = host.calibrate(out=tmp_path / "run", data=root, **settings).certificate
    assert certificate.left_out["duplicates"] == 0
    assert certificate.wake_ups["not_sent"] > 0.15 and certificate.measured.loss > 0.15


def test_the_sensor_is_set_up_as_the_model_was_trained(tmp_path):
    model = load_model("nmnist")
    trained = {"link": {"frame_steps": 120, "signal_steps": 100, "noise_rate": 0.001, "wake_steps": 2}}
    header = model.header.model_copy(update={"training": trained})
    (tmp_path / "model.npz").write_bytes(replace(model, header=header).to_bytes())
    link = load_config(None, {"model": tmp_path / "model.npz", "link": {"frame_steps": 150}}).link
    assert (link.frame_steps, link.signal_steps, link.noise_rate, link.wake_steps) == (150, 100, 0.001, 6)


def test_a_channel_file_that_has_changed_is_not_the_certified_link(tmp_path):
    np.savez(tmp_path / "room.npz", a=np.ones((1, 1)), tau=np.zeros((1, 1)))
    run = host.calibrate(out=tmp_path / "run", channel=tmp_path / "room.npz", **QUICK).run
    assert host.evaluate(run, samples=10).certified_link
    np.savez(tmp_path / "room.npz", a=np.ones((1, 5)), tau=np.zeros((1, 5)))
    assert not host.evaluate(run, samples=10).certified_link


def test_an_architecture_that_is_not_the_models_is_not_ignored(tmp_path):
    with pytest.raises(InputError, match="the model was trained with 32"):
        host.calibrate(out=tmp_path, architecture={"chips_per_step": 16})


def test_a_model_trained_on_the_digits_cannot_be_calibrated_on_them(tmp_path):
    seen = Digits("Train").identify(np.arange(4000))[:, 0]
    (tmp_path / "model.npz").write_bytes(replace(load_model("nmnist"), trained_on=seen).to_bytes())
    with pytest.raises(InputError, match="leaving out 4,000 that the model was trained on"):
        host.calibrate(out=tmp_path / "run", model=tmp_path / "model.npz")


def test_a_plan_sends_nothing_and_its_budget_is_what_is_then_spent(finished, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("host.bench.opening.open_radio", pytest.fail)
        planned = host.calibrate(out=tmp_path, plan_only=True, **QUICK)
    assert planned.certificate is None and not (tmp_path / "batches").exists()
    assert timeless(host.resume(tmp_path).certificate) == timeless(finished.certificate)
    assert planned.plan.budget.frames == finished.certificate.frames_on_air
    stored = sum(path.stat().st_size for path in tmp_path.glob("*/*.npz"))
    assert stored == pytest.approx(planned.plan.budget.disk_bytes, rel=0.02)


@pytest.mark.parametrize("method", ["replay", "paper"])
def test_a_stored_run_is_certified_again_without_a_radio(
    finished, finished_paper, tmp_path, monkeypatch, method
):
    first = finished if method == "replay" else finished_paper
    run = shutil.copytree(first.run, tmp_path / "moved")
    monkeypatch.setattr("host.calibration.sending.open_bench", pytest.fail)
    thrifty, stricter, laxer = (
        host.resume(run, **new) for new in ({"gamma": 2}, {"alpha": 0.09}, {"alpha": 0.6})
    )
    assert thrifty.certificate.measured.energy <= first.certificate.measured.energy
    assert stricter.certificate.measured.loss < 0.09 and laxer.certificate.certified
    for again in (thrifty, stricter, laxer):
        assert again.file.parent == run and again.certificate.shares_captures_with == "certificate.json"
        assert "shares its captures" in again.certificate.scope
    assert host.resume(run).certificate == first.certificate
    with pytest.raises(InputError, match="at least"):
        host.resume(run, alpha=0.001)


def test_joules_include_the_wake_up_receiver(tmp_path):
    power = {"step_seconds": 0.01, "main_receiver_watts": 2.0, "wake_receiver_watts": 0.1}
    certificate = (result := host.calibrate(out=tmp_path, power=power, **QUICK)).certificate
    assert certificate.joules.always_on == pytest.approx(1.2)
    assert certificate.joules.certified == pytest.approx(0.02 * certificate.measured.energy + 0.06)
    assert "J a frame" in summarise_certificate(result)


@pytest.mark.parametrize("alpha", [0.01, 0.02, 0.1])
def test_the_printed_thresholds_give_the_printed_results(tmp_path, alpha):
    link = {"name": "standalone"} if alpha > 0.01 else {"name": "ideal", "answers_asleep": True}
    result = host.calibrate(
        out=tmp_path, alpha=alpha, link=link, **QUICK | {"samples": 2500, "twin_samples": 1500}
    )
    printed = float(re.search(r"decide (\S+)", summarise_certificate(result))[1])
    certificate, evidence = result.certificate, gather(Finished.open(tmp_path), untracked)
    assert printed == certificate.thresholds.decide
    assert evidence.frames.at(printed).means() == certificate.measured
    assert evidence.frames.at(printed - 1e-4).mean("loss") > certificate.measured.loss


def test_a_threshold_is_never_rounded_past_the_next_tie():
    scores = np.array([2.30258, 2.302584, math.log(10), np.nan])
    assert short_decimal(2.302584 + 1e-9, scores, 5) == 2.302585
    assert short_decimal(math.log(10) + 1e-9, scores, 5) == 2.3026


def test_other_frame_timings_and_channels_calibrate(tmp_path):
    link = {"frame_steps": 90, "wake_steps": 9, "wake_address": 3, "guard_steps": 1, "wake_delay": 0}
    channel = {"name": "street-canyon", "paths": "all", "chip_seconds": 2e-8}
    certificate = host.calibrate(out=tmp_path, link=link, channel=channel, alpha=0.25, **QUICK).certificate
    assert certificate.certified and certificate.always_on_energy == 90
    assert certificate.measured.set_size < 3


def test_nmnist_calibration_leaves_out_the_shipped_models_recordings(tmp_path):
    result = host.calibrate(out=tmp_path, data=real_nmnist(), npu="native", alpha=0.05)
    assert result.certificate.left_out == {"trained_on": 48_000, "duplicates": 0}
    numbers = Run(tmp_path).read_arrays("samples.npz")["numbers"]
    assert not ((numbers > 6000) & (numbers <= 54_000)).any()
    measured = host.evaluate(tmp_path)
    assert measured.loss < 0.06 and measured.set_size < 1.6 and measured.energy < 15


def test_the_scope_names_a_class_that_was_not_sent_and_training_samples_that_were_not_met(
    finished, recordings, tmp_path, caplog
):
    root = shutil.copytree(recordings, tmp_path / "data")
    for file in root.glob("Train/7/*"):
        file.rename(file.with_suffix(".bak"))
    with caplog.at_level("INFO", "testbed"):
        scope = host.calibrate(out=tmp_path / "run", data=root, npu="native").certificate.scope
    assert "No sample of class 7 was sent" in scope and "96,000 training samples, 0 were" in scope
    assert "files of other kinds, such as" in caplog.text
    assert "No sample" not in finished.certificate.scope and "edited" not in finished.certificate.scope


def test_evaluate_says_when_chance_cannot_explain_the_loss(finished, recordings, tmp_path):
    root = shutil.copytree(recordings, tmp_path / "data")
    assert not host.evaluate(finished.run, data=root).above_alpha
    for label in range(4):
        for file in root.glob(f"Test/{label}/*"):
            file.rename(root / "Test/9" / file.name)
    result = host.evaluate(finished.run, data=root)
    assert result.above_alpha and "NOT KEPT" in summarise_evaluation(result)
