"""The model that training starts from."""

import math
from typing import Any

import numpy as np

from testbed.link.hopping import channel_estimator, design_hops
from testbed.link.signals import CHIP_UNIT
from testbed.networks.graph import INPUT, Layer, Network, Neurons, Synapses
from testbed.networks.model import GAIN_UNIT, Header, Model, hyper_layers, hyper_shapes
from testbed.networks.settings import Architecture

DECAY = 410  # Voltages keep 0.9 a step.
DRIVE = 0.38  # A layer's input, RMS, over its threshold: enough for about a tenth of its neurons to fire.
ESTIMATOR_SHIFT = 6
CORRECTION_SHIFT = 9
HYPER_SPREAD = 25


def initial_model(
    shape: Architecture,
    signal_rate: float,
    trained_on: np.ndarray,
    training: dict[str, Any],
    rng: np.random.Generator,
) -> Model:
    """Random spiking layers that neither stay silent nor saturate, behind a plain RAKE receiver."""

    def layer(name: str, source: str, size: tuple[int, int], spread: int, shift: int, active: float) -> Layer:
        synapses = Synapses(
            source, _stored(rng.normal(spread / 10 * (name == "output"), spread, size)), shift
        )
        return Layer(name, size[1:], Neurons(round(2 * spread * active**0.5 / DRIVE) + 1, DECAY), (synapses,))

    first, split, second = shape.encoder_hidden, shape.tx_antennas, shape.decoder_hidden
    layers = (
        layer("hidden", INPUT, (shape.inputs, first), 10, 0, shape.inputs * signal_rate),
        layer("output", "hidden", (first, split), 20, 0, first * 0.1),
        layer("hidden", INPUT, (split, second), 20, 5, split * 0.3 * (shape.rx_antennas / 2) ** 2),
        layer("output", "hidden", (second, shape.classes), 20, 6, second * 0.1),
    )
    encoder = Network(shape.input_shape, layers[:2])
    decoder = Network((split,), layers[2:], 16 * shape.rx_antennas, scaled=True)

    sizes, weights = hyper_shapes(shape, decoder.gain_count), {}
    *hidden, last = hyper_layers(shape)
    shifts = {"estimator": ESTIMATOR_SHIFT, last: CORRECTION_SHIFT}
    weights[last] = np.zeros(sizes[last])
    for name in hidden:
        kaiming = math.sqrt(2 / sizes[name][0])
        shifts[name] = round(math.log2(HYPER_SPREAD / kaiming))
        weights[name] = rng.normal(0, kaiming * 2 ** shifts[name], sizes[name])

    hops = design_hops(shape, rng)
    estimator = channel_estimator(hops[: shape.pilot_steps], shape)
    estimator = estimator.reshape(-1, shape.tx_antennas, shape.fingers)
    # The same estimator serves each receive antenna, and I and Q alike.
    spread_out = np.einsum("ctf,rs,pq->rcptsfq", estimator, np.eye(shape.rx_antennas), np.eye(2))
    weights["estimator"] = spread_out.reshape(sizes["estimator"]) * (GAIN_UNIT << ESTIMATOR_SHIFT) / CHIP_UNIT

    header = Header(architecture=shape, shifts=shifts, signal_rate=signal_rate, training=training)
    return Model(
        header, encoder, decoder, hops, trained_on, {name: _stored(own) for name, own in weights.items()}
    )


def _stored(weights: np.ndarray) -> np.ndarray:
    return weights.round().clip(-127, 127).astype(np.int8)
