"""What the report says and draws."""

import base64
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import binom

import host
from drivers.pluto.unit import EMULATED, HARDWARE, UNVERIFIED
from host.bench_file import load_config
from host.cli import main
from host.reporting.charts import styled
from host.reporting.evidence import gather
from host.reporting.frame import timeline
from host.reporting.page import describe_equipment
from host.runs.finished import Finished
from host.runs.run import Run
from testbed.batches import untracked
from testbed.calibration.goals import percent
from testbed.errors import InputError
from testbed.link.impulses import RakeReceiver
from testbed.link.wake_up import Correlator
from testbed.links import Link
from testbed.parts import Score
from testbed.path import SimRadio
from testbed.protocols import Heard
from testbed.thresholds import Threshold
from tests.host import conftest
from tests.host.conftest import edit, strict_json
from tests.host.pages import Page, column, table

QUICK = conftest.QUICK | {"link": "ideal"}  # test_standalone.py has the figure of a packet.
FIGURES = [
    "pareto",
    "twin_against_air",
    "timeline",
    "scores",
    "wake_ups",
    "set_sizes",
    "coverage",
    "reliability",
]


@pytest.fixture
def finished(finished_ideal):
    return finished_ideal


def test_a_calibration_writes_a_report_that_needs_nothing_else(finished):
    page, energy = Page(finished.run / "report.html"), finished.certificate.measured.energy
    certificate = finished.certificate
    heading = (
        f"Calibration {finished.run.name}: certified No real radio: a simulation. The fading was emulated."
    )
    assert f"{heading} Sent on {certificate.date}" in page.text
    assert "at least 90% of frames, with 95% confidence." in page.text
    assert f"{1 - energy / 60:.1%} saved" in page.text and f"{certificate.empty:.1%} empty" in page.text
    worst = max(certificate.class_loss, key=certificate.class_loss.get)
    assert f"{certificate.class_loss[worst]:.1%} loss in the worst class, which is {worst}." in page.text
    assert f"Candidate {certificate.shown + 1} won because it costs the least" in page.text
    assert f"classes = {certificate.measured.objective(10):.2f}." in page.text
    assert page.figures == FIGURES and not page.tags & {"script", "link"}
    allowed = int(re.search(r"pass mark is (\d+) errors in 600", page.text)[1])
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
    renamed = result.report.read_bytes().replace(result.run.name.encode() + b": cert", b"moved: cert")
    assert (moved / "report.html").read_bytes() == renamed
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
    scores = table(figures, "scores")
    assert set(column(scores, "decide")) == {certificate.thresholds.decide}
    answer = [row["class"] for row in scores if float(row["score"]) <= certificate.thresholds.decide]
    assert answer == [row["class"] for row in scores if row["in_answer"] == "1"]
    assert f"The answer was {{{', '.join(answer)}}}" in Page(result.report).text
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
    assert not re.search("at least 90%|% saved|chosen thresholds|promise covers|won because", page.text)
    assert page.text.count(channel.name) >= 4 and "script" not in page.tags
    with pytest.raises(InputError, match="no promise to watch"):
        host.monitor(result.run)


@pytest.mark.parametrize(
    ("channel", "receiver", "words"),
    [
        ("none", HARDWARE, "Real radio hardware (ADALM-Pluto). No fading was emulated."),
        ("tdl-a", HARDWARE, "Real radio hardware (ADALM-Pluto). The fading was emulated."),
        ("none", EMULATED, "No real radio: an emulated Pluto."),
        ("none", UNVERIFIED, "Not known to be a real radio: a Pluto that may be an emulator."),
    ],
)
def test_only_hardware_at_both_ends_is_called_a_real_radio(channel, receiver, words):
    config = load_config(None, {"uri": "ip:127.0.0.1:1", "channel": channel})
    assert describe_equipment(config, {"tx_device": HARDWARE, "rx_device": receiver}).startswith(words)


def test_each_promise_and_each_measured_level_is_shown(tmp_path):
    promise = {"levels_db": [-2, 4], "phantoms": False}
    result = host.calibrate(out=tmp_path / "run", **QUICK | {"samples": 400, "promise": promise})
    page, certificate = Page(host.report(result.run, tmp_path, format="svg").file), result.certificate
    promises, levels = {own.name: own for own in certificate.promises}, table(tmp_path, "levels")
    assert column(levels, "level_db").tolist() == [-2, 0, 4]
    for row, where in zip(levels, (" at -2 dB", "", " at +4 dB"), strict=True):
        loss, each = promises["loss" + where], promises["each_class" + where]
        assert float(row["loss"]) == pytest.approx(loss.measured)
        assert float(row["worst_class_loss"]) == pytest.approx(each.measured)
        assert f"{loss.statement} 10% {loss.measured:.1%} certified" in page.text
        assert f"20% {each.measured:.1%} NOT certified: it needs {each.samples_needed:,} samples" in page.text
    assert "too few samples to certify 3 others" in page.text
    assert all(f"{subject} {text}" in page.text for subject, text in certificate.conditions.items())
    assert "margin: 2 dB" in (tmp_path / "levels.svg").read_text(encoding="utf-8")


def test_a_dead_link_is_no_success_and_says_what_would_have_passed(tmp_path):
    settings = QUICK | {"samples": 200, "twin_samples": 100, "channel": {"snr_db": -5}, "gamma": 40}
    result = host.calibrate(out=tmp_path, **settings)
    text = Page(result.report).text
    assert f"FAILED: {percent(result.certificate.promises[0].nearest)} would pass" in text
    assert not re.search(": certified|% saved|chosen t|won because|promise covers", text)


