"""Parts from outside the package get everything, and are never swapped or loaded behind the user's back."""

import csv
import ctypes
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import host
from host.bench_file import load_config
from host.cli import main
from testbed.errors import InputError
from testbed.link.impulses import ImpulseModulator, RakeReceiver
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.parts import Equipment, Loss, Score, StopRule, Trigger
from testbed.protocols import Heard
from testbed.provenance import digest_of
from testbed.settings import ChannelSettings, LinkSettings
from testbed.thresholds import Threshold
from tests.host.conftest import QUICK, run_testbed, timeless

EXAMPLES = Path(__file__).parents[2] / "examples"
DETECTOR, PATIENT = f"{EXAMPLES}/energy_detector.py:EnergyDetector", f"{EXAMPLES}/patient_stop.py:Patient"
IDEAL = QUICK | {"link": "ideal", "samples": 300, "twin_samples": 150, "shortlist": 3, "alpha": 0.2}


class Busy(Trigger):
    def thresholds(self):
        return [Threshold("active", [60, 70], "the sensor transmits at this many active inputs")]

    def measure(self, sensed, state):
        return sensed.counts(), None


class Loud(ImpulseModulator):
    def thresholds(self):
        return [Threshold("amplitude", [0.1, 1], "pulses have this amplitude")]

    def modulate(self, spikes, starts, amplitude):
        pulses = super().modulate(spikes, starts)
        return replace(pulses, amplitudes=np.full(pulses.chips.shape, amplitude, np.float32))


class Squelched(RakeReceiver):
    def thresholds(self):
        return [Threshold("squelch", [2, 500], "weaker inputs of the decoder count as zero")]

    def demodulate(self, chips, tuned, steps, squelch):
        inputs, gains = super().demodulate(chips, tuned, steps)
        return inputs * (np.abs(inputs) >= squelch), gains


@dataclass(frozen=True)
class Behind(Score):
    scale: float = 1.0

    def scores(self, counts, steps):
        return self.scale * (counts.max(axis=1, keepdims=True) - counts + 0.5).astype(float)


@dataclass(slots=True)
class Slotted:
    value: int


class Coarse(RakeReceiver):
    def digitise(self, lanes):
        return super().digitise(lanes) // 16 * 16


class Wire(Equipment):
    @contextmanager
    def open(self):
        yield self

    def carry(self, lanes, rng):
        return Heard(lanes, np.zeros(len(lanes), bool))

    def describe(self):
        return {"carrier": "a wire in a test"}


class Wrapped(Equipment):
    def encode(self, sensed):
        return Engine(self.model).encode(sensed)

    def decode(self, inputs, gains):
        return Engine(self.model).decode(inputs, gains)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    parts = {"wake_up": {"use": DETECTOR, "echoes": 2}, "stop_rule": PATIENT}
    return host.calibrate(
        out=tmp_path_factory.mktemp("examples"), parts=parts, **IDEAL | {"link": "standalone"}
    )


def test_the_examples_are_certified_with_their_own_thresholds_and_keep_their_promise(examples):
    certificate = examples.certificate
    assert certificate.certified and certificate.thresholds.keys() == {
        "sense",
        "share",
        "decide",
        "lead",
        "patience",
        "packet",
    }
    assert certificate.measured.energy < 12 and certificate.parts["wake_up"].arguments == {"echoes": 2}
    assert "share of the energy" in examples.report.read_text()
    evaluation = host.evaluate(examples, samples=400, parts={"wake_up": DETECTOR, "stop_rule": PATIENT})
    assert evaluation.certified_link and evaluation.loss < 0.25


def test_every_role_can_be_filled_and_the_run_resumes_with_them(tmp_path):
    parts = {"trigger": Busy(), "modulator": Loud(), "demodulator": Squelched(), "score": Behind()}
    own = {"parts": parts, "radio": Wire(), "npu": Wrapped()}
    whole = host.calibrate(out=tmp_path / "whole", **IDEAL | own).certificate
    assert whole.certified and (whole.thresholds.amplitude, whole.thresholds.squelch) == (1, 2)
    assert "a wire in a test" in whole.scope and "Bursts" in whole.conditions
    planned = host.calibrate(out=tmp_path / "planned", plan_only=True, **IDEAL | own)
    with pytest.raises(InputError, match="never loads code"):
        host.resume(planned)
    assert host.resume(planned, **own).certificate.tested == whole.tested
    assert host.evaluate(planned.run, samples=50, **own).certified_link
    assert not host.evaluate(planned.run, samples=50, **own | {"radio": "sim"}).certified_link


