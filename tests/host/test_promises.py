import math

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import binom

import host
from host.bench_file import load_config
from host.cli import main
from host.reporting.evidence import gather
from host.runs.finished import Finished
from host.sweeping.points import PointResult
from host.terminal.summaries import summarise_certificate
from testbed.batches import untracked
from testbed.calibration.goals import SINGLE, list_promises
from testbed.calibration.procedures import Goal, Replay, is_informative
from testbed.calibration.promises import Promise
from testbed.errors import InputError
from testbed.networks.settings import Architecture
from testbed.parts import Loss
from testbed.schedule import schedule
from testbed.settings import LinkSettings
from testbed.table import Table
from tests.host.conftest import ONE_PROMISE, QUICK

SIM = {"radio": "sim", "npu": "native", "twin_samples": 500}


def by_name(result):
    return {promise.name: promise for promise in result.promises}


def frames_of(result):
    return gather(Finished.open(result), untracked).frames


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    return host.calibrate(out=tmp_path_factory.mktemp("default"), **SIM)


def test_by_default_the_loss_each_class_a_margin_and_silence_are_certified(default):
    certificate, table = default.certificate, frames_of(default)
    limits = {
        "loss": 0.1,
        "loss at -3 dB": 0.1,
        "each_class": 0.2,
        "each_class at -3 dB": 0.2,
        "phantoms": 0.01,
    }
    assert {name: own.limit for name, own in by_name(certificate).items() if own.certified} == limits
    assert certificate.frames_on_air <= 5_000 and certificate.class_loss.keys() == set("0123456789")
    for level in (0, -3):
        at_level = table["signal"] & (table["level_db"] == level)
        for rows, limit in [(at_level, 0.1), *((at_level & (table["label"] == n), 0.2) for n in range(10))]:
            assert binom.cdf(table["loss"][rows].sum(), rows.sum(), limit) <= 0.05 / 8
    assert binom.cdf(table["heard"][~table["signal"]].sum(), (~table["signal"]).sum(), 0.01) <= 0.05 / 8
    assert by_name(certificate)["each_class"].measured == max(certificate.class_loss.values())


def test_the_promises_hold_at_the_margin_and_nothing_is_promised_beyond(default):
    weak, weaker = (host.evaluate(default, attenuate=db) for db in (3, 12))
    assert weak.certified_link and all(own.measured <= own.limit for own in weak.promises)
    assert [own.name for own in weak.promises if own.certified] == ["loss", "each_class"]
    assert not weaker.certified_link and not any(own.certified for own in weaker.promises)
    assert weaker.wake_ups["missed"] > 0.3 > weak.wake_ups["missed"] and "weakened by 12 dB" in weaker.link
    noisy = host.evaluate(default, snr=2, samples=100)
    assert "for 2 dB SNR" in noisy.link and not noisy.certified_link


def test_a_default_promise_that_the_data_is_too_small_for_says_what_it_needs(tmp_path):
    result = host.calibrate(out=tmp_path, samples=300, **SIM)
    each = by_name(result.certificate)["each_class"]
    assert result.certificate.certified and not each.certified and 900 < each.samples_needed < 2_000
    assert f"it needs {each.samples_needed:,} samples" in summarise_certificate(result)
    point = PointResult(config=load_config(None, {}), certificate=result.certificate)
    assert point.untested == "each_class, each_class at -3 dB"


def test_promises_on_request_are_certified_together(tmp_path):
    def sevens(table):
        return table["sets"][:, 7] & (table["label"] != 7)

    asked = {
        "latency": "0.35 s",
        "energy": 12,
        "set_size": 2,
        "classes": {"1": 0.25},
        "sevens": Loss(sevens, 0.2),
    }
    places = {"distances_m": [4, 6], "reference_m": 5, "path_loss_exponent": 2, "margin_db": None}
    result = host.calibrate(out=tmp_path, samples=1_200, promise=ONE_PROMISE | asked | places, **SIM)
    promises, table = by_name(result.certificate), frames_of(result)
    assert all(own.certified and own.measured <= own.limit for own in promises.values())
    assert {"loss at 4 m", "class 1 at 6 m", "latency", "energy", "set_size", "sevens"} <= promises.keys()
    assert np.unique(table["level_db"]) == pytest.approx([20 * math.log10(5 / 6), 0, 20 * math.log10(5 / 4)])
    nominal = table.rows(table["nominal"])
    assert promises["sevens"].measured == pytest.approx(sevens(nominal).mean())
    late = nominal["latency"][nominal["heard"]] * 7.5 > promises["latency"].measured
    assert promises["latency"].limit == 350 and late.mean() <= 0.05
    with pytest.raises(InputError, match="a sevens of its own"):
        host.resume(result, gamma=3)


