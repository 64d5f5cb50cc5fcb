"""The real driver, through pyadi-iio and libiio, on the emulated device."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from drivers.pluto import finding, unit
from drivers.pluto.finding import scan_usb
from drivers.pluto.lock import device_lock
from drivers.pluto.settings import PlutoSettings
from drivers.pluto.sides import open_plutos
from drivers.pluto.signals import ENDINGS, unwinding_on_signals
from drivers.sampled import SampledRadio, differences
from drivers.virtual_pluto.attributes import ADC
from drivers.virtual_pluto.buffers import RxBuffer
from testbed.errors import BenchError, InputError
from testbed.link.channel import Channel
from testbed.link.signals import SILENT, Pulses
from testbed.link.wake_up import wake_trace
from testbed.link.waveform import wake_code
from testbed.networks.settings import Architecture
from testbed.settings import ChannelSettings, LinkSettings
from tests.drivers.air import random_lanes, residual_db
from tests.drivers.benches import emulated, is_silent, linked
from tests.links import exchange
from tests.waiting import eventually

pytestmark = pytest.mark.libiio

# A script that is left transmitting.
PLAYING = """
import sys, time
import numpy as np
from drivers.pluto.settings import PlutoSettings
from drivers.pluto.sides import open_plutos
with open_plutos(sys.argv[1], None, PlutoSettings()) as (transmitter, _):
    transmitter.play(np.full(1024, 0.5, np.complex64))
    print("playing", flush=True)
    time.sleep(60)
"""


@contextmanager
def playing(server, **options):
    command = [sys.executable, "-c", PLAYING, server.uri]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as script:
        try:
            assert script.stdout.readline() == b"playing\n"
            yield script
        finally:
            script.kill()


@pytest.mark.parametrize("ppm", [-25, 25])
@pytest.mark.parametrize("frames", [10, 40])
def test_two_units_50_ppm_apart_leave_a_residual_under_30_db(ppm, frames):
    lanes = random_lanes(frames)
    with emulated(2, ppm=ppm) as servers, linked(servers) as link:
        heard, _ = link.carry(lanes, link.probe()[0].health.gain)
    assert heard.health.clock_ppm == pytest.approx(-2 * ppm, abs=0.5)
    assert heard.health.carrier_hz == pytest.approx(2 * ppm * 2450, rel=0.01)
    assert residual_db(heard.lanes, lanes).max() < -30


def test_the_markers_tell_the_wake_up_detector_nothing():
    shape, settings = Architecture(), LinkSettings(name="paper")
    chips = np.full((20, 60, 11), SILENT, np.int16)
    for frame in range(10):
        chips[frame, 5 * frame : 5 * frame + settings.wake_steps, -1] = wake_code(shape, settings)
    with emulated(2) as servers, linked(servers) as link:
        flat = ChannelSettings(name="none", add_noise=False)
        radio = SampledRadio(flat, link, keep_iq=True)
        capture = exchange(radio, Pulses(chips, 32, 2), Channel(flat, 2, 11), np.random.default_rng(0))
    trace = wake_trace(capture.chips[:, 0], shape, settings)
    assert capture.chips.shape[2] == 60 * 32
    assert np.array_equal(np.diff(trace[:10].argmax(axis=1)), [5] * 9)
    assert trace[:10].max(axis=1) == pytest.approx(1, abs=0.1)
    assert trace[10:].max() < 0.06
    # Wherever the signal is, and whether or not there is one, the markers keep their pitch.
    assert np.ptp(capture.raw[0].spans[:, 0, 1]) <= 1


def test_it_reports_what_the_device_took():
    with emulated() as servers, linked(servers, tx_gain_db=-20.1, rx_gain_db=33.4) as link:
        sending, receiving = link.transmitter.describe(), link.receiver.describe()
        assert sending["frequency_hz"] == round(servers[0].unit.values["tx_lo"]) != 2_450_000_000
    assert (sending["gain_db"], receiving["gain_db"], receiving["gain_control"]) == (-20.25, 33, "manual")
    assert (sending["serial"], sending["firmware"]) == ("virtual-1", "virtual")


@pytest.mark.parametrize(
    ("uri", "attributes", "hardware"),
    [
        ("usb:1.2.5", {}, True),
        ("ip:bench", {"ip,ip-addr": "127.0.0.1"}, False),
        ("ip:127.0.0.1:1234", {}, False),
        ("ip:bench", {"emulator": "any"}, False),
    ],
)
def test_only_a_device_that_cannot_be_an_emulator_here_is_called_hardware(uri, attributes, hardware):
    assert (unit._identify(uri, attributes)["device"] == unit.HARDWARE) == hardware


def test_a_tone_left_on_is_silenced_at_the_start_even_on_the_receiving_unit():
    with emulated(2, faults=["dds-tone"], channels=2) as servers:
        assert not is_silent(servers[1])
        with linked(servers) as link:
            assert is_silent(servers[1])
            assert link.listen(10_000).var() < 1e-5
        assert all(map(is_silent, servers))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_it_is_silenced_after_an_exception_and_cannot_play_again(failure):
    with emulated() as servers:
        with pytest.raises(failure), linked(servers) as link:
            link.transmitter.play(np.ones(64, np.complex64))
            raise failure
        with pytest.raises(BenchError, match="closed"):
            link.probe()
        assert is_silent(servers[0])


def test_it_is_silenced_after_restarting_unnoticed():
    with emulated(faults=["dds-tone"]) as (server,):
        with linked([server]):
            server.unplug()
            server.plug_in()
        assert is_silent(server)


def assert_a_plain_script_works(sending, receiving):
    """As in pyadi-iio's own example: it sets frequencies and a gain, sends a tone, and streams."""
    import adi

    tx, rx = adi.Pluto(sending.uri), adi.Pluto(receiving.uri)
    tx.tx_lo = rx.rx_lo = 2_450_000_000
    quiet = rx.rx()
    assert rx.rx_hardwaregain_chan0 == 71 and np.abs(np.fft.fft(quiet - quiet.mean())).max() < 100 * len(
        quiet
    )
    rx.rx_destroy_buffer()
    tx.tx_cyclic_buffer, tx.tx_hardwaregain_chan0 = True, -30
    tx.tx(2**14 * np.exp(2j * np.pi * np.arange(1024) / 8))
    heard = rx.rx()
    assert abs(np.vdot(heard[:-2], heard[2:]).imag) > 0.9 * np.vdot(heard, heard).real
    assert set(receiving.unit.kernel_buffers.values()) == {4}
    rx.rx_destroy_buffer()
    tx.tx_destroy_buffer()


