"""The emulated device, as other people's scripts meet it through unmodified pyadi-iio."""

import errno
import socket
import time
from contextlib import contextmanager

import numpy as np
import pytest

from drivers.virtual_pluto.server import virtual_plutos
from drivers.virtual_pluto.settings import VirtualSettings
from testbed.errors import BenchError
from tests.drivers.benches import emulated

pytestmark = pytest.mark.libiio

RATE, SIZE = 4_000_000, 8_192
TONE = np.exp(2j * np.pi * np.arange(SIZE) / 8)


@contextmanager
def scripts(units=1, kind="Pluto", **settings):
    import adi

    with emulated(units, **settings) as servers:
        radios = [getattr(adi, kind)(server.uri) for server in servers]
        for sdr in radios:
            sdr.sample_rate, sdr.rx_lo, sdr.tx_lo = RATE, 915_000_000, 915_000_000
            sdr.gain_control_mode_chan0, sdr.rx_buffer_size, sdr.tx_cyclic_buffer = "manual", SIZE, True
            sdr.rx_hardwaregain_chan0, sdr.tx_hardwaregain_chan0 = 30, -20
        yield radios
        for sdr in radios:
            sdr.rx_destroy_buffer()
            sdr.tx_destroy_buffer()


def fresh(sdr):
    sdr.rx_destroy_buffer()
    return sdr.rx()


def dbfs(samples):
    return 10 * np.log10(samples.var() / 2048**2)


def frequency(samples):
    centred = samples - samples.mean()
    return np.angle(np.vdot(centred[:-1], centred[1:])) / (2 * np.pi) * RATE


def test_a_tone_arrives_at_the_level_of_the_link_budget():
    with scripts() as (sdr,):
        sdr.tx(2**14 * TONE)
        heard = fresh(sdr)
        assert "Pluto" in repr(sdr)
    assert frequency(heard) == pytest.approx(RATE / 8, abs=100)
    assert dbfs(heard) == pytest.approx(-6 + 7 - 20 - 30 + 30, abs=0.2)
    assert 0 < abs(heard.mean()) < 0.02 * 2048


def test_the_noise_floor_is_thermal_at_high_gain_and_the_converters_at_low():
    with scripts() as (sdr,):
        sdr.tx_hardwaregain_chan0, sdr.rx_hardwaregain_chan0 = -89.75, 70
        loud = fresh(sdr)
        sdr.rx_hardwaregain_chan0 = 0
        quiet = fresh(sdr)
    assert dbfs(loud) == pytest.approx(-174 + 3.5 + 66 + 70, abs=0.3)
    assert dbfs(quiet) == pytest.approx(-66, abs=1)
    spectrum = np.abs(np.fft.fft(loud - loud.mean())) ** 2
    assert spectrum.max() < 25 * spectrum.mean()


def test_the_converter_saturates_at_twelve_bits():
    with scripts(loss_db=0) as (sdr,):
        sdr.tx(2**14 * TONE)
        heard = fresh(sdr)
    assert (heard.real.min(), heard.real.max()) == (-2048, 2047)


def test_digital_loopback_returns_the_top_twelve_bits():
    ramp = np.arange(-2048, 2048)
    with scripts() as (sdr,):
        sdr.loopback = 1
        sdr.tx(16 * ramp + 15 - 16j * np.abs(ramp))
        heard = fresh(sdr)[: len(ramp)]
    assert np.array_equal(np.roll(heard, -heard.real.argmin()), ramp - 1j * np.abs(ramp))


def test_samples_at_the_wrong_scale_are_invisible():
    with scripts() as (sdr,):
        sdr.tx(TONE)
        assert dbfs(fresh(sdr)) < -60


def test_kernel_buffers_hold_stale_samples_and_their_size():
    with scripts() as (sdr,):
        sdr.rx()
        sdr.tx(2**14 * TONE)
        sdr.rx_buffer_size = 100
        later = [sdr.rx() for _ in range(5)]
    assert [dbfs(samples) > -30 for samples in later] == [False, False, False, True, True]
    assert len(later[-1]) == SIZE
    assert frequency(np.r_[later[3][-20:], later[4][:20]]) == pytest.approx(RATE / 8, rel=0.01)


def test_the_dds_tone_returns_when_the_buffer_goes_and_the_carrier_when_the_lo_does():
    with scripts(faults=["lo-leak"]) as (sdr,):
        phy = sdr.ctx.find_device("ad9361-phy")
        sdr.dds_single_tone(-250_000, 0.5)
        assert frequency(fresh(sdr)) == pytest.approx(-250_000, abs=200)
        sdr.tx(2**14 * TONE)
        assert frequency(fresh(sdr)) == pytest.approx(RATE / 8, abs=200)
        sdr.tx_destroy_buffer()
        sdr.dds_enabled = [1] * 4
        assert frequency(fresh(sdr)) == pytest.approx(-250_000, abs=200)
        sdr.dds_scales = [0] * 4
        tracked = fresh(sdr).mean()
        phy.find_channel("voltage0").attrs["bb_dc_offset_tracking_en"].value = "0"
        assert abs(fresh(sdr).mean() - tracked) > 20
        phy.find_channel("TX_LO", True).attrs["powerdown"].value = "1"
        assert abs(fresh(sdr).mean() - tracked) < 1


