"""No airtime is lost, and nothing is certified from a run that is not as its plan left it."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import host
from host.runs.run import Run
from host.tables import dotted
from testbed.errors import InputError
from testbed.networks.model import load_model
from tests.host.conftest import QUICK, run_testbed, timeless
from tests.recordings import as_pairs

# The real command, which signals itself just as a file of the given name is about to appear.
DOOMED = """
import os, sys
from host.cli import main
number, name = int(sys.argv.pop(1)), sys.argv.pop(1)
def hook(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(name):
        os.kill(os.getpid(), number)
sys.addaudithook(hook)
main()
"""


@pytest.fixture
def quick_bench(tmp_path):
    (tmp_path / "quick.toml").write_text(
        "".join(f"{key} = {json.dumps(value)}\n" for key, value in dotted(QUICK))
    )
    return tmp_path / "quick.toml"


def stamps(run):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in run.glob("batches/*.npz")}


def unfinished(run, *batches):
    shutil.rmtree(run / "tables")
    for name in ("certificate.json", *batches):
        (run / name).unlink()
    return run


@pytest.mark.parametrize(
    ("method", "number", "name"),
    [
        ("replay", signal.SIGKILL, "twin.npz"),
        ("replay", signal.SIGKILL, "plan.json"),
        ("replay", signal.SIGKILL, "000-00002.npz"),
        ("replay", signal.SIGKILL, "certificate.json"),
        ("replay", signal.SIGINT, "000-00001.npz"),
        ("paper", signal.SIGTERM, "001-00001.npz"),
        ("paper", signal.SIGKILL, "002-00002.npz"),
    ],
)
def test_a_killed_run_resumes_to_the_same_certificate(
    finished, finished_paper, quick_bench, method, number, name
):
    run = quick_bench.with_name("run")
    arguments = ["calibrate", "--config", quick_bench, "--out", run, "--method", method]
    arguments += ["--alpha", "0.2"] * (method == "paper")
    killed = subprocess.run(
        [sys.executable, "-c", DOOMED, str(int(number)), name, *arguments], capture_output=True
    )
    assert killed.returncode == (-number if number == signal.SIGKILL else 130)
    assert b"Traceback" not in killed.stderr and not (run / "certificate.json").exists()

    before, unbroken = stamps(run), finished if method == "replay" else finished_paper
    assert bool(before) == (name not in ("twin.npz", "plan.json"))
    assert timeless(host.resume(run).certificate) == timeless(unbroken.certificate)
    assert before.items() <= stamps(run).items()


def test_a_full_disk_is_named_and_the_run_resumes(finished_ideal, quick_bench):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_800_000, 2_800_000))  # A whole batch is larger.

    run = quick_bench.with_name("run")
    failed = run_testbed(
        "calibrate", "--config", quick_bench, "--link", "ideal", "--out", run, preexec_fn=fill_up
    )
    assert failed.returncode == 1 and "Traceback" not in failed.stderr
    assert "Cannot write" in failed.stderr and f"--resume {run}" in failed.stderr
    assert not list(run.glob("batches/.*"))
    assert timeless(host.resume(run).certificate) == timeless(finished_ideal.certificate)


def test_two_commands_cannot_write_one_run(run):
    with Run(unfinished(run)).locked():
        refused = run_testbed("calibrate", "--resume", run)
    assert refused.returncode == 2 and "Another command is writing" in refused.stderr


def test_a_run_is_never_overwritten(finished):
    with pytest.raises(InputError, match="never overwritten"):
        host.calibrate(out=finished.run, **QUICK)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-900], lambda b: b[:9999] + bytes([b[9999] ^ 1]) + b[10_000:], bytes]
)
def test_a_damaged_batch_is_named_and_can_be_sent_again(finished, run, damage):
    batch = unfinished(run) / "batches/000-00001.npz"
    batch.write_bytes(b"" if damage is bytes else damage(batch.read_bytes()))
    with pytest.raises(InputError, match=r"000-00001.npz is damaged"):
        host.resume(run)
    batch.unlink()
    assert timeless(host.resume(run).certificate) == timeless(finished.certificate)


def test_one_batch_cannot_stand_in_for_another(run):
    shutil.copy(unfinished(run) / "batches/000-00000.npz", run / "batches/000-00001.npz")
    with pytest.raises(InputError, match=r"000-00001.npz was not sent as this batch"):
        host.resume(run)


def test_nothing_is_sent_again_once_the_outcomes_have_been_seen(run):
    shutil.rmtree(run / "tables")
    (run / "batches/000-00001.npz").unlink()
    with pytest.raises(InputError, match=r"000-00001.npz is missing"):
        host.resume(run, gamma=5)


@pytest.mark.parametrize("change", [{"samples": 700}, {"delta": 0.2}, {"seed": 1}, {"channel": "none"}])
def test_a_plan_cannot_be_extended_or_changed(run, change):
    with pytest.raises(InputError, match=f"{next(iter(change))} cannot change"):
        host.resume(run, **change)


def test_alpha_cannot_change_before_the_run_is_finished(run):
    with pytest.raises(InputError, match="alpha cannot change"):
        host.resume(unfinished(run), alpha=0.2)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("request.json", lambda fields: fields["config"].update(delta=0.5), "request.json has changed"),
        ("plan.json", lambda fields: fields["candidates"].pop(), "plan.json has changed"),
        ("request.json", lambda fields: fields.update(format=99), "format 99"),
        ("plan.json", lambda fields: fields.pop("samples"), "plan.json is damaged"),
    ],
)
def test_an_edited_run_is_refused(run, name, edit, message):
    fields = json.loads((run / name).read_text())
    edit(fields)
    (unfinished(run) / name).write_text(json.dumps(fields))
    with pytest.raises(InputError, match=message):
        host.resume(run)


def test_changed_inputs_are_named_and_moved_data_is_found(recordings, tmp_path):
    root, model, channel = (
        shutil.copytree(recordings, tmp_path / "data"),
        tmp_path / "m.npz",
        tmp_path / "c.npz",
    )
    model.write_bytes(load_model("nmnist").to_bytes())
    np.savez(channel, a=np.ones((1, 1)), tau=np.zeros((1, 1)))
    run, settings = tmp_path / "run", {"data": root, "model": model, "channel": channel, "npu": "native"}
    settings |= {"link": "ideal"}
    host.calibrate(out=run, plan_only=True, **settings)

    def refused(path, content, message):
        original = path.read_bytes()
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            host.resume(run)
        path.write_bytes(original)

    other = replace(load_model("nmnist"), hops=load_model("nmnist").hops[::-1])
    refused(model, other.to_bytes(), r"model .*m.npz has changed")
    np.savez(tmp_path / "d.npz", a=np.ones((1, 2)), tau=np.zeros((1, 2)))
    refused(channel, (tmp_path / "d.npz").read_bytes(), r"channel .*c.npz has changed")
    number = Run(run).read_arrays("samples.npz")["numbers"][7]
    recording = next(root.glob(f"Train/*/{number:05d}.bin"))
    retimed = (
        recording.read_bytes()[:-3] + bytes([recording.read_bytes()[-3] | 0x20]) + recording.read_bytes()[-2:]
    )
    refused(recording, retimed, f"has changed since the plan: 1 planned .* number {number} ")

    root.rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="does not exist"):
        host.resume(run, data=tmp_path / "mistyped")
    assert Run(run).config().data == str(root)
    assert host.resume(run, data=tmp_path / "elsewhere").certificate.certified
    assert host.evaluate(run).samples == 100


def test_data_that_moved_before_the_plan_is_remembered(recordings, tmp_path):
    root, run = shutil.copytree(recordings, tmp_path / "data"), tmp_path / "run"
    host.calibrate(out=run, plan_only=True, data=root, npu="native", link="ideal", alpha=0.3)
    (run / "plan.json").unlink()
    host.resume(run, data=root.rename(tmp_path / "elsewhere"), plan_only=True)
    assert host.resume(run).certificate.certified


def test_a_programs_samples_do_not_replace_a_runs_path(recordings, tmp_path):
    run = host.calibrate(
        out=tmp_path / "run", plan_only=True, data=recordings, npu="native", link="ideal", alpha=0.3
    ).run
    source = as_pairs(recordings / "Train")
    assert host.resume(run, data=source).certificate.certified and host.evaluate(run).samples == 100


def test_other_library_versions_are_named_but_stop_nothing(run, monkeypatch, caplog):
    monkeypatch.setattr("host.calibration.planning.version", lambda name: "9.9")
    assert host.resume(unfinished(run, "batches/000-00001.npz")).certificate.certified
    assert f"made with numpy {np.__version__}, and this is 9.9" in caplog.text


@pytest.mark.parametrize("again", [{}, {"gamma": 3}])
def test_an_edited_certificate_is_neither_printed_nor_built_on(run, again):
    fields = json.loads((run / "certificate.json").read_text())
    (run / "certificate.json").write_text(json.dumps(fields | {"alpha": 0.01}))
    with pytest.raises(InputError, match="does not follow from this run's plan"):
        host.resume(run, **again)


def test_a_run_on_loihi_is_never_decoded_or_finished_by_another_npu(run):
    bench = json.loads((run / "bench.json").read_text())
    (run / "bench.json").write_text(json.dumps(bench | {"npu": "loihi"}))
    with pytest.raises(InputError, match="Loihi needs Intel's"):
        host.resume(unfinished(run))
    (run / "batches/000-00001.npz").unlink()
    with pytest.raises(InputError, match="began on loihi, and native"):
        host.resume(run)
    assert not (run / "batches/000-00001.npz").exists()