def test_opening_a_run_executes_nothing_that_it_names(tmp_path):
    trap, run = tmp_path / "trap.py", tmp_path / "run"
    trap.write_text((EXAMPLES / "patient_stop.py").read_text() + "open(__file__ + '.ran', 'w').close()\n")
    host.calibrate(out=run, parts={"stop_rule": f"{trap}:Patient"}, **IDEAL)
    (tmp_path / "trap.py.ran").unlink()
    script = "import host; host.report('run'); host.resume('run', gamma=3); host.evaluate('run')"
    failed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "never loads code" in failed.stderr.splitlines()[-1] and len(list(run.glob("report*.html"))) == 2
    assert not (tmp_path / "trap.py.ran").exists()

    trap.write_text(trap.read_text().replace(">= patience", "> patience"))
    edited = run_testbed("evaluate", run, "--part", f"stop_rule={trap}:Patient")
    assert edited.returncode == 2 and "differs from the run's" in edited.stderr


def test_a_run_is_never_evaluated_with_another_part(examples, finished):
    other = {"wake_up": {"use": DETECTOR, "echoes": 3}, "stop_rule": PATIENT}
    with pytest.raises(InputError, match=r"EnergyDetector\(echoes=3\) differs"):
        host.evaluate(examples, parts=other)
    with pytest.raises(InputError, match="no stop_rule of your own"):
        host.evaluate(finished, parts={"stop_rule": PATIENT})
    with pytest.raises(InputError, match="no stop_rule of your own"):
        host.resume(finished, gamma=3, parts={"stop_rule": PATIENT})


def test_a_digest_follows_arguments_arrays_and_the_code_that_a_part_calls(monkeypatch):
    assert digest_of(Behind(2.0)) == digest_of(Behind(2.0)) != digest_of(Behind(3.0))
    assert digest_of(Behind(np.arange(5_000))) != digest_of(Behind(np.arange(5_000) % 4_999))
    for one, other in [
        (np.tanh, np.exp),
        (itemgetter("energy"), itemgetter("loss")),
        (Slotted(1), Slotted(2)),
    ]:
        assert digest_of(Behind(one)) == digest_of(Behind(one)) != digest_of(Behind(other))
    assert digest_of(Behind(ctypes.c_void_p(1))) == digest_of(Behind(ctypes.c_void_p(2)))
    before = digest_of(Peeks("future"))
    monkeypatch.setitem(globals(), "TRICKS", TRICKS | {"future": TRICKS["others"]})
    assert digest_of(Peeks("future")) != before


TRICKS = {
    "future": lambda leads: leads[:, ::-1].cumsum(axis=1)[:, ::-1],
    "others": lambda leads: leads - leads.mean(axis=0),
    "forgets": lambda leads: leads.cumsum(axis=1),
    "chance": lambda leads: np.random.default_rng().random(leads.shape),
}


@dataclass
class Peeks(StopRule):
    trick: str

    def thresholds(self):
        return [Threshold("stop", [1], "")]

    def measure(self, spikes, state):
        return TRICKS[self.trick](spikes.sum(axis=2).astype(float)), None


@pytest.mark.parametrize(
    ("trick", "message"),
    [
        ("future", "later steps"),
        ("others", "other frames"),
        ("forgets", "in pieces"),
        ("chance", "draw lots"),
    ],
)
def test_a_part_that_no_device_could_run_is_refused(tmp_path, trick, message):
    with pytest.raises(InputError, match=message):
        host.calibrate(out=tmp_path, parts={"stop_rule": Peeks(trick)}, **IDEAL)
    assert not (tmp_path / "batches").exists()


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("wake_up=absent.py:X", "There is no file"),
        ("wake_up=absent:X", "Cannot import"),
        ("wake_up=nothing", "No package offers"),
        (f"wake_up={PATIENT}", "must be a testbed.parts.WakeUp"),
        (f"stopper={PATIENT}", "The roles are trigger"),
        (f"stop_rule={PATIENT}x", "nothing called Patientx"),
    ],
)
def test_a_part_that_cannot_be_made_is_named(tmp_path, part, message):
    result = CliRunner().invoke(main, ["calibrate", "--part", part, "--out", str(tmp_path / "run")])
    assert result.exit_code == 2 and message in result.stderr and not (tmp_path / "run").exists()