def test_a_buffer_that_is_not_cyclic_plays_once():
    with scripts() as (sdr,):
        sdr.tx_cyclic_buffer, sdr.rx_buffer_size = False, 8 * SIZE
        sdr.tx(2**14 * TONE)
        heard = fresh(sdr)
    assert SIZE - RATE * 1e-3 - 20 < np.sum(np.abs(heard) > 120) < SIZE + 20


def test_agc_rises_in_silence_and_saturates_on_a_burst():
    with scripts() as (sdr,):
        sdr.gain_control_mode_chan0, sdr.rx_buffer_size = "slow_attack", 16 * SIZE
        fresh(sdr)
        assert sdr.rx_hardwaregain_chan0 == 73
        sdr.tx(2**14 * np.r_[TONE, np.zeros(4 * SIZE)])
        assert fresh(sdr).real.max() == 2047
        sdr.tx_destroy_buffer()
        sdr.tx(2**14 * TONE)
        assert dbfs(fresh(sdr)) == pytest.approx(-12, abs=1)


def test_each_unit_of_a_pair_has_its_own_crystal():
    with scripts(units=2, ppm=20) as (first, second):
        first.tx(2**14 * TONE)
        assert frequency(fresh(second)) == pytest.approx((RATE / 8) + 40e-6 * (915e6 + RATE / 8), abs=100)
        assert dbfs(fresh(first)) < -60


def test_a_second_channel_exists_only_when_it_is_switched_on():
    with scripts(kind="ad9361") as (sdr,), pytest.raises(Exception, match="voltage2 not found"):
        sdr.rx()
    with scripts(kind="ad9361", channels=2) as (sdr,):
        sdr.gain_control_mode_chan1, sdr.rx_hardwaregain_chan1 = "manual", 30
        sdr.tx([2**14 * TONE, 2**14 * TONE.conj()])
        assert list(map(frequency, fresh(sdr))) == pytest.approx([RATE / 8, -RATE / 8], abs=200)


def test_attributes_are_refused_rounded_and_clamped_as_the_device_does():
    with scripts() as (sdr,):
        for name, value in [
            ("rx_lo", 5_800_000_000),
            ("tx_hardwaregain_chan0", 1),
            ("rx_hardwaregain_chan0", -2.0),
            ("sample_rate", 70_000_000),
        ]:
            with pytest.raises(OSError) as refused:
                setattr(sdr, name, value)
            assert refused.value.errno == errno.EINVAL
        sdr.tx_hardwaregain_chan0, sdr.rx_rf_bandwidth, sdr.sample_rate = -10.3, 50_000_000, 600_000
        assert (sdr.tx_hardwaregain_chan0, sdr.rx_rf_bandwidth, sdr.sample_rate) == (-10.25, 20e6, 600_000)
        sdr.rx_buffer_size = 2**24 + 1
        with pytest.raises(OSError) as refused:
            sdr.rx()
        assert refused.value.errno == errno.ENOMEM


def test_an_odd_buffer_is_filled_twice():
    with emulated() as (server,):
        import adi

        sdr = adi.Pluto(server.uri)
        sdr.rx_buffer_size = 1001
        assert (len(sdr.rx()), server.unit.captures) == (1001, 2)
        sdr.rx_destroy_buffer()


def test_with_usb_pacing_a_slow_reader_overflows():
    with scripts(usb_pacing=True) as (sdr,):
        sdr.rx()
        time.sleep(5 * SIZE / RATE)
        assert sdr.ctx.find_device("cf-ad9361-lpc").reg_read(0x80000088) & 4


def test_nonsense_is_refused_and_the_server_goes_on():
    with emulated() as (server,), socket.create_connection(server.server_address, timeout=10) as client:
        assert server.server_address[0] == "127.0.0.1"
        requests = [
            b"\xff\xfe",
            b"OPEN iio:device3 x y",
            b"READBUF iio:device3 8",
            b"READ nothing at_all",
            b"VERSION",
        ]
        client.sendall(b"\r\n".join(requests) + b"\r\n")
        with client.makefile("rb") as replies:
            assert [replies.readline() for _ in requests] == [
                b"-22\n",
                b"-22\n",
                b"-9\n",
                b"-19\n",
                b"0.25.virtual\n",
            ]
        with (
            pytest.raises(BenchError, match="another --port"),
            virtual_plutos(VirtualSettings(), 1, server.server_address[1]),
        ):
            pass
