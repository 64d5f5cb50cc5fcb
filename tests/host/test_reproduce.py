import csv
from statistics import median

import matplotlib.image
import pytest

import host
from host.terminal.reproduction import summarise_reproduction
from testbed.errors import InputError
from tests.recordings import write_part


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_part(write_part(tmp_path_factory.mktemp("recordings"), "Train", 820), "Test", 50)


@pytest.fixture(scope="module")
def reproduced(root, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("testbed.experiments.paper.TWIN_PATHS", (1,))
        return host.reproduce(data=root, out=tmp_path_factory.mktemp("paper"), repeats=5, draws=1)


def read(reproduced, name):
    with (reproduced.folder / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_figure_5_tests_the_front_that_calibrate_plans(reproduced, root, tmp_path):
    settings = {"data": root, "method": "paper", "alpha": 0.2, "twin_channel": "tdl-a", "npu": "native"}
    plan = host.calibrate(out=tmp_path, plan_only=True, **settings).plan
    grid = read(reproduced, "figure5")
    front = sorted((row for row in grid if row["order"]), key=lambda row: int(row["order"]))
    assert len(grid) == 150 and plan.samples == reproduced.provenance.samples
    assert [tuple(float(row[name]) for name in ("sense", "wake", "decide")) for row in front] == [
        (levels.sense, levels.wake, levels.decide) for levels in plan.candidates
    ]
    passed = [row for row in front if row["passed"] == "True"]
    assert passed == front[: len(passed)]
    assert [row for row in grid if row["chosen"] == "True"] == [
        min(passed, key=lambda row: float(row["on_air_objective"]))
    ]


def test_the_summary_follows_from_every_calibration(reproduced):
    summary, tables = read(reproduced, "summary"), {n: read(reproduced, f"figure{n}") for n in "67"}
    schemes = {"conventional top-2", "split conformal", "plain LTT", "always-on DT-LTT", "DT-LTT", "replay"}
    assert {row["scheme"] for row in tables["6"]} == schemes
    assert {row["twin_paths"] for row in tables["7"]} == {"1", "matched"}
    for box in summary:
        keys = "scheme", "alpha", "gamma", "twin_paths"
        own = [row for row in tables[box["figure"]] if all(row[key] == box[key] for key in keys)]
        assert len(own) == int(box["repeats"]) == (1 if "top-2" in box["scheme"] else 5)
        assert int(box["violations"]) == sum(float(row["loss"]) > float(box["alpha"]) for row in own)
        for name in ("loss", "energy", "set_size", "test_loss", "frames_on_air"):
            assert float(box[f"median_{name}"]) == median(float(row[name]) for row in own)
    assert {row["energy"] for row in tables["6"] if row["scheme"] == "always-on DT-LTT"} <= {"60.0", "0.0"}
    assert all(scheme in summarise_reproduction(reproduced) for scheme in schemes)
    assert all(matplotlib.image.imread(reproduced.folder / f"figure{n}.png").std() > 0 for n in "567")


@pytest.mark.parametrize(
    ("choices", "message"),
    [({"repeats": 0}, "--repeats"), ({"draws": 101}, "--draws"), ({"figure_format": "bmp"}, "Choose pdf")],
)
def test_bad_choices_are_refused(tmp_path, choices, message):
    with pytest.raises(InputError, match=message):
        host.reproduce(out=tmp_path / "out", **choices)


def test_too_few_recordings_and_a_full_folder_are_refused(recordings, tmp_path):
    with pytest.raises(InputError, match="at least 600"):
        host.reproduce(data=recordings, out=tmp_path / "out")
    with pytest.raises(InputError, match="not empty"):
        host.reproduce(out=recordings)
