"""On real radios: `pytest -m hardware --pluto-uri URI [--pluto-rx-uri URI]`. These transmit."""

import pytest

import host
from host.bench.radios import open_burst_link
from host.bench_file import load_config
from tests.drivers.air import random_lanes, residual_db

pytestmark = [pytest.mark.hardware, pytest.mark.libiio]


@pytest.fixture
def bench(pytestconfig):
    return {"uri": pytestconfig.getoption("--pluto-uri"), "rx_uri": pytestconfig.getoption("--pluto-rx-uri")}


def test_the_doctor_is_content(bench):
    assert [check for check in host.doctor(**bench).checks if check.status == "failed"] == []


def test_chips_come_back_as_they_were_sent(bench):
    lanes = random_lanes(40)
    with open_burst_link(load_config(None, bench | {"link": "ideal"})) as link:
        heard, _ = link.carry(lanes, link.probe()[0].health.gain)
    assert residual_db(heard.lanes, lanes).max() < -20


def test_a_calibration_is_certified(bench, tmp_path):
    certificate = host.calibrate(
        out=tmp_path, npu="native", samples=500, twin_samples=250, **bench
    ).certificate
    assert certificate.certified and not certificate.frames_lost
