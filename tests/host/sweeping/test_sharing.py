from collections import Counter

import pytest

import host
from host.bench_file import load_config
from host.sweeping.points import check_point, run_in
from host.sweeping.sharing import cached_loaders
from testbed.data.recordings import Recordings
from testbed.twin import Twin
from tests.host.conftest import timeless
from tests.host.test_background import record
from tests.recordings import write_part

BASE = {
    "radio": "sim",
    "npu": "native",
    "samples": 120,
    "twin_samples": 60,
    "shortlist": 2,
    "alpha": 0.2,
    "promise": {"phantoms": False},
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    root = tmp_path_factory.mktemp("few")
    return BASE | {"data": write_part(write_part(root, "Train", 200), "Test", 40)}


@pytest.fixture(scope="module")
def warm(base, tmp_path_factory):
    loaders = cached_loaders()
    run_in(tmp_path_factory.mktemp("warm"), load_config(None, base), loaders)
    return loaders


@pytest.mark.parametrize(
    "change",
    [
        {"alpha": 0.3},
        {"seed": 1},
        {"twin_samples": 70},
        {"radio": "loopback"},
        {"channel": {"snr_db": 3}, "twin_channel": {"snr_db": 10}},
        {"twin_channel": {"snr_db": 0}},
        {"link": {"wake_steps": 4}},
        {"link": {"sleep_again": False}},
        {"method": "paper", "alpha": 0.3, "promise": {}},
        {"promise": {"margin_db": 1, "phantoms": 0.1}},
    ],
    ids=str,
)
def test_what_an_earlier_point_left_changes_no_result(base, warm, tmp_path, change):
    shared = run_in(tmp_path / "shared", load_config(None, base | change), warm)
    alone = host.calibrate(out=tmp_path / "alone", **base | change)
    assert timeless(shared.certificate) == timeless(alone.certificate)
    assert shared.evaluation == host.evaluate(alone.run)


def test_fingerprints_and_the_twin_are_made_once(base, tmp_path, monkeypatch):
    calls = Counter()

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: calls.update([name]) or real(*arguments))

    count(Recordings, "identify")
    count(Twin, "simulate")
    loaders = cached_loaders()
    assert run_in(tmp_path / "first", load_config(None, base), loaders).certificate
    assert len(calls) == 2
    calls.clear()
    assert run_in(tmp_path / "second", load_config(None, base | {"gamma": 10.001}), loaders).certificate
    assert not calls


def test_a_points_key_follows_the_content_of_its_data(tmp_path):
    config = load_config(None, BASE | {"data": write_part(write_part(tmp_path, "Train", 200), "Test", 40)})
    keys = [check_point(config, cached_loaders()) for _ in range(2)]
    for part in ("Train", "Test"):
        next((tmp_path / part).rglob("*.bin")).unlink()
        keys.append(check_point(config, cached_loaders()))
    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_a_points_key_follows_the_content_of_its_background(tmp_path):
    config, keys = load_config(None, BASE | {"background": tmp_path / "room.npy"}), set()
    for seed in (0, 1):
        record(tmp_path / "room.npy", 50, seed=seed)
        keys.add(check_point(config, cached_loaders()))
    assert len(keys) == 2
