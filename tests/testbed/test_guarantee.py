import runpy
from pathlib import Path

import pytest

from benchmarks.guarantee import TWINS, consistent, count_violations
from host.bench_file import load_config


@pytest.mark.parametrize("twin", TWINS)
def test_certificates_of_the_real_link_are_seldom_wrong_whatever_the_twin(twin):
    config = load_config(None, {"twin_samples": 250, "alpha": 0.2, **TWINS[twin]})
    found = count_violations(config, samples=300, draws=1, repeats=500)
    assert consistent(found.any_setting, 500, config.delta)
    assert found.chosen <= found.any_setting <= found.unsplit
    if twin != "useless":
        assert found.certified == 500 and found.unsplit > found.any_setting


def test_the_example_on_another_link_keeps_its_promise():
    example = runpy.run_path(Path(__file__).parents[2] / "examples/transmit_power.py")
    assert 0.03 < example["true_loss"] <= 0.05
