"""What a release has stored must open in every later one. Add an archive for a new format; never remake one."""

import shutil
from pathlib import Path

import pytest

import host
from host.runs.records import FORMAT
from host.runs.run import Run
from testbed.networks.model import load_model

ARCHIVES = sorted(Path(__file__).parents[1].glob("fixtures/format-*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_every_format_has_an_archive():
    assert [path.stem for path in ARCHIVES] == [f"format-{n + 1}" for n in range(FORMAT)]


@pytest.mark.parametrize("method", ["replay", "paper"])
def test_a_stored_run_opens_whole_and_its_batches_give_its_certificate(stored, method):
    first = host.resume(stored / method).certificate
    assert first.certified and host.report(stored / method).file.is_file()
    assert host.evaluate(stored / method, samples=300).loss < first.alpha
    (stored / method / "certificate.json").unlink()
    again = host.resume(stored / method).certificate
    assert (again.thresholds, again.measured) == (first.thresholds, first.measured)


def test_a_stored_model_opens_and_knows_its_training_samples(stored):
    model = load_model(stored / "model.npz")
    assert model.digest() == Run(stored / "replay").plan().digests["model"]
    planned = host.calibrate(out=stored / "new", model=stored / "model.npz", twin_samples=60, plan_only=True)
    assert planned.plan.left_out["trained_on"] == 2_000