@pytest.mark.parametrize(("name", "limit"), [("energy", 4), ("latency", "10 ms")])
def test_a_refusal_names_the_promise_and_the_nearest_limit_that_passes(tmp_path, name, limit):
    refused = host.calibrate(out=tmp_path, alpha=0.25, **QUICK | {"promise": ONE_PROMISE | {name: limit}})
    certificate, failed = refused.certificate, by_name(refused.certificate)[name]
    assert not certificate.certified and failed.failed and not by_name(certificate)["loss"].failed
    assert f"the promise {name}, where a limit of {failed.nearest:g}" in certificate.refusal
    assert (
        failed.measured <= failed.nearest < 2 * failed.measured and "promise covers" not in certificate.scope
    )


@pytest.mark.parametrize("options", ["--gamma 40 --link ideal", "--method paper"])
def test_a_dead_link_is_no_success(tmp_path, options):
    bench = f"calibrate --config {tmp_path}/dead.toml --radio sim --npu native --snr -10 --out {tmp_path}/run"
    (tmp_path / "dead.toml").write_text("twin_samples = 200\nsamples = 300\nchannel.snr_db = -10")
    result = CliRunner().invoke(main, f"{bench} {options}".split())
    assert result.exit_code == 3 and "NOT CERTIFIED" in result.stdout
    assert "raise the SNR" in " ".join(result.stdout.split())
    assert "saved" not in (tmp_path / "run/report.html").read_text()


def test_a_margin_at_which_nothing_is_heard_is_not_certified_by_answering_every_class(tmp_path):
    dead = ONE_PROMISE | {"margin_db": 30}
    link = {"name": "ideal", "answers_asleep": True}
    settings = QUICK | {"link": link, "samples": 200, "twin_samples": 100, "shortlist": 2, "promise": dead}
    certificate = host.calibrate(out=tmp_path, **settings).certificate
    assert any(own.passed and own.measured.set_size < 3 for own in certificate.tested)
    assert not certificate.certified and "lower margin_db" in certificate.refusal


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (Loss(lambda table: table["empty"], 0.1, reads_answer=False), "changes with λd"),
        (Loss(lambda table: table["energy"] > table["energy"].mean(), 0.1), "reads other rows"),
    ],
)
def test_a_promise_that_would_void_its_test_is_refused(loss, message):
    rows = schedule(np.zeros(40, np.int64))
    table = Table(rows.columns | {"scores": np.ones((40, 2)), "energy": np.arange(40)}, 2.0)
    *_, own = list_promises(SINGLE, 0.1, Architecture(), LinkSettings(), rows, 0.05, {"own": loss})
    with pytest.raises(InputError, match=message):
        own.p_value(table)


def test_every_way_in_which_a_decide_can_be_wrong_fits_in_one_delta():
    low, high, any_ = (Promise("", "", 0.1, decide=way) for way in ("lowers", "raises", "anything"))
    replay = Replay(Goal((low, high, any_), 0.05, 10), grid=[1, 2, 3, 4])
    on_grid = 4 * max(replay.level(own, 1) for own in (high, any_))
    assert replay.level(low, 1) + on_grid == pytest.approx(0.05)


def test_guessing_is_never_informative_and_a_fair_link_is():
    assert not any(
        is_informative(loss, (1 - loss) * classes, classes) for loss in (0, 0.1, 0.6) for classes in (2, 10)
    )
    assert is_informative(0.1, 1.3, 2) and is_informative(0.01, 5.0, 10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"promise": {"latency": 150}}, "with its unit"),
        ({"promise": {"margin_db": 3, "levels_db": [0]}}, "only one of"),
        ({"promise": {"distances_m": [3]}}, "go together"),
        ({"promise": {"classes": {"cat": 0.1}}}, "names 'cat'"),
        ({"promise": {"each_class": 0.01}}, "takes at least 505"),
        ({"promise": {"phantoms": 1e-9}}, "silent frames"),
        ({"promise": {"energy": 60}}, "says nothing"),
        ({"promise": {"energy": 9}, "method": "paper"}, "one promise"),
    ],
)
def test_a_promise_that_was_asked_for_is_never_dropped(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        host.calibrate(out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_burst_holds_whole_recordings_every_level_and_one_silent_frame_at_most():
    rng = np.random.default_rng(0)
    recordings = rng.permutation(np.repeat(rng.permutation(900), rng.integers(1, 6, 900)))
    rows = schedule(np.zeros(len(recordings), np.int64), recordings, [0, -3], 715, fewest_bursts=300)
    signal = rows.rows(rows["signal"])
    assert (np.diff(rows["block"]) >= 0).all() and np.bincount(rows["block"][~rows["signal"]]).max() == 1
    assert len(set(zip(recordings[signal["sample"]], signal["block"], strict=True))) == 900
    assert np.bincount(recordings[signal["sample"]], signal["weight"]) == pytest.approx(2)


def test_another_channel_on_evaluate_has_its_own_defaults(finished):
    config = Finished.open(finished).bench_config({"channel": "street-canyon"})
    assert (
        config.channel == load_config(None, {"channel": "street-canyon"}).channel
        and config.channel.scale_links
    )


def test_a_certificate_does_not_carry_over_to_loihi(finished):
    run = Finished.open(finished)
    covered = [run.covers(run.config, run.folder.radio(), npu) for npu in ("lava", "loihi")]
    assert covered == [True, False]
