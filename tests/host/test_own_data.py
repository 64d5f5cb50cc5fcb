"""What builds on a run whose classes have names, and whose samples are clips of recordings of unequal length."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import host
from host.terminal.summaries import summarise_dry_run
from testbed.calibration.blocks import betting
from testbed.errors import InputError
from testbed.networks.model import load_model
from tests.host.pages import Page, column, table
from tests.recordings import write_part

NAMES = ("<b>zero & $x^$", "=one", "二", *(f"digit {label}" for label in range(3, 10)))
LONG = 40  # Clips of the one long `Test` recording, all under the wrong class.


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """The shipped model with named classes. `Train` has two clips a recording, and `Test` one."""
    root = tmp_path_factory.mktemp("own")
    for part, count, clips in (("Train", 400, 2), ("Test", 2 * LONG, 1)):
        for index, file in enumerate(sorted(write_part(root / "flat", part, count).glob(f"{part}/*/*"))):
            label, recording = int(file.parent.name), f"{part} {index // clips}"
            if part == "Test" and index % 2:
                label, recording = (label + 5) % 10, "long"
            folder = root / "data" / part / NAMES[label] / recording
            folder.mkdir(parents=True, exist_ok=True)
            file.rename(folder / file.name)
    model = load_model("nmnist")
    shape = model.shape.model_copy(update={"class_names": NAMES})
    named = replace(model, header=model.header.model_copy(update={"architecture": shape}))
    (root / "model.npz").write_bytes(named.to_bytes())
    return {"data": root / "data", "model": root / "model.npz", "npu": "native"}


@pytest.fixture(scope="module")
def calibrated(bench, tmp_path_factory):
    return host.calibrate(out=tmp_path_factory.mktemp("run"), samples=100, alpha=0.3, keep_iq=True, **bench)


def test_the_report_names_the_classes_and_counts_recordings(calibrated, tmp_path):
    host.report(calibrated.run, tmp_path, format="svg")
    page, classes = Page(calibrated.report), table(tmp_path, "coverage")
    assert (
        "70% of a recording's clips, on average over recordings" in page.text
        and "200 clips of 100" in page.text
    )
    allowed = int(re.search(r"pass mark is (\d+) errors in 100 recordings", page.text)[1])
    level = 0.05 / len(calibrated.certificate.tested)
    assert betting(allowed, 100, 0.3) <= level < betting(allowed + 1, 100, 0.3)
    assert "Clopper" not in page.text and not any(row["low"] or row["high"] for row in classes)

    assert [row["class"] for row in classes] == [NAMES[0], "'=one", *NAMES[2:]]
    assert f"The lowest is class {NAMES[np.nanargmin(column(classes, 'coverage'))]}," in page.text
    assert ">&lt;b&gt;zero &amp; $x^$<" in (tmp_path / "coverage.svg").read_text(encoding="utf-8")
    assert {"true_class", "best_other"} < table(tmp_path, "packet")[0].keys()


def test_letters_that_a_figure_cannot_draw_get_one_message(calibrated, tmp_path, caplog, recwarn):
    host.report(calibrated.run, tmp_path, format="png")
    assert caplog.text.count("font lacks") == 1 and not recwarn


def test_the_monitor_draws_recordings_evenly_as_the_certificate_counts_them(calibrated):
    """Half of the clips are errors, and all of those are of one recording."""
    state = host.monitor(calibrated.run, frames=500, radio="sim")
    assert (state.samples, state.recordings) == (2 * LONG, LONG + 1)
    assert state.loss < 0.3 and not state.alarm


def test_a_dry_run_counts_each_recording_once(bench):
    result = host.dry_run(**bench)
    assert result.accuracy > 0.8 and "80 clips of 41 unseen" in summarise_dry_run(result)


def test_exported_frames_are_labelled_by_name(calibrated, tmp_path):
    meta = json.loads(host.export_sigmf(calibrated.run, tmp_path / "capture").meta.read_bytes())
    assert {each["core:label"] for each in meta["annotations"]} - {"no signal"} == {
        f"class {name}" for name in NAMES
    }


def test_the_papers_figures_refuse_clips(bench, tmp_path, monkeypatch):
    monkeypatch.setattr("host.commands.reproduce.ALPHAS", (0.3,))
    with pytest.raises(InputError, match="take independent samples"):
        host.reproduce(data=bench["data"], model=bench["model"], out=tmp_path / "figures")
    assert not (tmp_path / "figures").exists()
