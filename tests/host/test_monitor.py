import math

import pytest
from click.testing import CliRunner

import host
from host.cli import main
from host.terminal.monitor import LiveView
from tests.host.conftest import QUICK, strict_json


def command(run, arguments):
    return CliRunner().invoke(main, ["monitor", str(run), *arguments.split()])


def test_a_steady_link_ends_with_status_0(finished):
    result = command(finished.run, "--frames 610 --json")
    state = strict_json(result.stdout)
    assert result.exit_code == 0 and state["frames"] == 610 and state["certified_link"] and not state["alarm"]
    assert state["decide"] == finished.certificate.thresholds.decide
    assert state["energy"] == pytest.approx(finished.certificate.measured.energy, rel=0.2)


def test_an_endless_watch_stops_with_status_4_soon_after_the_snr_falls(finished):
    result = command(finished.file, "--snr-drop 15 --drop-after 300 --json")
    state = strict_json(result.stdout)
    assert result.exit_code == 4 and 300 < state["alarm_frame"] <= state["frames"] == 550
    assert f"DRIFT ALARM at frame {state['alarm_frame']}." in result.stderr
    assert not state["certified_link"] and "weakened by 15 dB" in state["link"]


def test_adapting_returns_the_loss_to_alpha_and_still_raises_the_alarm(tmp_path):
    """No λd answers a packet that the standalone receiver never heard, so this takes the ideal one."""
    run = host.calibrate(
        out=tmp_path, link={"name": "ideal", "trigger": "cusum", "answers_asleep": True}, **QUICK
    )
    assert run.certificate.thresholds.decide < math.log(10)  # Above that, an unheard frame is no loss.
    state = host.monitor(run, frames=3_500, snr_drop=12, drop_after=0, adapt=True)
    assert state.frames == 3_500 and state.alarms > 1 and state.loss_unadapted > 0.2
    assert state.recent.loss == pytest.approx(0.1, abs=0.02)


def test_it_warns_where_unheard_frames_are_answered_with_every_class(tmp_path, caplog):
    link = {"name": "ideal", "answers_asleep": True}
    run = host.calibrate(out=tmp_path, link=link, alpha=0.025, **QUICK)
    assert run.certificate.thresholds.decide > math.log(10)
    assert not host.monitor(run, frames=50).alarm and "may raise no alarm" in caplog.text


def test_ctrl_c_prints_the_result_so_far(finished, monkeypatch):
    def show(view, state, original=LiveView.show):
        original(view, state)
        raise KeyboardInterrupt

    monkeypatch.setattr(LiveView, "show", show)
    result = command(finished.run, "--adapt")
    words = " ".join(result.stdout.split())
    assert result.exit_code == 130 and "250, drawn with replacement" in words
    assert "in place of the certificate's promise" in words


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--frames 0", "at least 1"),
        ("--snr-drop 6", "Say when"),
        ("--snr-drop -6 --frames 10", "above 0"),
        ("--snr-drop nan --frames 10", "above 0"),
        ("--snr-drop 600 --frames 10", "at most 100"),
        ("--snr-drop 6 --frames 10 --drop-after 10", "below --frames"),
        ("--drop-after 5", "by how much"),
    ],
)
def test_bad_input_gets_one_message(finished, arguments, message):
    result = command(finished.run, arguments)
    assert result.exit_code == 2 and message in result.stderr and not result.stdout


def test_by_default_a_link_that_falls_silent_raises_the_alarm(finished_ideal):
    state = host.monitor(finished_ideal.run, frames=50, snr_drop=30, drop_after=0)
    assert state.alarm and state.loss > 0.9
