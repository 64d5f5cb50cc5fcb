"""The `loopback` radio: the sampled waveform and its synchronisation, in process."""

from typing import Any

import numpy as np

from drivers.carrying import carry_in_bursts
from drivers.framing import SAMPLE_RATE, Impairments, Layout, Recovered, recover, synthesise
from drivers.framing.layout import SAMPLES_PER_CHIP
from drivers.framing.marker import BATCH_NUMBERS
from testbed.protocols import Heard

CARRIER_HZ = 2.45e9
MAX_PPM = 50.0  # Two radios, each within 25.
MAX_DC = 0.02  # Of full scale, in I and in Q.


class LoopbackRadio:
    """Meets two radios' timing and clock errors."""

    physical = False

    def __init__(self, keep_iq: bool = False) -> None:
        self._keep_iq = keep_iq

    def carry(self, lanes: np.ndarray, rng: np.random.Generator) -> Heard:
        return carry_in_bursts(lanes, lambda frames: _carry(lanes[frames], rng), self._keep_iq)

    def describe(self) -> dict[str, Any]:
        return {
            "carrier": "a sampled waveform looped back in software, with no radio hardware",
            "samples_per_chip": SAMPLES_PER_CHIP,
            "emulated_sample_rate": SAMPLE_RATE,
            "emulated_carrier_hz": CARRIER_HZ,
            "emulated_clock_error_ppm": MAX_PPM,
        }


def _carry(lanes: np.ndarray, rng: np.random.Generator) -> tuple[Recovered, np.ndarray]:
    """`lanes` after one burst, and the samples that they came from. Recovery is told none of the impairments."""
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
    samples = synthesise(lanes, batch, layout.capture_samples, impairments)
    return recover(samples, layout, batch), samples
