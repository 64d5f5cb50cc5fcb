import csv
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import binomtest

import host
from host.cli import main
from testbed.calibration.intervals import confidence_intervals
from testbed.errors import InputError
from testbed.link.decision import LogLoss
from testbed.table import Table
from tests.host.conftest import QUICK, strict_json


def table_of(wrong, energy, blocks):
    zeros = np.zeros(len(wrong), int)
    columns = {"label": zeros, "level_db": zeros, "weight": zeros + 1.0, "block": blocks, "energy": energy}
    return Table(columns | {"scores": 2.0 * wrong[:, None]}, decide=1)


@pytest.mark.parametrize("errors", [0, 17, 200])
def test_independent_frames_get_the_exact_interval(errors):
    table = table_of(np.arange(200) < errors, np.ones(200), np.arange(200))
    for among in (1, 8):
        exact = binomtest(errors, 200).proportion_ci(1 - 0.05 / among)
        assert confidence_intervals(table, among)["loss"] == pytest.approx(tuple(exact))


def test_intervals_cover_the_truth_only_if_blocks_are_respected():
    rng, blocks, missed = np.random.default_rng(0), np.arange(600) // 10, np.zeros((2, 2))
    for _ in range(300):
        wrong, energy = (rng.random(60) < 0.2)[blocks], rng.normal(7, 1, 60)[blocks] + rng.normal(0, 0.3, 600)
        for case, known in enumerate((blocks, np.arange(600))):
            found = confidence_intervals(table_of(wrong, energy, known))
            missed[case] += [
                not found[name][0] <= true <= found[name][1] for name, true in (("loss", 0.2), ("energy", 7))
            ]
    assert missed[0].max() <= 0.09 * 300 and missed[1].min() > 0.3 * 300


def test_one_difference_is_named_and_is_fair(finished, tmp_path):
    other = host.calibrate(out=tmp_path / "=a_b & 50%", snr=14, seed=1, **QUICK)
    result = host.compare(finished, other, out=tmp_path / "out", format="svg")
    assert result.differences == {"seed": [0, 1], "channel.snr_db": [10, 14], "twin_channel.snr_db": [10, 14]}
    assert not result.warnings and "No real radio" in " ".join(result.notes)
    for row, run in zip(result.rows, (finished, other), strict=True):
        for name, own in row.measured.items():
            assert (
                own.low < own.mean == pytest.approx(getattr(run.certificate.measured, name))
                and own.mean < own.high
            )
    table, latex, figure = (file.read_text() for file in result.files)
    second = list(csv.DictReader(table.splitlines()))[1]
    assert (
        second["run"] == "'=a_b & 50%" and float(second["loss_high"]) == result.rows[1].measured["loss"].high
    )
    assert r"=a\_b \& 50\% & standalone" in latex and "No real radio" in latex and "No real radio" in figure


def test_an_unfair_comparison_says_so_wherever_it_goes(finished, finished_paper, tmp_path):
    arguments = ["compare", str(finished.run), str(finished_paper.run), "--out", str(tmp_path)]
    printed = " ".join(CliRunner().invoke(main, arguments).stdout.split())
    for words in ("no one of them explains", "only at equal loss", "given their timing and carrier"):
        assert words in printed and words in (tmp_path / "compare.tex").read_text()
    assert "alpha 0.1 0.2" in printed and (tmp_path / "compare.pdf").read_bytes().startswith(b"%PDF")


def test_a_refusal_has_no_numbers_and_like_names_are_told_apart(finished, tmp_path):
    refused = host.calibrate(out=tmp_path / "dead/run", snr=-15, **QUICK).run
    arguments = [
        str(shutil.copytree(finished.run, tmp_path / "live/run")),
        str(refused),
        "--out",
        str(tmp_path),
    ]
    rows = strict_json(CliRunner().invoke(main, ["compare", *arguments, "--json"]).stdout)["rows"]
    assert [(row["run"], len(row["measured"])) for row in rows] == [("live/run", 3), ("dead/run", 0)]
    assert "not certified" in (tmp_path / "compare.tex").read_text()


def test_a_second_certificate_is_known_by_its_own_alpha(run):
    result = host.compare(run, host.resume(run, alpha=0.2))
    assert result.differences == {"alpha": [0.1, 0.2], "promise.loss": [0.1, 0.2]}
    assert "share their captures" in result.warnings[-1] and result.rows[0].run == "run"


def test_an_exploration_is_named_and_only_its_own_run_shares_its_captures(finished, finished_ideal, tmp_path):
    explored = host.explore(finished, out=tmp_path, parts={"score": LogLoss()})
    for other, shared in ((finished, True), (finished_ideal, False)):
        warnings = " ".join(host.compare(explored, other).warnings)
        assert "exploration is no certificate" in warnings and ("share their captures" in warnings) == shared


def test_bad_input_is_named(finished, tmp_path):
    for runs, settings, message in (
        ([finished], {}, "from 2 to"),
        ([finished, tmp_path / "none"], {}, "none"),
        ([finished, finished], {"format": "jpg"}, "no figure format"),
    ):
        with pytest.raises(InputError, match=message):
            host.compare(*runs, **settings)
