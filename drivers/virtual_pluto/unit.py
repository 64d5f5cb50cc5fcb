"""One emulated Pluto's settings and transmitter. Refusals are `OSError`s, with the device's errno."""

import errno
import math
import os
import time
from collections import deque
from typing import Any, Protocol

import numpy as np

from drivers.virtual_pluto.analogue import STEPS, Snapshot, Tuning, Wave, amplitude, dac_output
from drivers.virtual_pluto.attributes import ADC, DAC, attribute_groups, context_xml, rx_gain_range
from drivers.virtual_pluto.settings import VirtualSettings

STATUS_REGISTER, UNDERFLOW, OVERFLOW = 0x80000088, 1, 4
MIN_RATE_WITHOUT_FIR = 25_000_000 // 12
DDS_PERIOD = 1 << 16  # Its phase accumulator has 16 bits.
KERNEL_BUFFERS = 4
REMEMBERED = 256  # Buffers that were played once, for a receiver that has yet to reach their time.
LEAK_DBFS, FAULTY_LEAK_DBFS = -55.0, -25.0
FAULTY_OFFSET_HZ = 20e3
MAX_DC = 0.01  # Of full scale, in I and in Q.


def refusal(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class OpenBuffer(Protocol):
    def update_status(self) -> None:
        """Raise the device's flag if it has run out of buffers by now."""

    def close(self) -> None: ...


class Clock:
    """Seconds on the bench. Unless they are real, they pass only as samples are captured."""

    def __init__(self, real: bool) -> None:
        self.real, self._epoch, self._reached = real, time.monotonic(), 0.0

    def now(self) -> float:
        return time.monotonic() - self._epoch if self.real else self._reached

    def reach(self, moment: float) -> None:
        self._reached = max(self._reached, moment)

    def wait_until(self, moment: float) -> None:
        if self.real:
            time.sleep(max(0.0, moment - self.now()))


class Unit:
    """A Pluto whose receiver is cabled to the transmitter of `source`, at first its own.

    values: its settings, by `Attribute.key`.
    """

    def __init__(self, number: int, settings: VirtualSettings, clock: Clock) -> None:
        self.settings, self.clock, self.source = settings, clock, self
        self.rng = np.random.default_rng()
        self.plugged_in, self.captures = True, 0
        self.played: list[deque[Wave]] = [deque(maxlen=REMEMBERED) for _ in range(settings.channels)]
        self._ppm = -settings.ppm if number else settings.ppm
        self._leak = amplitude(FAULTY_LEAK_DBFS if "lo-leak" in settings.faults else LEAK_DBFS)
        groups = attribute_groups(settings.channels)
        self._attributes = {
            (group.device, group.scope, group.channel, name): attribute
            for group in groups
            for name, attribute in group.attributes.items()
        }
        identity = {
            "hw_model": "Virtual PlutoSDR (emulated Z7010-AD9363A)",
            "hw_serial": f"virtual-{number + 1}",
            "fw_version": "virtual",
            "ad9361-phy,model": "ad9363a",
            "emulator": "neurocomm-testbed",
        }
        self.xml = context_xml(groups, identity)
        self.power_on()

    def power_on(self) -> None:
        self.values: dict[str, Any] = {each.key: each.initial for each in self._attributes.values()}
        self.buffers: dict[str, OpenBuffer] = {}
        self.last_capture: list[Snapshot] = []
        self.kernel_buffers = dict.fromkeys((ADC, DAC), KERNEL_BUFFERS)
        self.status, self._address = dict.fromkeys((ADC, DAC), 0), dict.fromkeys((ADC, DAC), 0)
        self._decimation = dict.fromkeys((ADC, DAC), 1)
        self._phases = {"rx_lo": 0.0, "tx_lo": self.rng.uniform(0, 2 * np.pi)}
        self.dc = complex(*self.rng.uniform(-MAX_DC, MAX_DC, 2))
        self.pushed: list[deque[Wave]] = [deque(maxlen=KERNEL_BUFFERS) for _ in range(self.settings.channels)]
        if "dds-tone" in self.settings.faults:
            self.values |= {"scale0": 0.9, "scale2": 0.9}

    def read(self, device: str, scope: str, channel: str, name: str) -> str:
        if (attribute := self._attributes.get((device, scope, channel, name))) is None:
            raise refusal(errno.ENOENT)
        rate = round(self.values["rate"])
        match attribute.key:
            case "register":
                if device in self.buffers:
                    self.buffers[device].update_status()
                return hex(self.status[device] if self._address[device] == STATUS_REGISTER else 0)
            case "gain_range":
                return "[{} 1 {}]".format(*rx_gain_range(self.values["rx_lo"]))
            case "core_rate":
                return str(rate // self._decimation[device])
            case "core_rates":
                return f"{rate} {rate // 8} "
            case "path_rates":
                names = "BBPLL DAC T2 T1 TF TXSAMP" if name.startswith("tx") else "BBPLL ADC R2 R1 RF RXSAMP"
                factors = 32, 8, 4, 2, 1, 1
                return " ".join(f"{n}:{rate * f}" for n, f in zip(names.split(), factors, strict=True))
        return attribute.shown.format(self.values[attribute.key])

    def write(self, device: str, scope: str, channel: str, name: str, text: str) -> None:
        if (attribute := self._attributes.get((device, scope, channel, name))) is None:
            raise refusal(errno.ENOENT)
        if attribute.take is None:
            raise refusal(errno.EACCES)
        try:
            self._set(device, attribute.key, attribute.take(text.strip()))
        except ValueError as error:
            raise refusal(errno.EINVAL) from error

    def _set(self, device: str, key: str, value: Any) -> None:
        after = self.values | {key: value}
        if after["fir_on"] and not after["fir"]:
            raise ValueError("no filter is loaded")
        if after["rate"] < MIN_RATE_WITHOUT_FIR and not after["fir_on"]:
            raise ValueError("that rate needs the filter")
        if key.startswith("rx_gain") and after[f"mode{key[-1]}"] != "manual":
            raise refusal(errno.EOPNOTSUPP)
        low, high = rx_gain_range(after["rx_lo"])
        if key.startswith("rx_gain") and not low <= value <= high:
            raise ValueError("the gain table has no such gain")
        if key == "register":
            self._address[device], *written = (int(word, 0) for word in value.split())
            if written and self._address[device] == STATUS_REGISTER:
                self.status[device] &= ~written[0]
        elif key == "core_rate":
            self._decimation[device] = (1, 8)[[after["rate"], after["rate"] // 8].index(value)]
        elif key in self._phases:
            self._phases[key] = self.rng.uniform(0, 2 * np.pi)
        if not (key.startswith("mode") and "agc" in self.settings.faults):
            self.values = after

    def tuning(self, side: str, channel: int) -> Tuning:
        """Of the side "tx" or "rx". One crystal drives its carrier and its sample clock."""
        values = self.values
        clock = (1 + 1e-6 * self._ppm) * 40e6 / values["crystal"]
        offset = FAULTY_OFFSET_HZ * (side == "tx" and "carrier-offset" in self.settings.faults)
        return Tuning(
            rate=clock * values["rate"] / self._decimation[DAC if side == "tx" else ADC],
            carrier=clock * values[f"{side}_lo"] + offset,
            phase=self._phases[f"{side}_lo"],
            gain_db=values[f"{side}_gain{channel}"],
            bandwidth=values[f"{side}_bandwidth"],
        )

    def is_on(self, side: str) -> bool:
        return self.plugged_in and self.values["ensm"] == "fdd" and not self.values[f"{side}_lo_off"]

    def push(self, channel: int, words: np.ndarray, cyclic: bool) -> None:
        """Play int16 [sample, I/Q]: round and round from an unknown point, or once when its turn comes."""
        dropped_bits = 4 * ("wrong-scale" in self.settings.faults)
        samples = dac_output(words.ravel(), dropped_bits, self.leak() * cyclic)
        rate, queue, start = self.tuning("tx", channel).rate, self.pushed[channel], self.clock.now()
        if cyclic:
            start -= self.rng.uniform(0, len(samples) / rate)
        elif queue and start > self.played_until(channel):
            self.status[DAC] |= UNDERFLOW
        if cyclic:
            queue.append(Wave(samples, start, cyclic))
            return
        queue.append(
            Wave(samples, max(start, self.played_until(channel)), cyclic, self.values[f"tx_gain{channel}"])
        )
        if self.is_on("tx") or self.values["loopback"]:
            self.played[channel].append(queue[-1])

    def played_until(self, channel: int) -> float:
        """When the last buffer that was pushed runs out."""
        if not self.pushed[channel]:
            return -math.inf
        last = self.pushed[channel][-1]
        return math.inf if last.cyclic else last.start + len(last.samples) / self.tuning("tx", channel).rate

    def leak(self) -> float:
        return 0.0 if self.values["loopback"] == 1 else self._leak

    def waves(self, channel: int) -> list[Wave]:
        """All that one DAC repeats. Without a buffer, it falls back to the DDS."""
        if self.played_until(channel) == math.inf:
            return list(self.pushed[channel])
        idle = np.zeros(DDS_PERIOD, np.complex64)
        for n in range(4 * channel, 4 * channel + 4):
            if DAC not in self.buffers and self.values["dds_on"] and (scale := self.values[f"scale{n}"]):
                cycles = round(DDS_PERIOD * self.values[f"frequency{n}"] / self.values["rate"])
                turns = cycles * np.arange(DDS_PERIOD) / DDS_PERIOD + self.values[f"phase{n}"] / 360_000
                idle += (
                    (1j if n & 2 else 1) * np.rint(scale * (STEPS - 1) * np.sin(2 * np.pi * turns)) / STEPS
                )
        return [Wave(idle + np.complex64(self.leak()), 0.0, True)]
