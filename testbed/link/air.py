"""Emulated fading and noise at the chip rate, (8), (10) and (12)."""

import functools
import math

import numpy as np
from numba.np.random.generator_core import next_uint64
from scipy.special import ndtri

from testbed.kernels import kernel
from testbed.link.channel import Channel
from testbed.link.clocks import free_run
from testbed.link.signals import SILENT, Emitter, Pulses, Waveform

LEAD_CHIPS, TAIL_CHIPS = (36, 60), 28  # Of noise before a packet, at least and at most, and after it.


def propagate(
    pulses: Pulses, channel: Channel, rng: np.random.Generator, gains: np.ndarray | None = None
) -> np.ndarray:
    """What each receiver's antenna would hear: complex64 [frame, lane, chip], a unit pulse reading 1.

    Every frame meets a new channel. Lane 0 hears only the wake-up antenna, and the other lanes only
    the data antennas. `gains`, float32 [frame], scale what is transmitted.
    """
    frames, steps, _ = pulses.chips.shape
    taps = channel.draw(frames, rng) * (1 if gains is None else gains[:, None, None, None])
    shape = frames, 1 + pulses.rx_antennas, steps * pulses.chips_per_step
    variance = 10 ** (-channel.settings.snr_db / 10)
    noisy = channel.settings.add_noise
    lanes = complex_noise(shape, variance, rng) if noisy else np.zeros(shape, np.complex64)
    add_echoes(lanes, pulses, taps, channel.lead)
    return lanes


def add_echoes(lanes: np.ndarray, pulses: Pulses, taps: np.ndarray, lead: int = 0) -> None:
    """Add `pulses` to `lanes` through `taps`, as `Channel.draw` gives them, the wake-up antenna's last."""
    _add_echoes(lanes, pulses.chips, pulses.amplitudes, taps, pulses.chips_per_step, lead)


def radiate(
    waveform: Waveform, channel: Channel, rng: np.random.Generator, gains: np.ndarray, clocks: bool = True
) -> np.ndarray:
    """What one antenna would hear: complex64 [frame, 1, chip], each packet at a random time in a stretch of noise.

    Every frame meets a new channel. `gains`, float32 [frame], scale what is transmitted.
    clocks: draw each frame's timing within a chip, carrier error and clock error too, for a radio that has none.
    """
    heard = arrive(waveform, channel, rng, gains, clocks)
    for emitter in channel.emitters:
        frames, firsts = emissions(emitter, len(heard), heard.shape[1], rng)
        drawn = emitter.draw(len(frames), rng) if len(frames) else ()
        for frame, first, chips in zip(frames, firsts, drawn, strict=True):
            own = chips[max(-first, 0) : heard.shape[1] - first]
            heard[frame, max(first, 0) :][: len(own)] += own
    if channel.settings.add_noise:
        heard += complex_noise(heard.shape, 10 ** (-channel.settings.snr_db / 10), rng)
    return heard[:, None]


def arrive(
    waveform: Waveform, channel: Channel, rng: np.random.Generator, gains: np.ndarray, clocks: bool = True
) -> np.ndarray:
    """`radiate` with nothing else on air, and no noise: complex64 [frame, chip]."""
    frames, chips = waveform.chips.shape
    shape = frames, frame_chips(chips, waveform.step_chips)
    taps = channel.draw(frames, rng)[:, 0, 0] * gains[:, None]
    heard = np.zeros(shape, np.complex64)
    _add_faded(heard, waveform.chips, taps, rng.integers(*LEAD_CHIPS, frames))
    if clocks:
        carriers, drifts = rng.uniform(-1, 1, (2, frames)) * [
            [waveform.carrier_error],
            [waveform.clock_error],
        ]
        faded, heard = heard, np.zeros(shape, np.complex64)
        free_run(faded, rng.random(frames), carriers, drifts, rng.uniform(0, 2 * np.pi, frames), heard)
    return heard


def emissions(
    emitter: Emitter, frames: int, chips: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Those that reach into `frames` of so many `chips`: each one's frame, and its first chip, perhaps negative."""
    if emitter.rate is None:
        firsts = np.arange(0, chips + emitter.length, emitter.length) - rng.integers(
            emitter.length, size=(frames, 1)
        )
        return np.nonzero(firsts < chips)[0], firsts[firsts < chips]
    count = rng.poisson(emitter.rate * frames * (chips + emitter.length - 1))
    if not count:  # The usual case, which a stream meets many times a second.
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    return rng.integers(frames, size=count), rng.integers(1 - emitter.length, chips, count)


def frame_chips(packet_chips: int, step_chips: int) -> int:
    """The length of a frame that `radiate` makes of a packet."""
    length = LEAD_CHIPS[1] + packet_chips + TAIL_CHIPS
    return length + -length % step_chips


def complex_noise(shape: tuple[int, ...], variance: float, rng: np.random.Generator) -> np.ndarray:
    """complex64 white Gaussian noise of this variance per complex sample.

    I and Q each take one of 65,536 equally likely quantiles, which reach 4.3 standard deviations.
    That is several times faster than exact draws, which would be half of the twin's work.
    """
    count = 2 * math.prod(shape)
    values = np.empty((-(-count // 4), 4), np.float32)
    _draw(rng.bit_generator, normal_quantiles(), np.float32(np.sqrt(variance / 2)), values)
    return values.ravel()[:count].view(np.complex64).reshape(shape)


@functools.cache
def normal_quantiles() -> np.ndarray:
    """float32 [65,536], equally likely values of a standard normal."""
    return ndtri((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.float32)


@kernel
def _draw(bits: np.random.BitGenerator, table: np.ndarray, scale: float, values: np.ndarray) -> None:
    """Fill each row of `values` [draw, 4] with the entries of `table` that the quarters of 64 random bits name."""
    for draw in range(len(values)):
        codes = next_uint64(bits)
        for quarter in range(4):
            values[draw, quarter] = scale * table[np.uint16(codes >> np.uint64(16 * quarter))]


@kernel
def _add_echoes(
    lanes: np.ndarray,
    chips: np.ndarray,
    amplitudes: np.ndarray | None,
    taps: np.ndarray,
    per_step: int,
    lead: int,
) -> None:
    frames, steps, columns = chips.shape
    antennas = taps.shape[2] - 1
    for frame in range(frames):
        for step in range(steps):
            for column in range(columns):
                if chips[frame, step, column] == SILENT:
                    continue
                first = step * per_step + chips[frame, step, column] - lead
                wakes = column == columns - 1
                antenna = antennas if wakes else column % antennas
                amplitude = np.float32(1) if amplitudes is None else amplitudes[frame, step, column]
                for rx in range(1 if wakes else taps.shape[1]):
                    lane = 0 if wakes else 1 + rx
                    for tap in range(max(0, -first), min(taps.shape[3], lanes.shape[2] - first)):
                        echo = taps[frame, rx, antenna, np.uint64(tap)]
                        lanes[frame, lane, np.uint64(first + tap)] += (
                            echo if amplitudes is None else amplitude * echo
                        )


@kernel
def _add_faded(heard: np.ndarray, chips: np.ndarray, taps: np.ndarray, delays: np.ndarray) -> None:
    for frame in range(len(chips)):
        own, response = heard[frame, delays[frame] :], taps[frame]
        for chip in range(chips.shape[1]):
            pulse = chips[frame, chip]
            if pulse != 0:
                for tap in range(min(len(response), len(own) - chip)):
                    own[np.uint64(chip + tap)] += pulse * response[tap]
