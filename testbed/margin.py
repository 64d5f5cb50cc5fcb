"""How much weaker a link's signal may get, found by sending packets of random spikes through the whole link."""

from typing import NamedTuple

import numpy as np

from testbed.links import Link
from testbed.parts import NOT_FOUND
from testbed.path import RadioPath

PACKETS, STEPS, SPIKE_RATE = 200, 6, 0.5
STEP_DB, MOST_DB = 2, 40
LEAST_READ = 0.9  # Of the packets.
MOST_WRONG = 0.3  # A packet is read if it is found, and no more of its slots are misread.


class Trial(NamedTuple):
    """The shares of packets that woke the receiver and that were read, and of spikes that it got wrong."""

    woken: float
    read: float
    wrong: float


class Margin(NamedTuple):
    """decibels: by which the signal may weaken until `LEAST_READ` are read. None if fewer are read as it is."""

    nominal: Trial
    decibels: float | None


def measure_margin(link: Link, path: RadioPath, rng: np.random.Generator) -> Margin:
    """Weakens the signal at the transmitter, so that it meets the real noise. It gives up at `MOST_DB`."""
    nominal = last = send_packets(link, path, 0, rng)
    if nominal.read < LEAST_READ:
        return Margin(nominal, None)
    for weaker in range(STEP_DB, MOST_DB + 1, STEP_DB):
        if (trial := send_packets(link, path, -weaker, rng)).read < LEAST_READ:
            return Margin(nominal, weaker - STEP_DB * (LEAST_READ - trial.read) / (last.read - trial.read))
        last = trial
    return Margin(nominal, MOST_DB)


def send_packets(link: Link, path: RadioPath, level_db: float, rng: np.random.Generator) -> Trial:
    """`PACKETS` of them, received at the most sensitive thresholds that calibration could choose."""
    setting, receiver = link.grid().setting((0, 0, 0)), link.demodulator
    spikes = rng.random((PACKETS, STEPS, link.modulator.neurons())) < SPIKE_RATE
    zeros = np.zeros(PACKETS, np.int64)
    signal = link.modulator.modulate(spikes, zeros, **link.modulator.own(setting))
    chips = receiver.digitise(path.send([signal], zeros + level_db, zeros, rng).lanes)
    acquired, own = link.acquire(chips, setting), receiver.own(setting)
    woken, heard = np.mean(acquired.fired != NOT_FOUND), np.flatnonzero(acquired.found != NOT_FOUND)
    if not len(heard):
        return Trial(float(woken), 0.0, 1.0)
    inputs, _ = receiver.demodulate(
        chips, receiver.tune(chips, heard, acquired.found[heard], **own), STEPS, **own
    )
    wrong = receiver.misread(inputs, spikes[heard])
    return Trial(float(woken), np.count_nonzero(wrong <= MOST_WRONG) / PACKETS, float(wrong.mean()))