@pytest.mark.parametrize("certified", [True, False])
def test_format_1_promises_nothing_of_answers_that_say_nothing(tmp_path, monkeypatch, certified):
    """Its certificates have no date and no classes' losses, and even a refusal's scope says what is covered."""
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "format-1.zip", tmp_path)
    run = tmp_path / "replay"
    if certified:
        for module in ("host.wording", "host.reporting.candidates"):
            monkeypatch.setattr(f"{module}.is_informative", lambda *_: False)
    else:
        never = {"sense": "inf", "wake": "inf", "decide": "inf", "stop": None}
        edit(run / "certificate.json", lambda fields: fields.update(certified=False, thresholds=never))
    text = Page(host.report(run).file).text
    assert "The promise covers" in Run(run).certificate().scope
    assert not re.search(r": certified|% saved|chosen t|won because|promise covers|at least \d+%", text)
    assert ("of no use" in text) == certified and ("never wake" in text) != certified
    sent = max(np.load(batch)["span"][1] for batch in (run / "batches").iterdir())
    assert f"Sent on {time.strftime('%Y-%m-%d', time.gmtime(sent))}" in text and "in the worst class" in text


def test_twin_and_air_are_read_on_the_certificates_side_of_a_tie(tmp_path):
    result = host.calibrate(out=tmp_path / "run", alpha=0.02, **QUICK | {"samples": 1500})
    text, certificate = Page(host.report(result.run, tmp_path, format="svg").file).text, result.certificate
    chosen = table(tmp_path, "twin_against_air")[certificate.shown]
    assert float(chosen["set_size_air"]) == certificate.measured.set_size
    # λd may lie among scores that nearly tie, so that neither of its neighbours gives the certificate's own sets.
    evidence, read = gather(Finished.open(result.run), untracked), float(chosen["decide_twin"])
    above = np.searchsorted(decides := evidence.twin.grid.decide, certificate.thresholds.decide)
    sizes = {decide: evidence.frames.at(decide).mean("set_size") for decide in decides[above - 1 : above + 1]}
    assert read == min(sizes, key=lambda decide: abs(sizes[decide] - certificate.measured.set_size))
    assert float(chosen["set_size_twin"]) == pytest.approx(sizes[read], rel=0.3)
    assert float(re.search(r"Thresholds .*? λd = (\S+) decide", text)[1]) == certificate.thresholds.decide


class TwoLevels(Correlator):
    """Its trace has a third axis, and its thresholds have names of their own."""

    def thresholds(self):
        return [Threshold("low", (0.5, 0.6), "<b>low</b>", "$x^{$"), Threshold("high", (9,), "high")]

    def measure(self, chips, state):
        trace, state = super().measure(chips, state)
        return np.dstack([trace, 2 * trace]), state

    def fires(self, trace, low, high):
        return (trace[..., 0] >= low) & (trace[..., 1] < high)


class Wrapping(RakeReceiver):
    """Its search gives no trace."""

    def search(self, chips, alarms):
        return {"pilots": super().search(chips, alarms)}

    def acquire(self, searched, alarms, **_):
        return super().acquire(searched["pilots"], alarms)


class Millions(Score):
    def scores(self, counts, steps):
        return 1e6 * (counts.max(axis=1, keepdims=True) - counts - 50.0)

    def decide(self):
        return Threshold("decide", 1e6 * np.arange(-50, -30), "a class is this near the best")


def test_an_exploration_with_a_users_parts_is_drawn_without_them_and_is_no_certificate(
    finished, tmp_path, monkeypatch, caplog
):
    parts = {"wake_up": TwoLevels(), "demodulator": Wrapping(), "score": Millions()}
    result = host.explore(finished.run, out=tmp_path / "tried", parts=parts, alpha=0.2)
    monkeypatch.delattr(Link, "of")
    page = Page(host.report(result.run, tmp_path, format="svg").file)
    assert result.certificate.certified and page.figures == FIGURES[:-1] and "leaves out" not in caplog.text
    assert "Exploration tried: not a certificate" in page.text and "passed on shared captures" in page.text
    assert not re.search("certified|confidence\\.|promise covers|is promised", page.text)
    assert "low: <b>low</b>" in page.text and "$x^{$ = 0." in page.text and "high = 9" in page.text
    steps = table(tmp_path, "timeline")
    assert np.array_equal(2 * column(steps, "wake_up_0"), column(steps, "wake_up_1"))
    assert "pilot_detector" not in steps[0] and column(table(tmp_path, "scores"), "score").min() == -5e7


def test_a_trace_may_have_several_ticks_to_a_step(finished):
    evidence = gather(Finished.open(finished.run), untracked)
    fine = evidence.timeline._replace(wake=np.arange(180.0))
    with styled():
        chart = timeline(replace(evidence, timeline=fine))
    columns = dict(zip(chart.header, zip(*chart.rows, strict=True), strict=True))
    assert columns["wake_up"][30] == 30 and columns["step"][30] == 10
    assert columns["active_inputs"][::3] == tuple(evidence.example.counts)
    assert {line.get_xdata()[-1] for line in chart.figure.axes[3].lines if len(line.get_xdata()) > 2} == {60}
