"""Burst framing: lanes of chips to sampled IQ, and back from the markers alone."""

from drivers.framing.layout import SAMPLE_RATE, Layout, burst_slices
from drivers.framing.recovery import Health, Recovered, raw_burst, recover
from drivers.framing.synthesis import Impairments, synthesise

__all__ = [
    "SAMPLE_RATE",
    "Health",
    "Impairments",
    "Layout",
    "Recovered",
    "burst_slices",
    "raw_burst",
    "recover",
    "synthesise",
]
