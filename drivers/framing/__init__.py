"""Burst framing: lanes of chips to sampled IQ, and back from the markers alone."""

from drivers.framing.front_end import FrontEnd, down_convert
from drivers.framing.layout import SAMPLE_RATE, Layout, burst_slices
from drivers.framing.recovery import Health, Recovered, raw_burst, recover
from drivers.framing.synthesis import Impairments, synthesise, up_convert

__all__ = [
    "SAMPLE_RATE",
    "FrontEnd",
    "Health",
    "Impairments",
    "Layout",
    "Recovered",
    "burst_slices",
    "down_convert",
    "raw_burst",
    "recover",
    "synthesise",
    "up_convert",
]