def test_a_part_typed_at_the_prompt_is_refused_before_a_run_is_begun(tmp_path):
    with pytest.raises(InputError, match="Define it in a file"):
        host.calibrate(out=tmp_path / "run", promise={"mine": Loss(eval("lambda table: 0", {}), limit=0.1)})
    assert not (tmp_path / "run").exists()


def test_an_exploration_is_what_the_part_would_have_given_and_opens_no_radio(tmp_path, monkeypatch):
    origin = host.calibrate(out=tmp_path / "origin", **IDEAL)
    same = {"parts": {"score": Behind()}}
    with monkeypatch.context() as patch:
        patch.setattr("host.calibration.sending.open_bench", pytest.fail)
        explored = host.explore(origin, out=tmp_path / "explored", **same)
        shutil.rmtree(origin.run)
        certificate = host.resume(explored, gamma=3).certificate
    assert certificate.exploration and certificate.shares_captures_with == str(origin.run)
    assert "exploration on shared captures" in certificate.scope
    assert certificate.thresholds.sense == origin.certificate.thresholds.sense
    assert host.evaluate(explored, samples=100, **same).exploration
    with pytest.raises(InputError, match="no trigger of your own"):
        host.explore(explored, parts={"trigger": Busy(), "score": Behind()})
    with pytest.raises(InputError, match="seed cannot change"):
        host.explore(explored, seed=1, **same)
    with pytest.raises(InputError, match="already digitised"):
        host.explore(explored, parts={"demodulator": Coarse(), "score": Behind()})
    monkeypatch.setattr("host.calibration.resuming.channel_digest", lambda _: "that of an edited file")
    with pytest.raises(InputError, match="channel tdl-a has changed"):
        host.explore(explored, **same)


def test_a_sweep_runs_over_a_parts_arguments(tmp_path):
    shutil.copy(EXAMPLES / "energy_detector.py", tmp_path / "swept_detector.py")
    lines = [
        f"{name} = {json.dumps(value)}" for name, value in IDEAL.items() if name not in ("promise", "link")
    ]
    lines += [f"promise.{name} = {json.dumps(value)}" for name, value in IDEAL["promise"].items()]
    lines += ['parts.wake_up.use = "swept_detector:EnergyDetector"']
    (tmp_path / "sweep.toml").write_text("\n".join([*lines, "[sweep]", "parts.wake_up.echoes = [0, 2]"]))
    result = host.sweep(tmp_path / "sweep.toml", out=tmp_path / "out", workers=1)
    rows = list(csv.DictReader(result.table.read_text().splitlines()))
    assert [row["status"] for row in rows] == ["certified"] * 2 and rows[0]["share"] != rows[1]["share"]


@pytest.mark.parametrize("method", ["replay", "paper"])
def test_a_table_means_the_same_as_a_dict_and_as_an_object(method):
    as_dict = load_config(None, {"method": method, "link": {"wake_address": 1}, "channel": {"snr_db": 4}})
    objects = {"link": LinkSettings(wake_address=1), "channel": ChannelSettings(snr_db=4)}
    assert load_config(None, {"method": method, **objects}) == as_dict == load_config(as_dict, {})
    assert as_dict.twin_channel.snr_db == 4 and (as_dict.link.name == "paper") == (method == "paper")


def test_a_model_object_gives_the_certificate_of_its_name(finished, tmp_path):
    given = host.calibrate(out=tmp_path, model=load_model("nmnist"), plan_only=True, **QUICK)
    assert timeless(host.resume(given).certificate) == timeless(finished.certificate)