@pytest.mark.parametrize("units", [1, 2])
def test_after_a_run_each_unit_is_silent_and_works_for_a_plain_script(units):
    children = psutil.Process().children()
    with emulated(units, ppm=0) as servers:
        with linked(servers) as link:
            link.probe()
        assert all(map(is_silent, servers)) and psutil.Process().children() == children
        assert_a_plain_script_works(servers[-1], servers[0])
        assert_a_plain_script_works(servers[0], servers[-1])


def test_sigquit_silences_it_before_the_process_ends():
    with emulated() as (server,), playing(server) as script:
        assert not is_silent(server)
        script.send_signal(signal.SIGQUIT)
        assert script.wait(30) == 128 + signal.SIGQUIT
        assert is_silent(server)


@pytest.mark.parametrize("number", [*ENDINGS, signal.SIGTSTP], ids=lambda number: number.name)
def test_other_signals_unwind_too_and_ctrl_z_is_refused(number, caplog):
    before = signal.signal(number, signal.SIG_DFL)
    try:
        with unwinding_on_signals():
            signal.raise_signal(number)
        assert number == signal.SIGTSTP and "Ctrl-Z" in caplog.text
    except SystemExit as ending:
        assert ending.code == 128 + number
    finally:
        assert signal.signal(number, before) == signal.SIG_DFL


def test_after_sigkill_the_keeper_stops_a_burst_that_usb_would_leave_playing():
    with emulated(usb_pacing=True) as (server,), playing(server, start_new_session=True) as script:
        (keeper,) = psutil.Process(script.pid).children()
        keeper.suspend()
        try:
            os.killpg(script.pid, signal.SIGKILL)
            eventually(lambda: not server.connections)
            assert server.unit.pushed[0] and server.unit.values["tx_gain0"] == -20
        finally:
            keeper.resume()
        eventually(lambda: is_silent(server) and not server.connections)
        assert_a_plain_script_works(server, server)


def test_the_keeper_waits_out_a_capture_that_is_still_under_way():
    with emulated() as (server,), playing(server) as script:
        capture = RxBuffer(server.unit, 1024, 0b11)
        script.kill()
        eventually(lambda: server.unit.values["mode0"] == "slow_attack")
        time.sleep(0.2)
        assert server.unit.values["tx_gain0"] == -89.75 and server.unit.kernel_buffers[ADC] == 1
        capture.close()
        eventually(lambda: server.unit.kernel_buffers[ADC] == 4)


def test_a_second_run_is_kept_off_until_the_first_dies_whatever_its_tmpdir(tmp_path):
    with emulated() as (server,), playing(server, env=os.environ | {"TMPDIR": str(tmp_path)}) as script:
        with pytest.raises(BenchError, match="another run holds it"), linked([server]):
            pass
        assert server.unit.values["tx_gain0"] == -20 and server.unit.buffers
        script.kill()
        script.wait()
        with linked([server]) as link:
            assert not link.probe()[0].lost.any()


