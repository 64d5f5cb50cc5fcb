import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import host
from tests.recordings import write_part

ONE_PROMISE = {"each_class": False, "margin_db": 0, "phantoms": False}
QUICK = {"radio": "sim", "npu": "native", "samples": 600, "twin_samples": 250, "promise": ONE_PROMISE}
TESTBED = str(Path(sys.executable).with_name("testbed"))


def run_testbed(*arguments, **options):
    return subprocess.run(
        [TESTBED, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def edit(file, change):
    fields = json.loads(file.read_text())
    change(fields)
    file.write_text(json.dumps(fields))


def timeless(certificate):
    return certificate.model_dump(exclude={"seconds": True, "date": True, "conditions": {"Bursts"}})


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A finished replay run. Tests that change it take `run`."""
    return host.calibrate(out=tmp_path_factory.mktemp("finished"), **QUICK)


@pytest.fixture(scope="session")
def finished_ideal(tmp_path_factory):
    return host.calibrate(out=tmp_path_factory.mktemp("ideal"), link="ideal", **QUICK)


@pytest.fixture(scope="session")
def finished_paper(tmp_path_factory):
    return host.calibrate(out=tmp_path_factory.mktemp("paper"), method="paper", alpha=0.2, **QUICK)


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished.run, tmp_path / "run")


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    root = tmp_path_factory.mktemp("recordings")
    return write_part(write_part(root, "Train", 400), "Test", 100)


@pytest.fixture(scope="session")
def certified(tmp_path_factory):
    """The folder of a run that a stream can use."""
    return host.calibrate(out=tmp_path_factory.mktemp("certified"), link="standalone", **QUICK).run
