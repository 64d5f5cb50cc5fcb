import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import host
from host.cli import main
from host.runs.run import SAMPLES, Run
from host.tuning.trials import Trials
from testbed.errors import BenchError, InputError
from testbed.pipeline import Pipeline
from tests.host.conftest import QUICK, strict_json, timeless
from tests.recordings import write_part

SMALL = QUICK | {"link": "standalone", "samples": 400, "twin_samples": 120, "alpha": 0.2, "shortlist": 2}
SNR = SMALL | {
    "channel": "none",
    "twin_channel": {"snr_db": 10},
    "setting": "channel.snr_db",
    "between": (-10, 10),
    "seek": "lowest",
    "trials": 5,
    "unsafe": 0.4,
    "trial_samples": 100,
}
PLUTO = SMALL | {"config": "two-plutos-antennas", "radio": "virtual-pluto", "trial_samples": 60}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A search, with the samples that its trials sent and those that its run did."""
    sent, transmit, folder = {False: set(), True: set()}, Pipeline.transmit, tmp_path_factory.mktemp("tuned")

    def watch(self, data, indices, rows, *others):
        sent[(folder / "request.json").exists()].update(indices[rows["sample"][rows["signal"]]].tolist())
        return transmit(self, data, indices, rows, *others)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pipeline, "transmit", watch)
        return host.tune(out=folder, **SNR), sent[False], sent[True]


def test_it_certifies_a_lower_value_on_samples_that_no_trial_and_no_twin_saw(tuned):
    result, choosing, testing = tuned
    assert result.certificate.certified and result.value < 7
    assert Run(result.run).config().channel.snr_db == result.value
    assert len(result.trials) == 5 and sum(not trial.safe for trial in result.trials) <= 2
    assert len(choosing) == 120 and len(testing) == 400 and not choosing & testing
    assert len(np.unique(Run(result.run).read_arrays(SAMPLES)["twin_fingerprints"])) >= 120


def test_its_folder_is_an_ordinary_run(tuned):
    assert host.evaluate(tuned[0], samples=100).certified_link
    assert tuned[0].calibration.report.is_file()
    spent = tuned[0].calibration.certificate.frames_on_air + sum(trial.frames for trial in tuned[0].trials)
    assert host.compare(tuned[0], tuned[0]).rows[0].frames_on_air == spent
    printed = CliRunner().invoke(main, ["tune", "--resume", str(tuned[0].run), "--json"])
    assert printed.exit_code == 0 and strict_json(printed.stdout)["value"] == tuned[0].value
    assert "Tuned" in CliRunner().invoke(main, ["tune", "--resume", str(tuned[0].run)]).stdout


def test_it_resumes_without_repeating_a_trial(tuned, tmp_path, monkeypatch, recordings):
    run, numbers = Trials.run, []

    def unplugged(self, config, number, value):
        numbers.append(number)
        if numbers == [0, 1, 2]:
            raise BenchError("Unplugged.")
        return run(self, config, number, value)

    monkeypatch.setattr(Trials, "run", unplugged)
    with pytest.raises(BenchError, match="testbed tune --resume"):
        host.tune(out=tmp_path, **SNR)
    with pytest.raises(InputError, match="alpha cannot change"):
        host.tune(resume=tmp_path, alpha=0.3)
    result = host.tune(resume=tmp_path)
    assert numbers == [0, 1, 2, 2, 3, 4] and result.trials == tuned[0].trials
    assert timeless(result.certificate) == timeless(tuned[0].certificate)


def test_it_refuses_to_resume_on_other_samples(tuned, tmp_path):
    shutil.copytree(tuned[0].run / "tuning", tmp_path / "run/tuning")
    with pytest.raises(InputError, match="has changed since the search began"):
        host.tune(resume=tmp_path / "run", data=write_part(tmp_path / "data", "Train", 520))


@pytest.mark.libiio
def test_a_start_that_is_not_heard_is_an_unsafe_trial_and_certifies_nothing(tmp_path):
    result = host.tune(out=tmp_path, start=-80, **PLUTO)
    assert result.value is result.certificate is None and [trial.safe for trial in result.trials] == [False]
    printed = CliRunner().invoke(main, ["tune", "--resume", str(tmp_path)])
    assert printed.exit_code == 3 and "NOT TUNED" in printed.stdout and "markers" in printed.stdout


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"between": (-40, 0)}, "could damage"),
        ({"setting": "pluto.frequency_hz", "between": (2.4e9, 2.5e9), "seek": "objective"}, "licence-exempt"),
        ({"setting": "pluto.rx_gain_db", "between": (40, 73), "seek": "lowest"}, "runs from -3 to 71"),
        ({"setting": "pluto.attenuation_db"}, "gain limit"),
        ({"setting": "link.frequency_hz", "between": (2e9, 2.5e9), "seek": "lowest"}, "follows another"),
        ({"setting": "link.pilot_chips", "between": (24, 60), "seek": "lowest", "step": 1.5}, "whole"),
        ({"setting": "tx_gain_db"}, "nearest is pluto.tx_gain_db"),
        ({"setting": "alpha"}, "cannot be tuned"),
        ({"setting": "pluto.rx_gain_db"}, "--between"),
        ({"between": (-60, -40)}, "not between"),
        ({"between": (-30, -40)}, "a low number"),
        ({"step": 0}, "--step"),
        ({"radio": "sim"}, "does not read"),
        ({"unsafe": 0.05, "trials": 10}, "allows none"),
        ({"unsafe": 0}, "allows none"),
        ({"unsafe": float("nan")}, "a share below 1"),
        ({"trials": 0}, "--trials"),
    ],
)
def test_bad_input_and_the_benchs_limits_are_refused_before_anything_is_stored(tmp_path, asked, message):
    with pytest.raises(InputError, match=message):
        host.tune(out=tmp_path / "run", **PLUTO | asked)
    assert not (tmp_path / "run").exists()


def test_a_link_is_not_tuned_by_the_captures_of_another(finished):
    with pytest.raises(InputError, match="captured with one link"):
        host.tune(setting="link.pilot_chips", between=(32, 48), seek="lowest", like=finished)
