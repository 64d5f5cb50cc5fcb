import base64
import csv
import json
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import binom

import host
from drivers.pluto.unit import EMULATED, HARDWARE, UNVERIFIED
from host.bench_file import load_config
from host.cli import main
from host.reporting.charts import Chart
from host.reporting.page import emulation_note
from host.runs.run import Run
from testbed.errors import InputError
from testbed.path import SimRadio
from testbed.protocols import Heard
from tests.host.conftest import QUICK, strict_json

FIGURES = ["pareto", "twin_against_air", "timeline", "wake_ups", "set_sizes", "coverage", "reliability"]


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.links, self.figures, self._texts = set(), [], [], []
        self.feed(file.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.figures += [dict(attributes)["id"]] if tag == "figure" else []

    def handle_data(self, text):
        self._texts.append(text)


def table(folder, name):
    with (folder / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def edit(file, change):
    fields = json.loads(file.read_text())
    change(fields)
    file.write_text(json.dumps(fields))


def test_a_calibration_writes_a_report_that_needs_nothing_else(finished):
    page, energy = Page(finished.run / "report.html"), finished.certificate.measured.energy
    assert f"at least 90% of frames, with 95% confidence. {1 - energy / 60:.1%} saved" in page.text
    assert page.figures == FIGURES and not page.tags & {"script", "link"}
    allowed = int(re.search(r"promise on loss is (\d+) errors in 600", page.text)[1])
    assert binom.cdf(allowed, 600, 0.1) <= 0.05 / 8 < binom.cdf(allowed + 1, 600, 0.1)
    for link in page.links:
        kind, picture = link.split(",")
        assert kind == "data:image/svg+xml;base64"
        assert ElementTree.fromstring(base64.b64decode(picture)).tag.endswith("svg")


@pytest.mark.parametrize(("fixture", "kind"), [("finished", "svg"), ("finished_paper", "pdf")])
def test_a_moved_run_gives_the_same_report_and_tables_that_match_its_certificate(
    request, fixture, kind, tmp_path, monkeypatch
):
    result, figures = request.getfixturevalue(fixture), tmp_path / "figures"
    moved = shutil.copytree(result.run, tmp_path / "moved", ignore=shutil.ignore_patterns("*.html"))
    monkeypatch.delattr(SimRadio, "carry")
    monkeypatch.delattr("testbed.data.digits.Digits.__init__")
    arguments = ["report", str(moved), "--figures", str(figures), "--format", kind, "--json"]
    assert len(strict_json(CliRunner().invoke(main, arguments).stdout)["figures"]) == 2 * len(FIGURES)
    assert (moved / "report.html").read_bytes() == result.report.read_bytes()
    assert (figures / f"timeline.{kind}").read_bytes().startswith(b"%PDF" if kind == "pdf" else b"<?xml")

    certificate, measured = result.certificate, result.certificate.measured
    sizes, classes = table(figures, "set_sizes"), table(figures, "coverage")
    assert column(sizes, "set_size") @ column(sizes, "share") == pytest.approx(measured.set_size)
    assert column(classes, "coverage") @ column(classes, "samples") == pytest.approx(
        600 * (1 - measured.loss)
    )
    assert {row["outcome"]: float(row["share"]) for row in table(figures, "wake_ups")} == certificate.wake_ups
    (chosen,) = (row for row in table(figures, "pareto") if row["point"] == "chosen")
    assert [float(chosen[name]) for name in ("wake", "decide", "cost")] == pytest.approx(
        [certificate.thresholds.wake, certificate.thresholds.decide, measured.energy + 10 * measured.set_size]
    )
    both = table(figures, "twin_against_air")
    assert column(both, "energy_air").tolist() == [verdict.measured.energy for verdict in certificate.tested]
    for name in ("loss", "set_size"):
        assert column(both, f"{name}_air").tolist() == [
            getattr(own.measured, name) for own in certificate.tested
        ]
    twin = Run(moved).twin()
    energy = twin.energy[twin.grid.place(certificate.thresholds)].item()
    assert column(both, "energy_twin")[int(chosen["candidate"]) - 1] == energy


def test_a_second_certificate_has_a_report_of_its_own(finished, run):
    second = host.resume(run, alpha=0.2)
    assert second.report.name == "report-alpha0.2-gamma10.0.html"
    assert "at least 80% of frames" in Page(second.report).text and "is void if" in Page(second.report).text
    assert (run / "report.html").read_bytes() == finished.report.read_bytes()


def test_a_run_that_certified_nothing_promises_nothing_and_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.setattr(SimRadio, "carry", lambda radio, lanes, rng: Heard(lanes, np.ones(len(lanes), bool)))
    channel = tmp_path / "<script>$x^{$&amp;.npz"
    np.savez(channel, a=np.ones((1, 1)), tau=np.zeros((1, 1)))
    settings = QUICK | {"samples": 100, "twin_samples": 50, "channel": channel, "twin_channel": channel}
    result = host.calibrate(out=tmp_path / "run", **settings)
    page = Page(result.report)
    assert "Nothing was certified" in page.text and "The radio lost this frame" in page.text
    assert not re.search("at least 90%|% saved|chosen thresholds", page.text)
    assert page.text.count(channel.name) >= 4 and "script" not in page.tags
    with pytest.raises(InputError, match="no promise to watch"):
        host.monitor(result.run)


@pytest.mark.parametrize(
    ("channel", "receiver", "note"),
    [
        ("none", HARDWARE, ""),
        ("tdl-a", HARDWARE, ", on an emulated channel"),
        ("none", EMULATED, ", on an emulated channel"),
        ("none", UNVERIFIED, ", on a channel that may be emulated"),
    ],
)
def test_only_a_room_between_real_radios_is_not_called_emulated(channel, receiver, note):
    config = load_config(None, {"uri": "ip:127.0.0.1:1", "channel": channel})
    assert emulation_note(config, {"tx_device": HARDWARE, "rx_device": receiver}) == note


def test_a_failure_to_draw_loses_no_certificate(finished, run, monkeypatch, caplog):
    for name in ("certificate.json", "report.html"):
        (run / name).unlink()
    with monkeypatch.context() as broken:
        broken.delattr(Chart, "render")
        result = host.resume(run)
    assert result.certificate.tested == finished.certificate.tested and result.file.exists()
    assert result.report is None and "Try again with: testbed report" in caplog.text
    assert host.resume(run).report.exists()


@pytest.mark.parametrize(
    ("name", "harm", "message"),
    [
        ("certificate.json", None, "incomplete: it has no certificate yet"),
        ("twin.npz", None, "is missing, so the run is incomplete"),
        ("bench.json", b"", "bench.json is damaged"),
        ("twin.npz", b"PK", "twin.npz is damaged"),
        ("twin.npz", b"PK\5\6" + bytes(18), "twin.npz is damaged"),
        ("tables/000.npz", b"", "000.npz is damaged"),
        ("certificate.json", b"[]", "certificate.json is damaged"),
        ("certificate.json", lambda fields: fields.update(alpha=0.01), "certificate.json is damaged"),
        (
            "certificate.json",
            lambda fields: fields["thresholds"].update(decide=0.1),
            "certificate.json is damaged",
        ),
        (
            "certificate.json",
            lambda fields: fields["measured"].update(energy=1),
            "certificate.json is damaged",
        ),
        ("certificate.json", lambda fields: fields.update(format=3), "from a newer testbed"),
        ("request.json", lambda fields: fields.update(format=3, config=[]), "from a newer testbed"),
    ],
)
def test_a_run_is_called_incomplete_damaged_or_newer(finished, run, name, harm, message):
    if harm is None:
        (run / name).unlink()
    elif callable(harm):
        edit(run / name, harm)
    else:
        (run / name).write_bytes(harm)
    result = CliRunner().invoke(main, ["report", str(run)])
    assert result.exit_code == 2 and message in result.stderr.splitlines()[-1]
    assert (run / "report.html").read_bytes() == finished.report.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent", "is not a run"),
        ("plan.json", "is not a certificate"),
        (". --out plan.json", "must end in .html"),
        (". --figures plan.json", "Cannot make the folder"),
        (". --figures here --format gif", "Choose pdf, svg, png"),
        (". --format svg", "with --figures"),
    ],
)
def test_bad_input_gets_one_message(run, monkeypatch, arguments, message):
    monkeypatch.chdir(run)
    result = CliRunner().invoke(main, ["report", *arguments.split()])
    assert result.exit_code == 2 and message in result.stderr.splitlines()[-1]


def test_a_certificate_that_was_never_made_is_named(finished):
    with pytest.raises(InputError, match=r"There is no .*certificate-alpha0.3-gamma1.0.json. Make it with"):
        host.report(finished.run / "certificate-alpha0.3-gamma1.0.json")
