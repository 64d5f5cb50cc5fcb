import runpy
from pathlib import Path

import pytest

from benchmarks.guarantee import TWINS, consistent, count_violations, tabulate, untied
from host.bench_file import load_config


@pytest.mark.parametrize("twin", TWINS)
def test_certificates_of_the_real_link_are_seldom_wrong_whatever_the_twin(twin):
    config = load_config(None, {"twin_samples": 250, "alpha": 0.2, **TWINS[twin]})
    table, labels = tabulate(config, samples=300, draws=1)
    tied, tight = (count_violations(config, own, labels, 300, repeats=500) for own in (table, untied(table)))
    assert consistent(tied.any_setting, 500, config.delta) and consistent(
        tight.any_setting, 500, config.delta
    )
    if twin != "useless":
        assert tied.certified == 500 and not consistent(tight.unsplit, 500, config.delta)


def test_the_example_on_another_link_keeps_its_promise():
    example = runpy.run_path(Path(__file__).parents[2] / "examples/transmit_power.py")
    assert 0.03 < example["true_loss"] <= 0.05
