"""Untrained models and inputs that still spike, for tests of arithmetic."""

from dataclasses import replace

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.link.hopping import design_hops
from testbed.networks.graph import INPUT, Layer, Network, Neurons, Synapses
from testbed.networks.model import Header, Model, hyper_shapes
from testbed.networks.settings import Architecture

SMALL = Architecture(
    width=6, height=5, classes=4, encoder_hidden=37, decoder_hidden=21, hyper_hidden=(19, 11),
    tx_antennas=3, chips_per_step=12, fingers=3,
)  # fmt: skip


def random_model(rng, shape=SMALL):
    """Two dense LIF layers on each side, and a hypernetwork."""
    first, split, second = shape.encoder_hidden, shape.tx_antennas, shape.decoder_hidden
    sizes = (shape.inputs, first), (first, split), (split, second), (second, shape.classes)
    weights = [rng.integers(-110, 128, size, np.int8) for size in sizes]
    hyper = {
        name: rng.integers(-110, 128, size, np.int8) for name, size in hyper_shapes(shape, second).items()
    }
    layers = [
        Layer(
            name,
            own.shape[1:],
            Neurons(rng.integers(100, 600), rng.integers(4096)),
            [Synapses(source, own, shift)],
        )
        for (name, source), own, shift in zip(
            [("hidden", INPUT), ("output", "hidden")] * 2, weights, (0, 1, 5, 6), strict=True
        )
    ]
    encoder = Network(shape.input_shape, layers[:2])
    decoder = Network((split,), layers[2:], 16 * shape.rx_antennas, scaled=True)
    header = Header(architecture=shape, shifts=dict.fromkeys(hyper, 8), signal_rate=0.1, training={})
    return Model(header, encoder, decoder, design_hops(shape, rng), np.zeros(0, np.uint64), hyper)


def named_layers(model):
    return {f"{side}_{own.name}": own for side, network in model.networks.items() for own in network.layers}


def with_layer(model, name, neurons=None, **synapses):
    """A copy in which a layer, such as `encoder_hidden`, has other neurons, or other fields in its first synapses."""
    side, old = name.split("_")[0], named_layers(model)[name]
    new = replace(
        old,
        neurons=neurons or old.neurons,
        synapses=[replace(old.synapses[0], **synapses), *old.synapses[1:]],
    )
    network = model.networks[side]
    return replace(
        model, **{side: replace(network, layers=[new if own is old else own for own in network.layers])}
    )


def spike_trains(dense):
    """The sparse form of bool [frame, step, input]."""
    frames, steps, _ = dense.shape
    edges = np.concatenate([[0], np.cumsum(dense.sum(axis=2))])
    bounds = edges[np.arange(frames)[:, None] * steps + np.arange(steps + 1)]
    return SpikeTrains(np.nonzero(dense)[2].astype(np.uint16), bounds)
