"""One connection to a Pluto: every call into pyadi-iio and libiio. Failures are their `OSError`s."""

import errno
from typing import Any

import numpy as np

from drivers.pluto.finding import load_libiio
from drivers.pluto.settings import MAX_BANDWIDTH_HZ, PlutoSettings
from drivers.pluto.silencing import ADC, DAC, PHY, mute, restore
from testbed.errors import BenchError, InputError

STATUS_REGISTER, UNDERFLOW, OVERFLOW = 0x80000088, 1, 4
MAX_BUFFER_SAMPLES = 1 << 24
BANDWIDTH = 1.5  # Sample rates, so that the analogue filters are flat across the signal.
TRACKING_LOOPS = "quadrature_tracking", "rf_dc_offset_tracking", "bb_dc_offset_tracking"


class Connection:
    """libiio frees a buffer or a context when its last reference goes, so only this object holds any.

    Samples bypass pyadi-iio's `tx` and `rx`, whose conversions take longer than synthesis and recovery.
    """

    def __init__(self, uri: str, timeout_seconds: float) -> None:
        self._iio = load_libiio()
        import adi

        self._buffers: dict[str, Any] = {}
        # pyadi-iio is given a context and not the URI, because it would hide why opening failed.
        self._context = context = self._iio.Context(uri)
        context.set_timeout(round(1000 * timeout_seconds))
        self.identity: dict[str, str] = dict(context.attrs)
        self._devices = {name: context.find_device(name) for name in (PHY, DAC, ADC)}
        if not all(self._devices.values()):
            raise BenchError(
                f"The device at {uri} is not a Pluto: it has no {PHY} with converters. Check the URI."
            )
        self._sdr = adi.Pluto(context)
        # Looked up once, since that takes longer than reading them after every burst.
        receive = self._devices[PHY].find_channel("voltage0").attrs
        self._watched = {
            "tx": [self._output("voltage0", "hardwaregain")],
            "rx": [
                receive["hardwaregain"],
                receive["gain_control_mode"],
                self._devices[PHY].debug_attrs["loopback"],
            ],
        }
        for core in (DAC, ADC):
            for channel in ("voltage0", "voltage1"):
                self._devices[core].find_channel(channel, core == DAC).enabled = True

    def close(self, broken: bool = False) -> None:
        if broken:
            self._cancel()
        self._buffers.clear()
        self._devices.clear()
        self._watched.clear()
        self._sdr = self._context = None

    def silence(self) -> None:
        """With the transmit LO off too, or a receiving unit would hear its own carrier."""
        mute(self._context)
        self._buffers.clear()
        self._output("altvoltage1", "powerdown").value = "1"

    def leave(self) -> None:
        """Silent, and ready for any other program."""
        mute(self._context)
        self._buffers.clear()
        try:
            restore(self._context)
        except OSError as error:
            if error.errno != errno.EBUSY:  # Another program's buffer, which kept us from setting up too.
                raise

    def set_up_clock(self, settings: PlutoSettings) -> dict[str, Any]:
        """What both sides share. Each `set_up` returns what the device really took."""
        self._set("loopback", 0)
        rate = self._set("sample_rate", round(settings.sample_rate), tolerance=10)
        for core, name in ((ADC, "rx_dec8_filter_en"), (DAC, "tx_int8_filter_en")):
            channel = self._devices[core].find_channel("voltage0", core == DAC)
            if "sampling_frequency_available" in channel.attrs:
                self._set(name, False)
        crystal = self._devices[PHY].attrs.get("xo_correction")
        return {"sample_rate": rate, "xo_correction": crystal and crystal.value}

    def set_up_transmitter(self, settings: PlutoSettings) -> dict[str, Any]:
        self._output("altvoltage1", "powerdown").value = "0"
        return {
            "frequency_hz": self._set("tx_lo", round(settings.frequency_hz), tolerance=100),
            "bandwidth_hz": self._set_bandwidth("tx_rf_bandwidth", settings),
            # The device's steps are a quarter of a decibel. Rounding down keeps within the safe level.
            "gain_db": self._set("tx_hardwaregain_chan0", settings.tx_gain_db // 0.25 / 4, tolerance=0.01),
        }

    def set_up_receiver(self, settings: PlutoSettings) -> dict[str, Any]:
        self._output("altvoltage0", "powerdown").value = "0"
        # Older samples would wait in any further kernel buffers.
        self._devices[ADC].set_kernel_buffers_count(1)
        self._sdr.gain_control_mode_chan0 = "manual"
        if (mode := self._sdr.gain_control_mode_chan0) != "manual":
            raise BenchError(
                f"The Pluto stays under AGC ({mode}), which would saturate on every burst. "
                "Close any other program that controls it, and restart it."
            )
        return {
            "frequency_hz": self._set("rx_lo", round(settings.frequency_hz), tolerance=100),
            "bandwidth_hz": self._set_bandwidth("rx_rf_bandwidth", settings),
            "gain_control": mode,
            "gain_db": self._set("rx_hardwaregain_chan0", float(round(settings.rx_gain_db)), tolerance=0.01),
        } | {loop: self._enable(loop) for loop in TRACKING_LOOPS}

    def levels(self, role: str) -> list[str]:
        """The settings of "tx" or "rx" that another program could change without costing any markers."""
        return [attribute.value for attribute in self._watched[role]]

    def play(self, words: np.ndarray) -> None:
        """Repeat int16 [2 × sample], of which the DAC takes the top 12 bits."""
        self._open(DAC, len(words) // 2)
        self._buffers[DAC].write(words.view(np.uint8))
        self._buffers[DAC].push()
        self._devices[DAC].reg_write(STATUS_REGISTER, UNDERFLOW)  # It ran dry until the push.

    def stop(self) -> bool:
        """Whether the transmitter ran dry while it played."""
        underflow = DAC in self._buffers and self._devices[DAC].reg_read(STATUS_REGISTER) & UNDERFLOW
        self._buffers.pop(DAC, None)
        return bool(underflow)

    def capture(self, count: int) -> tuple[np.ndarray, bool]:
        """int16 [2 × sample] from one new buffer, so that USB's speed cannot cause gaps, and the overflow flag."""
        # The DMA moves whole 8-byte words, so iiod would capture a second buffer for an odd sample.
        self._open(ADC, count + count % 2)
        self._devices[ADC].reg_write(STATUS_REGISTER, OVERFLOW)
        self._buffers[ADC].refill()
        overflow = self._devices[ADC].reg_read(STATUS_REGISTER) & OVERFLOW
        return np.frombuffer(self._buffers.pop(ADC).read(), np.int16), bool(overflow)

    def start_stream(self, samples: int, buffers: int) -> None:
        """Capture without a pause, into so many kernel buffers. It takes the place of `capture`."""
        self._buffers.pop(ADC, None)
        self._devices[ADC].set_kernel_buffers_count(buffers)
        self._open(ADC, samples)
        self._devices[ADC].reg_write(STATUS_REGISTER, OVERFLOW)

    def read_stream(self) -> tuple[np.ndarray, bool]:
        """The next int16 [2 × sample], and whether any samples have been dropped since the stream began."""
        self._buffers[ADC].refill()
        overflow = self._devices[ADC].reg_read(STATUS_REGISTER) & OVERFLOW
        return np.frombuffer(self._buffers[ADC].read(), np.int16), bool(overflow)

    def send_once(self, words: np.ndarray) -> None:
        """Queue int16 [2 × sample], to be played once. Every call must give as many."""
        if DAC not in self._buffers:
            self._buffers[DAC] = self._iio.Buffer(self._devices[DAC], len(words) // 2, False)
        self._buffers[DAC].write(words.view(np.uint8))
        self._buffers[DAC].push()

    def set_tx_gain(self, decibels: float) -> None:
        self._watched["tx"][0].value = str(decibels)

    def _open(self, name: str, samples: int) -> None:
        if samples > MAX_BUFFER_SAMPLES:
            raise InputError(
                f"A burst of {samples:,} samples is over a Pluto's limit of {MAX_BUFFER_SAMPLES:,}. Shorten the frames."
            )
        self._buffers.pop(name, None)
        self._buffers[name] = self._iio.Buffer(self._devices[name], samples, name == DAC)

    def _cancel(self) -> None:
        """Or closing a buffer would wait for a device that does not answer."""
        for buffer in self._buffers.values():
            buffer.cancel()

    def _output(self, channel: str, name: str) -> Any:
        return self._devices[PHY].find_channel(channel, True).attrs[name]

    def _enable(self, loop: str) -> bool:
        """As at power-on, whatever another program left. The signal is clear of DC and of its own image."""
        attribute = self._devices[PHY].find_channel("voltage0").attrs[f"{loop}_en"]
        attribute.value = "1"
        return attribute.value == "1"

    def _set_bandwidth(self, name: str, settings: PlutoSettings) -> int:
        asked = round(min(BANDWIDTH * settings.sample_rate, MAX_BANDWIDTH_HZ))
        return self._set(name, asked, tolerance=asked - min(asked, settings.sample_rate))

    def _set(self, name: str, value: float, tolerance: float = 0) -> Any:
        try:
            setattr(self._sdr, name, value)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            raise InputError(
                f"The Pluto refuses {name} = {value:,}. As shipped it tunes from 325 to 3,800 MHz. "
                "Change the setting in [pluto]."
            ) from None
        if abs(float(taken := getattr(self._sdr, name)) - value) > tolerance:
            raise BenchError(
                f"The Pluto was set to {name} = {value:,} and reads back {taken:,}. "
                "Choose a value within its range, and close any other program that controls it."
            )
        return taken
