"""The model that training starts from."""

import math
from typing import Any

import numpy as np

from testbed.link.hopping import channel_estimator, design_hops
from testbed.link.signals import CHIP_UNIT
from testbed.networks.model import GAIN_UNIT, Header, Model, Neurons, hyper_layers, weight_shapes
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
    sizes = weight_shapes(shape)
    weights, neurons = {}, {}
    for name, spread, shift, active in (
        ("encoder_hidden", 10, 0, shape.inputs * signal_rate),
        ("encoder_output", 20, 0, shape.encoder_hidden * 0.1),
        ("decoder_hidden", 20, 5, shape.tx_antennas * 0.3 * (shape.rx_antennas / 2) ** 2),
        ("decoder_output", 20, 6, shape.decoder_hidden * 0.1),
    ):
        weights[name] = rng.normal(spread / 10 * name.endswith("output"), spread, sizes[name])
        neurons[name] = Neurons(
            shift=shift, threshold=round(2 * spread * active**0.5 / DRIVE) + 1, decay=DECAY
        )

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

    header = Header(
        architecture=shape, neurons=neurons, shifts=shifts, signal_rate=signal_rate, training=training
    )
    stored = {name: values.round().clip(-127, 127).astype(np.int8) for name, values in weights.items()}
    return Model(header, stored, hops, trained_on)
