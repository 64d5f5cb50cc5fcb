"""A path between two radios that shares no arithmetic with the framing."""

import numpy as np
from scipy import ndimage

from drivers.framing import Layout, synthesise
from drivers.framing.layout import IF, SAMPLES_PER_CHIP, UNIT

BATCH = 0xBEEF42


def gaussian(shape, rng):
    """complex64 noise of variance 1."""
    return (rng.standard_normal((*shape, 2), np.float32) * np.float32(0.5**0.5)).view(np.complex64)[..., 0]


def random_lanes(frames, lanes=3, chips=1920, seed=0):
    """Every chip as strong as a unit pulse on average, which is more than the link ever sends."""
    return gaussian((frames, lanes, chips), np.random.default_rng(seed))


def hear(period, length, start=0.0, clock_ppm=0.0, carrier=0.0, phase=0.0, dc=0j, paths=((0, 1),)):
    """`length` samples of a cyclic buffer. `paths` are delays in chips, with their gains."""
    received = np.arange(length)
    times = start + received / (1 + 1e-6 * clock_ppm)
    baseband = period * np.exp(-2j * np.pi * IF * np.arange(len(period)))
    heard = sum(
        gain
        * ndimage.map_coordinates(baseband, [times - SAMPLES_PER_CHIP * delay], order=5, mode="grid-wrap")
        for delay, gain in paths
    )
    return (heard * np.exp(1j * (2 * np.pi * (IF * times + carrier * received) + phase)) + dc).astype("c8")


def with_noise(samples, snr_db, rng):
    """Adds a receiver's noise, so that a unit pulse has this SNR after the matched filter."""
    deviation = UNIT * np.sqrt(SAMPLES_PER_CHIP * 10 ** (-snr_db / 10))
    return samples + np.float32(deviation) * gaussian(samples.shape, rng)


def plain_capture(lanes, batch=BATCH, lead=1000):
    """A faultless capture in which slot 0 starts at sample `lead`, with a slot to spare at the end."""
    layout = Layout(*lanes.shape)
    return np.resize(np.roll(synthesise(lanes, batch), lead), layout.capture_samples + layout.pitch_samples)


def residual_db(heard, sent):
    """[frame]: the error's power in a chip, against a unit pulse."""
    return 10 * np.log10((np.abs(heard - sent) ** 2).mean(axis=(1, 2)))
