"""Tests declare the equipment that they need, with the markers `libiio` and `hardware`."""

import os
import signal

import pytest

from drivers.pluto.finding import load_libiio
from testbed.errors import BenchError


def pytest_addoption(parser):
    parser.addoption("--pluto-uri", help="Run the hardware tests on this Pluto, cabled through 30 dB.")
    parser.addoption("--pluto-rx-uri", help="A second Pluto, which receives in the hardware tests.")


def pytest_configure(config):
    # Tests start hundreds of processes, and without bytecode each spends seconds compiling the libraries.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # A shell's background job ignores these, and so would every process that a test sends them to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    config.addinivalue_line("markers", "hardware: transmits on a Pluto; deselected without --pluto-uri")
    config.addinivalue_line("markers", "libiio: needs the libiio library; skipped without it")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--pluto-uri"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("hardware")])
        items[:] = [item for item in items if not item.get_closest_marker("hardware")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("libiio"):
        try:
            load_libiio()
        except BenchError as error:
            pytest.skip(str(error))


@pytest.fixture(autouse=True)
def no_discovery(monkeypatch):
    """No test looks for radios, even by mistake."""
    monkeypatch.setattr("drivers.pluto.finding.scan_usb", lambda: pytest.fail("A test scanned for radios."))
