"""The kernel's buffers on either side of a unit, and the faults that strike a capture."""

import errno
from collections import deque
from dataclasses import replace

import numpy as np

from drivers.virtual_pluto.analogue import STEPS, Snapshot, add_interferer, add_path, receive
from drivers.virtual_pluto.attributes import ADC, DAC
from drivers.virtual_pluto.faults import PASSING
from drivers.virtual_pluto.unit import OVERFLOW, UNDERFLOW, Unit, refusal

MAX_SAMPLES = 1 << 24
MAX_START_SECONDS = 1e-3  # From creating a buffer to its first sample.
DROPPED_SAMPLES = 4_099
MAX_ECHO_SECONDS = 1e-3
DMA_BYTES = 8  # A kernel buffer is filled to a multiple of this.


class Buffer:
    """An open buffer of `samples` on one device. Bit n of `mask` enables `voltage`n."""

    def __init__(self, unit: Unit, device: str, samples: int, mask: int) -> None:
        if device in unit.buffers:
            raise refusal(errno.EBUSY)
        if samples < 1 or not 0 < mask < 1 << 2 * unit.settings.channels:
            raise refusal(errno.EINVAL)
        if samples > MAX_SAMPLES:
            raise refusal(errno.ENOMEM)
        self.unit, self.device, self.samples, self.mask = unit, device, samples, mask
        self.columns = [bit for bit in range(2 * unit.settings.channels) if mask >> bit & 1]
        self.channels = sorted({column // 2 for column in self.columns})
        self.size = 2 * samples * len(self.columns)  # Bytes.

    def close(self) -> None:
        if self.unit.buffers.get(self.device) is self:
            del self.unit.buffers[self.device]


class TxBuffer(Buffer):
    def __init__(self, unit: Unit, samples: int, mask: int, cyclic: bool) -> None:
        super().__init__(unit, DAC, samples, mask)
        self._cyclic, unit.buffers[DAC] = cyclic, self
        unit.status[DAC] |= UNDERFLOW  # The DAC already asks for samples.

    def push(self, words: np.ndarray) -> None:
        """words: int16 [sample × enabled column]."""
        if self._cyclic and self.unit.pushed[self.channels[0]]:
            raise refusal(errno.EBUSY)
        given = words.reshape(-1, len(self.columns))
        if self.columns != list(range(2 * len(self.channels))):
            given, enabled = np.zeros((len(given), 4), np.int16), given
            given[:, self.columns] = enabled
        for channel in self.channels:
            self.unit.push(channel, given[:, 2 * channel : 2 * channel + 2], self._cyclic)

    def update_status(self) -> None:
        if self.unit.clock.now() > self.unit.played_until(self.channels[0]):
            self.unit.status[DAC] |= UNDERFLOW

    def close(self) -> None:
        if self.unit.buffers.get(DAC) is self:
            for queue in self.unit.pushed:
                queue.clear()
        super().close()


class RxBuffer(Buffer):
    """Capture starts at once and fills every kernel buffer, so a later read returns what was on air then."""

    def __init__(self, unit: Unit, samples: int, mask: int) -> None:
        super().__init__(unit, ADC, samples, mask)
        self.samples = self.size // DMA_BYTES * DMA_BYTES // (2 * len(self.columns)) or samples
        self._queue: deque[list[Snapshot]] = deque()
        self._filled_until = unit.clock.now() + unit.rng.uniform(0, MAX_START_SECONDS)
        for played, queue in zip(unit.source.played, unit.source.pushed, strict=True):
            while len(played) > len(queue):  # What a closed buffer held is over, or was cut off.
                played.popleft()
        self._enqueue()
        unit.buffers[ADC] = self

    def update_status(self) -> None:
        if self.unit.clock.real and self.unit.clock.now() > self._filled_until:
            self.unit.status[ADC] |= OVERFLOW

    def dequeue(self) -> tuple[list[Snapshot], set[str]]:
        """The oldest kernel buffer, as a snapshot for each channel, and the faults that strike it."""
        unit = self.unit
        self._enqueue()
        unit.captures += 1
        due = unit.captures % unit.settings.fault_every == 0
        striking = PASSING.keys() & unit.settings.faults if due else set()
        snapshots = self._queue.popleft()
        if "old-buffer" in striking and len(unit.last_capture) == len(snapshots):
            snapshots = unit.last_capture
        unit.last_capture = snapshots
        unit.status[ADC] |= OVERFLOW * ("overflow" in striking)
        unit.source.status[DAC] |= UNDERFLOW * ("underflow" in striking)
        return snapshots, striking

    def fill(self, snapshots: list[Snapshot], striking: set[str]) -> np.ndarray:
        """int16 [sample, enabled column]. This is the slow part, and needs no lock."""
        ended = snapshots[0].start + self.samples / snapshots[0].rx.rate
        if self.unit.kernel_buffers[ADC] > 1:  # A stream hears what is sent while the buffer fills.
            self.unit.clock.wait_until(ended)
        dropped = DROPPED_SAMPLES * bool(striking & {"overflow", "underflow", "gap"})
        heard = [
            self._hear(snapshot, n, self.samples + dropped)
            for snapshot, n in zip(snapshots, self.channels, strict=True)
        ]
        codes = heard[0] if len(heard) == 1 else np.hstack(heard)
        if dropped:
            codes = np.delete(codes, np.s_[self.samples // 2 : self.samples // 2 + dropped], axis=0)
        if len(self.columns) < codes.shape[1]:
            codes = codes[:, np.array(self.columns) - 2 * self.channels[0]]
        self.unit.clock.wait_until(ended)
        return np.ascontiguousarray(codes)

    def _enqueue(self) -> None:
        unit = self.unit
        while len(self._queue) < unit.kernel_buffers[ADC]:
            self.update_status()
            start = max(self._filled_until, unit.clock.now()) if unit.clock.real else self._filled_until
            self._queue.append([self._snapshot(start, channel) for channel in self.channels])
            self._filled_until = start + self.samples / unit.tuning("rx", 0).rate
            unit.clock.reach(self._filled_until)

    def _snapshot(self, start: float, channel: int) -> Snapshot:
        unit, digital = self.unit, self.unit.values["loopback"] == 1
        source = unit if digital else unit.source
        audible = digital or (source.is_on("tx") and unit.is_on("rx") and not source.values["loopback"])
        tunings = source.tuning("tx", channel), unit.tuning("rx", channel)
        return Snapshot(
            start, source.waves(channel) if audible else [], *tunings, unit.values[f"mode{channel}"], digital
        )

    def _hear(self, snapshot: Snapshot, channel: int, count: int) -> np.ndarray:
        """int16 [sample, I/Q]."""
        unit, heard = self.unit, np.zeros(count, np.complex64)
        played = list((unit if snapshot.digital else unit.source).played[channel]) if snapshot.waves else []
        waves = snapshot.waves + [
            wave
            for wave in played
            if -(len(wave.samples) / snapshot.tx.rate + MAX_ECHO_SECONDS)
            < wave.start - snapshot.start
            < count / snapshot.rx.rate
        ]
        if snapshot.digital:
            for wave in waves:
                times = round((snapshot.start - wave.start) * snapshot.rx.rate) + np.arange(count)
                playing = wave.cyclic | ((times >= 0) & (times < len(wave.samples)))
                heard += playing * wave.samples.take(times, mode="wrap")
            return (STEPS * heard).view(np.float32).astype(np.int16).reshape(-1, 2)
        for wave in waves:
            tx = snapshot.tx if wave.gain_db is None else replace(snapshot.tx, gain_db=wave.gain_db)
            for delay, gain_db in ((0.0, 0.0), *unit.settings.echoes):
                path_db = gain_db - unit.settings.loss_db
                add_path(heard, snapshot.start - delay, wave, tx, snapshot.rx, path_db, unit.rng)
        if "interferer" in unit.settings.faults:
            add_interferer(heard, snapshot.rx.rate, unit.rng)
        if unit.values["bb_dc_offset"]:
            heard -= heard.mean()
        codes, gain_db = receive(heard, snapshot.rx, snapshot.mode, unit.dc, unit.rng)
        if unit.values[f"mode{channel}"] == snapshot.mode != "manual":
            unit.values[f"rx_gain{channel}"] = gain_db
        unit.values[f"rssi{channel}"] = -10 * np.log10(np.mean(np.abs(heard[:1024]) ** 2) + 1e-10)
        return codes