@pytest.mark.skipif(os.getuid() != 0, reason="Only root can act as another user.")
def test_another_user_is_kept_off_and_then_let_on():
    def lock_as_another_user():
        os.seteuid(65534)
        try:
            with device_lock(identity, "It"):
                pass
        finally:
            os.seteuid(0)

    identity, umask = f"test-{os.getpid()}-{np.random.default_rng().random()}", os.umask(0o077)
    try:
        with device_lock(identity, "It"), pytest.raises(BenchError, match="another run holds it"):
            lock_as_another_user()
    finally:
        os.umask(umask)
    lock_as_another_user()


def test_other_programs_on_the_device_are_named():
    import adi

    with emulated() as (server,):
        other = adi.Pluto(server.uri)
        other.rx()
        with pytest.raises(BenchError, match=r"busy. Close the other program"), linked([server]):
            pass
        other.rx_destroy_buffer()
        with linked([server]) as link, pytest.raises(BenchError, match="settings changed"):
            other.rx_hardwaregain_chan0 = 20
            link.probe()


def test_a_missing_device_or_library_and_a_refused_setting_say_what_to_do(monkeypatch):
    with emulated() as servers:
        with pytest.raises(InputError, match="325 to 3,800 MHz"), linked(servers, frequency_hz="5.8 GHz"):
            pass
        assert is_silent(servers[0])
        servers[0].unplug()
        with pytest.raises(BenchError, match=r"does not answer.*Check its power"), linked(servers):
            pass
        monkeypatch.setitem(sys.modules, "iio", None)
        with pytest.raises(BenchError, match="apt install libiio0"), linked(servers):
            pass


def test_tracking_loops_that_another_program_stopped_are_started_and_recorded():
    loops = "quadrature", "rf_dc_offset", "bb_dc_offset"
    with emulated() as (server,):
        server.unit.values |= dict.fromkeys(loops, 0)
        with linked([server]) as link:
            assert all(server.unit.values[loop] for loop in loops)
            channel = ChannelSettings()
            now = SampledRadio(channel, link).describe()
            assert all(now[f"rx_{loop}_tracking"] is True for loop in loops)
            format_1 = {key: value for key, value in now.items() if "tracking" not in key}
            assert not differences(format_1, SampledRadio(channel, link, format_1).describe())


def test_an_odd_capture_takes_one_buffer():
    with emulated() as (server,), linked([server]) as link:
        before = server.unit.captures
        assert len(link.receiver.capture(10_001)) == 10_002
        assert server.unit.captures == before + 1


@pytest.mark.parametrize(("rate", "expected_db"), [(12e6, -41), (20e6, -32)])
def test_the_filters_leave_the_residual_that_the_makers_responses_give(rate, expected_db):
    lanes = random_lanes(10)
    with emulated() as servers, linked(servers, sample_rate=rate, tx_gain_db=-10, rx_gain_db=25) as link:
        gain = link.probe()[0].health.gain
        first, second = (link.carry(lanes, gain)[0].lanes - lanes for _ in range(2))
    # Noise differs between two bursts, and distortion does not.
    assert 10 * np.log10(np.mean(first * second.conj()).real) == pytest.approx(expected_db, abs=2)


def test_a_burst_over_the_buffer_limit_is_refused():
    with emulated() as servers, linked(servers) as link, pytest.raises(InputError, match="16,777,216"):
        link.receiver.capture(2**24 + 1)


def test_a_unit_that_always_flags_overflow_still_works():
    with emulated(usb_pacing=True) as servers, linked(servers, resends=0) as link:
        assert not link.receiver.trusts_overflow
        assert not link.probe()[0].lost.any()


def test_without_a_uri_it_takes_the_one_on_usb(monkeypatch):
    with emulated() as (server,):
        monkeypatch.setattr(finding, "scan_usb", lambda: {server.uri: "PlutoSDR, serial=virtual-1"})
        with open_plutos(None, None, PlutoSettings()) as (transmitter, _):
            assert transmitter.describe()["serial"] == "virtual-1"
    monkeypatch.setattr(unit, "Connection", lambda *_: pytest.fail("It tried an address."))
    for found, error, words in [
        ({}, BenchError, "No Pluto was found"),
        ({"a": "", "b": ""}, InputError, "2 Plutos"),
    ]:
        monkeypatch.setattr(finding, "scan_usb", found.copy)
        with pytest.raises(error, match=words), open_plutos(None, None, PlutoSettings()):
            pass


def test_the_scan_asks_libiio_for_usb_alone(monkeypatch):
    iio, filters = finding.load_libiio(), []
    monkeypatch.setattr(iio, "_create_scan_context", lambda text, flags: filters.append(text))
    for name in ("_get_context_info_list", "_context_info_list_free", "_destroy_scan_context"):
        monkeypatch.setattr(iio, name, lambda *_: 0)
    assert scan_usb() == {}
    assert filters == [b"usb=0456:b673"]
