"""The `loopback` radio: the sampled waveform and its synchronisation, in process."""

from typing import Any

import numpy as np

from drivers.framing import SAMPLE_RATE, Impairments, Layout, recover, synthesise
from drivers.framing.layout import SAMPLES_PER_CHIP
from drivers.framing.marker import BATCH_NUMBERS
from testbed.link.air import propagate
from testbed.link.channel import Channel
from testbed.link.signals import Capture, Pulses, digitise

CARRIER_HZ = 2.45e9
MAX_PPM = 50.0  # Two radios, each within 25.
MAX_DC = 0.02  # Of full scale, in I and in Q.
BURST_SAMPLES = 1_200_000  # A larger batch goes as several bursts, which keeps the samples in cache.


class LoopbackRadio:
    """Meets the fading and noise that `SimRadio` would, and then two radios' timing and clock errors."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def exchange(self, pulses: Pulses, rng: np.random.Generator) -> Capture:
        lanes = propagate(pulses, self._channel, rng)
        lost = np.empty(len(lanes), bool)
        frames = max(1, BURST_SAMPLES // Layout(1, *lanes.shape[1:]).period_samples)
        for first in range(0, len(lanes), frames):
            burst = slice(first, first + frames)
            lanes[burst], lost[burst] = _carry(lanes[burst], rng)
        return digitise(lanes, lost)

    def describe(self) -> dict[str, Any]:
        return {
            "carrier": "a sampled waveform looped back in software, with no radio hardware",
            "samples_per_chip": SAMPLES_PER_CHIP,
            "emulated_sample_rate": SAMPLE_RATE,
            "emulated_carrier_hz": CARRIER_HZ,
            "emulated_clock_error_ppm": MAX_PPM,
        }


def _carry(lanes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """`lanes` after one burst, and which frames were lost. Recovery is told none of the impairments."""
    layout = Layout(*lanes.shape)
    batch = int(rng.integers(BATCH_NUMBERS))
    clock_ppm, carrier_ppm = rng.uniform(-MAX_PPM, MAX_PPM, 2)
    impairments = Impairments(
        start=rng.uniform(0, layout.period_samples),
        clock_ppm=clock_ppm,
        carrier=1e-6 * carrier_ppm * CARRIER_HZ / SAMPLE_RATE,
        phase=rng.uniform(0, 2 * np.pi),
        dc=complex(*rng.uniform(-MAX_DC, MAX_DC, 2)),
    )
    heard = recover(synthesise(lanes, batch, layout.capture_samples, impairments), layout, batch)
    return heard.lanes, heard.lost
