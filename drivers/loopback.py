"""The `loopback` radio: the sampled waveform and its synchronisation, in process."""

from typing import Any

import numpy as np

from drivers.carrying import back_off, carry_in_bursts
from drivers.framing import (
    SAMPLE_RATE,
    Impairments,
    Layout,
    Recovered,
    down_convert,
    raw_burst,
    recover,
    synthesise,
    up_convert,
)
from drivers.framing.layout import SAMPLES_PER_CHIP
from drivers.framing.marker import BATCH_NUMBERS
from testbed.protocols import Heard
from testbed.settings import LinkSettings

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
        return _description(SAMPLE_RATE, CARRIER_HZ, MAX_PPM)


class UnaidedLoopback:
    """The same for a link that stands alone: the receiver gets what the front end makes of the samples.

    Each frame meets errors of its own, so that frames are independent. That needs no markers.
    """

    physical, own_clocks = False, True

    def __init__(self, link: LinkSettings, keep_iq: bool = False) -> None:
        self._link, self._keep_iq = link, keep_iq

    def carry(self, lanes: np.ndarray, rng: np.random.Generator) -> Heard:
        back_off(lanes)
        link, kept = self._link, []
        for frame in lanes[:, 0]:
            samples = up_convert(
                frame, _impairments(SAMPLES_PER_CHIP, link.ppm, link.frequency_hz / link.sample_rate, rng)
            )
            frame[:] = down_convert(samples)
            kept += [samples] * self._keep_iq
        if not kept:
            return Heard(lanes, np.zeros(len(lanes), bool))
        spans = np.array([[[number * len(samples), len(samples)]] for number, samples in enumerate(kept)])
        return Heard(lanes, np.zeros(len(lanes), bool), (raw_burst(np.concatenate(kept), spans),))

    def describe(self) -> dict[str, Any]:
        return _description(self._link.sample_rate, self._link.frequency_hz, self._link.ppm)


def loopback(link: LinkSettings, keep_iq: bool = False) -> LoopbackRadio | UnaidedLoopback:
    return UnaidedLoopback(link, keep_iq) if link.stands_alone else LoopbackRadio(keep_iq)


def _description(sample_rate: float, carrier_hz: float, ppm: float) -> dict[str, Any]:
    return {
        "carrier": "a sampled waveform looped back in software, with no radio hardware",
        "samples_per_chip": SAMPLES_PER_CHIP,
        "emulated_sample_rate": sample_rate,
        "emulated_carrier_hz": carrier_hz,
        "emulated_clock_error_ppm": ppm,
    }


def _impairments(latest: float, ppm: float, carrier: float, rng: np.random.Generator) -> Impairments:
    """`latest` is in samples, and `carrier` in cycles a sample."""
    clock_ppm, carrier_ppm = rng.uniform(-ppm, ppm, 2)
    return Impairments(
        start=rng.uniform(0, latest),
        clock_ppm=clock_ppm,
        carrier=1e-6 * carrier_ppm * carrier,
        phase=rng.uniform(0, 2 * np.pi),
        dc=complex(*rng.uniform(-MAX_DC, MAX_DC, 2)),
    )


def _carry(lanes: np.ndarray, rng: np.random.Generator) -> tuple[Recovered, np.ndarray]:
    """`lanes` after one burst, and the samples that they came from. Recovery is told none of the impairments."""
    layout = Layout(*lanes.shape)
    batch = int(rng.integers(BATCH_NUMBERS))
    impairments = _impairments(layout.period_samples, MAX_PPM, CARRIER_HZ / SAMPLE_RATE, rng)
    samples = synthesise(lanes, batch, layout.capture_samples, impairments)
    return recover(samples, layout, batch), samples
