import runpy
from pathlib import Path

import pytest

from benchmarks.guarantee import TWINS, World, consistent
from host.bench_file import load_config

REPEATS = 100


@pytest.mark.parametrize("twin", TWINS)
def test_certificates_of_the_real_link_are_seldom_wrong_whatever_the_twin(twin):
    promise = {"phantoms": 0.05, "margin_db": 5}
    small = {"twin_samples": 250, "samples": 500, "alpha": 0.2, "shortlist": 4, "promise": promise}
    world = World(load_config(None, small | TWINS[twin]), draws=1)
    _, wrong, certified = world.violations(REPEATS)
    assert consistent(wrong, REPEATS, 0.05)
    if twin == "matched":
        assert certified > 0.9 * REPEATS
        assert not consistent(world.violations(REPEATS, world.without(" dB"))[1], REPEATS, 0.05)


def test_the_example_on_another_link_keeps_its_promise():
    example = runpy.run_path(Path(__file__).parents[2] / "examples/transmit_power.py")
    assert 0.03 < example["true_loss"] <= 0.05
