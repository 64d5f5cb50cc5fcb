"""The `[background]` table, from calibration to `evaluate` and `monitor`."""

import numpy as np
import pytest

import host
from host.runs.run import Run
from testbed.errors import InputError
from tests.host.conftest import ONE_PROMISE, QUICK

SILENCE = QUICK | {"promise": ONE_PROMISE | {"phantoms": 0.02}, "samples": 300, "twin_samples": 150}


def record(path, seconds, side=34, flicker=(0, 1), flash=25, seed=0):
    """Sparse noise, a hot pixel, and in the `flicker` share of the time a lamp that flashes twice a second."""
    rng, end = np.random.default_rng(seed), int(seconds * 1e6)
    flashes = np.arange(*(end * np.array(flicker)).astype(int), 500_000)
    times = [rng.integers(end, size=end // 1_000), np.arange(0, end, 2_000), np.repeat(flashes, flash)]
    events = np.zeros(sum(map(len, times)), [(name, int) for name in "txyp"])
    events["t"], events["p"] = np.concatenate(times), rng.integers(2, size=len(events))
    for axis in "xy":
        places = (
            rng.integers(side, size=len(times[0])),
            0 * times[1] + 17,
            rng.integers(12, 22, len(times[2])),
        )
        events[axis] = np.concatenate(places)
    np.save(path, np.sort(events, order="t"))
    return path


def phantoms(result):
    return next(promise for promise in result.promises if promise.name == "phantoms")


def test_phantoms_stay_rare_from_half_to_twice_the_background_but_not_with_the_papers_trigger(tmp_path):
    run = host.calibrate(out=tmp_path / "adaptive", **SILENCE)
    assert (
        phantoms(run.certificate).certified and "0.5 to 2 times" in run.certificate.conditions["Background"]
    )
    for scale in (0.5, 2):
        result = host.evaluate(run, samples=100, background=scale)
        assert phantoms(result).measured <= 0.01 and result.wake_ups["not_sent"] == 0
        assert f"times {scale}." in result.background and not result.certified_link
    assert "times 2." in host.monitor(run, frames=10, background=2).link

    run = host.calibrate(out=tmp_path / "cusum", link={"trigger": "cusum"}, **SILENCE)
    assert (
        phantoms(run.certificate).certified and phantoms(host.evaluate(run, samples=100, background=2)).broken
    )


def test_a_recorded_background_is_learned_certified_and_known_again(tmp_path):
    file = record(tmp_path / "room.npy", 60)
    (tmp_path / "bench.toml").write_text('[background]\nrecordings = "room.npy"\n')
    planned = host.calibrate(tmp_path / "bench.toml", out=tmp_path / "run", plan_only=True, **SILENCE)
    fitted = Run(planned.run).fitted()
    assert np.flatnonzero(fitted["trigger.background"] == 0).tolist() == [17 * 35, 34 * 34 + 17 * 35]
    assert fitted["trigger.lowest"] > 30

    record(file, 60, seed=1)
    with pytest.raises(InputError, match="background recordings have changed"):
        host.resume(planned)
    record(file, 60)
    certificate = host.resume(planned).certificate
    assert phantoms(certificate).certified and "of their 60 s, the 30 s" in certificate.scope
    moved = host.evaluate(planned.run, samples=100, background=file.rename(tmp_path / "moved.npy"))
    assert moved.certified_link and phantoms(moved).measured == 0 and moved.wake_ups["not_sent"] == 0


def test_the_trigger_learns_from_other_windows_than_those_on_air(tmp_path):
    file = record(tmp_path / "room.npy", 60, flicker=(0.26, 0.74), flash=100)
    run = host.calibrate(out=tmp_path / "run", background=file, **SILENCE)
    assert Run(run.run).fitted()["trigger.lowest"] == 20
    assert not run.certificate.certified and phantoms(run.certificate).measured > 0.2


@pytest.mark.parametrize(
    ("seconds", "side", "message"),
    [(20, 34, "Record at least 45 s"), (1, 34, "each file must last"), (50, 40, "34 × 34 pixels")],
)
def test_recordings_that_cannot_serve_are_refused(tmp_path, seconds, side, message):
    record(tmp_path / "room.npy", seconds, side)
    with pytest.raises(InputError, match=message):
        host.calibrate(out=tmp_path / "run", background=tmp_path, **SILENCE)
    assert not (tmp_path / "run").exists()
