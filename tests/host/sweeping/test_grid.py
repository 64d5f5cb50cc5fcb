from pathlib import Path

import pytest

import host
from host.sweeping.grid import read_points
from testbed.errors import InputError
from tests.host.sweeping.conftest import GRID, sweep_file


def test_points_are_every_combination_laid_over_the_bench(tmp_path):
    text = '[channel]\npaths = 3\n[sweep]\nchannel = ["TDL-B", "room.npz"]\n"link.wake_steps" = [4, 8]\n'
    configs = [point.config for point in read_points(sweep_file(tmp_path, text))]
    assert [(config.channel.name, config.link.wake_steps) for config in configs] == [
        (name, steps) for name in ("tdl-b", str(tmp_path / "room.npz")) for steps in (4, 8)
    ]
    assert {(config.channel.paths, config.link.sleep_again) for config in configs} == {(3, True)}


def test_defaults_that_follow_a_swept_setting_follow_it_at_every_point(tmp_path):
    text = '[sweep]\nmethod = ["replay", "paper"]\n[sweep.channel]\nsnr_db = [3]\n'
    configs = [point.config for point in read_points(sweep_file(tmp_path, text))]
    assert [(config.link.wake_steps, config.twin_channel.snr_db) for config in configs] == [(6, 3), (2, 3)]


def test_the_example_is_a_grid():
    assert len(read_points(Path(__file__).parents[3] / "examples/sweep.toml")) == 16


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "nothing to sweep"),
        ("[sweep]\nalpha = 0.1", "must be a list"),
        ("[sweep]\nalpha = []", "must be a list"),
        ("[sweep]\nalpha = [0.1, 0.10]", "0.1 twice"),
        ("[sweep]\nsnr_db = [1]", "nearest is channel.snr_db"),
        ("[sweep]\nalpha.low = [1]", "alpha is not a table"),
        ('[sweep]\nchannel = ["none"]\n"channel.name" = ["tdl-a"]', "channel.name twice"),
        ("[sweep]\ntraining.epochs = [1, 2]", "only affects `testbed train`"),
        ("[sweep]\nalpha = [0.2, 2]", "At alpha = 2: The setting alpha"),
        ("[sweep]\nalpha = [0.2, 0.001]", "At alpha = 0.001: 120 samples cannot certify"),
        ('[sweep]\nchannel = ["tdl-a", "tdl-z"]', "At channel.name = tdl-z: There is no channel"),
        ("[sweep]\nkeep_iq = [true]", "keeps no runs"),
        ("[sweep]\nsamples = [120, 9000]", "At samples = 9000: Only"),
        (f"[sweep]\nseed = {list(range(101))}\ngamma = {list(range(100))}", "10,100 points"),
    ],
    ids=lambda text: text[:30],
)
def test_one_bad_point_stops_the_sweep_before_anything_is_made(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        host.sweep(sweep_file(tmp_path, text), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_other_files_are_never_overwritten(tmp_path):
    with pytest.raises(InputError, match="not a sweep's folder"):
        host.sweep(sweep_file(tmp_path, GRID), out=tmp_path)


def test_calibrate_names_the_command_for_a_sweep_file(tmp_path):
    with pytest.raises(InputError, match="testbed sweep"):
        host.calibrate(sweep_file(tmp_path, GRID), out=tmp_path / "out")
