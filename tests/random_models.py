"""Untrained models and inputs that still spike, for tests of arithmetic."""

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.link.hopping import design_hops
from testbed.networks.model import SPIKING_LAYERS, Header, Model, Neurons, weight_shapes
from testbed.networks.settings import Architecture

SMALL = Architecture(
    width=6, height=5, classes=4, encoder_hidden=37, decoder_hidden=21, hyper_hidden=(19, 11),
    tx_antennas=3, chips_per_step=12, fingers=3,
)  # fmt: skip


def random_model(rng, shape=SMALL):
    weights = {name: rng.integers(-110, 128, size, np.int8) for name, size in weight_shapes(shape).items()}
    neurons = {
        name: Neurons(shift=shift, threshold=int(rng.integers(100, 600)), decay=int(rng.integers(4096)))
        for name, shift in zip(SPIKING_LAYERS, (0, 1, 5, 6), strict=True)
    }
    shifts = {name: 8 for name in weights if name not in SPIKING_LAYERS}
    header = Header(architecture=shape, neurons=neurons, shifts=shifts, signal_rate=0.1, training={})
    return Model(header, weights, design_hops(shape, rng), np.zeros(0, np.uint64))


def spike_trains(dense):
    """The sparse form of bool [frame, step, input]."""
    frames, steps, _ = dense.shape
    edges = np.concatenate([[0], np.cumsum(dense.sum(axis=2))])
    bounds = edges[np.arange(frames)[:, None] * steps + np.arange(steps + 1)]
    return SpikeTrains(np.nonzero(dense)[2].astype(np.uint16), bounds)
