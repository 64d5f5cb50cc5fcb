import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import host
from host.cli import main
from testbed.errors import InputError
from tests.host.conftest import run_testbed, strict_json
from tests.random_models import random_model

CERTIFICATE_KEYS = {
    "format", "certified", "method", "alpha", "delta", "gamma", "thresholds", "measured", "samples",
    "frames_on_air", "radio", "npu", "scope", "seconds",
}  # fmt: skip


def imported(result):
    return {
        line.split("|")[-1].strip() for line in result.stderr.splitlines() if line.startswith("import time")
    }


def test_the_bare_command_certifies_small_sets_on_lava_and_loopback(tmp_path):
    result = run_testbed("calibrate", cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("Link        The fading was emulated")
    assert "at least 90% of frames, with 95% confidence" in result.stdout
    assert "numba" in imported(result) and not {"torch", "lava"} & imported(result)

    (run,) = tmp_path.glob("runs/*")
    certificate = strict_json((run / "certificate.json").read_text())
    assert certificate.keys() >= CERTIFICATE_KEYS
    assert (certificate["radio"], certificate["npu"], certificate["method"]) == ("loopback", "lava", "replay")
    assert certificate["measured"]["set_size"] < 1.6 and "emulated event recordings" in certificate["scope"]
    assert strict_json(run_testbed("calibrate", "--resume", run, "--json").stdout) == certificate

    native = strict_json(run_testbed("calibrate", "--npu", "native", "--json", cwd=tmp_path).stdout)
    assert native["tested"] == certificate["tested"]


def test_help_imports_nothing_heavy():
    result = run_testbed("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "calibrate" in result.stdout and "click" in imported(result)
    assert not {"numpy", "torch", "pydantic"} & imported(result)


def test_evaluate_prints_one_object_or_a_summary(finished):
    printed = CliRunner().invoke(main, ["evaluate", str(finished.run), "--samples", "100", "--json"])
    assert strict_json(printed.stdout).keys() >= {"samples", "loss", "energy", "set_size", "accuracy"}
    summary = CliRunner().invoke(
        main, ["evaluate", str(finished.file), "--samples", "100", "--channel", "none"]
    )
    assert "No fading was emulated" in summary.stdout and "promise does not apply" in " ".join(
        summary.stdout.split()
    )


def test_nothing_certified_is_status_3_with_infinite_thresholds(tmp_path):
    (tmp_path / "dead.toml").write_text('npu = "native"\ntwin_samples = 100\nchannel.snr_db = -25')
    arguments = ["--config", tmp_path / "dead.toml", "--samples", 200, "--out", tmp_path / "run", "--json"]
    result = CliRunner().invoke(main, ["calibrate", *map(str, arguments)])
    assert result.exit_code == 3
    assert strict_json(result.stdout)["thresholds"] == {
        "sense": "inf",
        "wake": "inf",
        "decide": "inf",
        "stop": None,
        "packet": "inf",
    }


def test_plan_prints_frames_airtime_and_disk(tmp_path):
    result = CliRunner().invoke(
        main, ["calibrate", "--plan", "--link", "ideal", "--samples", "1500", "--out", str(tmp_path)]
    )
    assert "At most 3,715\n" in result.stdout and "5.6 s" in result.stdout and "45.8 MB" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("calibrate --alpha 1.5", "alpha should be less than 1"),
        ("calibrate --alpha nan", "alpha should be a finite number"),
        ("calibrate --radio usrp", "radio should be"),
        ("calibrate --samples 40", "it takes at least 49"),
        ("calibrate --method paper --alpha 0.05 --samples 599", "it takes at least 600"),
        ("calibrate --method paper --alpha 0.01", "3,000 samples cannot certify"),
        ("calibrate --samples 4000", "Only 4,000"),
        ("calibrate --channel tdl-z", "There is no channel"),
        ("calibrate --twin-channel junk", "Cannot read the channel"),
        ("calibrate --model absent.npz", "Cannot read the model"),
        ("calibrate --model junk", "damaged or is not a model"),
        ("calibrate --model small.npz", "The model takes 6 × 5 pixels"),
        ("calibrate --data absent", "does not exist"),
        ("calibrate --data .", "where its events are is unclear"),
        ("calibrate --config absent", "Cannot read the bench"),
        ("calibrate --config junk", "not valid TOML"),
        ("calibrate --out junk", "Cannot make junk"),
        ("calibrate --resume .", "is not a run"),
        ("evaluate absent", "is not a run"),
        ("inspect ~draft.npy", "does not exist"),
        ("calibrate --part stop_rule=~draft.py:Mine", "There is no file"),
        pytest.param(f"evaluate {'x' * 300}", "File name too long", id="a long name"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junk").write_text("not what was asked for")
    (tmp_path / "small.npz").write_bytes(random_model(np.random.default_rng(0)).to_bytes())
    result = CliRunner().invoke(main, arguments.split())
    assert result.exit_code == 2 and message in result.stderr.splitlines()[-1]
    assert not result.stdout and not (tmp_path / "runs").exists()


def test_export_writes_a_runs_networks_and_says_what_is_missing(finished, tmp_path):
    result = CliRunner().invoke(main, ["export", str(finished.run), "--nir", str(tmp_path)])
    assert "NIR cannot carry:\n- " in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["decoder.nir", "encoder.nir"]


def test_the_exports_take_the_result_of_calibrate(finished, tmp_path):
    assert all(file.is_file() for file in host.export_nir(finished, tmp_path).files.values())
    with pytest.raises(InputError, match="kept no raw samples"):
        host.export_sigmf(finished, tmp_path / "samples")


def test_examples_are_those_of_the_checkout_and_never_replace_a_file(tmp_path):
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples/sweep.toml").write_text("mine")
    written = strict_json(run_testbed("examples", "--json", cwd=tmp_path).stdout)["files"]
    root = Path(__file__).parents[2]
    expected = {
        str(file.relative_to(root)) for file in (*root.glob("examples/*.*"), *root.glob("hw_configs/*.toml"))
    }
    assert set(written) == expected - {"examples/sweep.toml"}
    assert (tmp_path / "examples/sweep.toml").read_text() == "mine"
    assert (tmp_path / "hw_configs/loopback.toml").read_bytes() == (
        root / "hw_configs/loopback.toml"
    ).read_bytes()
