"""`battery`, and the same ledger in a stream's status and in the report."""

import numpy as np
import pytest
from click.testing import CliRunner

import host
from host.cli import main
from tests.host.streaming.conftest import EVENTS


def test_the_ledger_adds_up_and_agrees_with_a_stream(certified, events):
    idle, busy = (host.battery(certified, events_per_hour=rate).ledger for rate in (0, 3600 * EVENTS / 19))
    assert idle.receiver.watts == pytest.approx(99.5e-6, rel=1e-3)
    assert idle.receiver.days == pytest.approx(0.225 * 3 / 99.5e-6 / 24, rel=1e-3)
    assert idle.always_on.days == pytest.approx(0.225 * 3 / 13.8e-3 / 24, rel=1e-3)
    stream = host.run(certified, events)
    list(stream)
    status = stream.status
    assert busy.sensor.items["pulses"] == pytest.approx(status.sensor.duty_cycle * 14.4e-3, rel=0.01)
    on = sum(status.battery.receiver.items[own] for own in ("start_ups", "main_receiver", "false_wake_ups"))
    assert on == pytest.approx(status.receiver.duty_cycle * 13.8e-3)
    assert busy.receiver.items["main_receiver"] == pytest.approx(
        status.battery.receiver.items["main_receiver"], rel=0.3
    )
    larger = host.battery(certified, events_per_hour=0, mah=450, power={"wake_receiver_watts": 0}).ledger
    assert larger.receiver.days == pytest.approx(2 * 99.5 / 4.5 * idle.receiver.days, rel=0.01)
    assert "This is a model" in CliRunner().invoke(main, ["battery", str(certified)]).stdout


def test_the_report_plots_the_ledger_against_the_event_rate(certified, tmp_path):
    host.report(certified, tmp_path, format="svg", out=tmp_path / "report.html")
    table = np.genfromtxt(tmp_path / "battery.csv", delimiter=",", names=True)
    ledger = host.battery(certified, events_per_hour=table["events_per_hour"][12]).ledger
    assert table["sensor_days"][12] == pytest.approx(ledger.sensor.days, rel=1e-3)
    assert np.all(np.diff(table["sensor_days"]) < 0) and np.all(
        table["receiver_days"] > 50 * table["always_on_days"]
    )


def test_listening_windows_save_the_wake_up_receivers_power(certified, events):
    stream = host.run(certified, events, windows=0.1)
    heard, status = list(stream), stream.status
    assert len(heard) >= 15 and (awake := status.receiver.sensors[0].awake) < 0.6
    assert status.battery.receiver.items["wake_up_receiver"] == pytest.approx(95e-6 * awake)
