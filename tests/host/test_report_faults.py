"""`report` on a run that is damaged or incomplete, on bad input, and when drawing fails."""

import pytest
from click.testing import CliRunner

import host
from host.cli import main
from testbed.errors import InputError
from tests.host.conftest import edit
from tests.host.pages import Page


def test_a_figure_that_cannot_be_drawn_costs_only_itself(finished, run, monkeypatch, caplog):
    monkeypatch.delattr("host.reporting.packet.strips")
    page = Page(host.report(run).file)
    assert page.figures == [name for name in Page(finished.report).figures if name != "packet"]
    assert "could not be drawn" in page.text and "leaves out its figure packet" in caplog.text


def test_a_failure_to_draw_loses_no_certificate(finished, run, monkeypatch, caplog):
    for name in ("certificate.json", "report.html"):
        (run / name).unlink()
    with monkeypatch.context() as broken:
        broken.delattr("host.commands.report.render_page")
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
