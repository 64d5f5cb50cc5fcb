"""The model that training starts from."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.errors import InputError
from testbed.link.hopping import channel_estimator, design_hops
from testbed.link.signals import CHIP_UNIT
from testbed.networks.engine import Runner
from testbed.networks.graph import (
    DECAY_BITS,
    FULL_DECAY,
    INPUT,
    MAX_NEURONS,
    Layer,
    Network,
    Neurons,
    Synapses,
)
from testbed.networks.model import GAIN_UNIT, Header, Model, hyper_layers, hyper_shapes
from testbed.networks.settings import Architecture, LayerSettings

DRIVE = 0.38  # A layer's input, RMS, over its threshold: enough for about a tenth of its neurons to fire.
HIDDEN_RATE = 0.1
LEAST_RATE = 0.04
SPLIT_RATE = 0.3
SENSOR_SPREAD = 10  # Of the weights that take the sensor's spikes.
SPREAD = 20
RECURRENT_DRIVE = 0.15  # Beside that of the layer's other synapses. With more, training collapses.
CURRENT_LEAK = 0.5  # Of a current-based LIF neuron.
READOUT_SCALE = 8  # A leaky readout's threshold over a spiking one's, which gives about the same sums.
SOFT_UNIT = 32  # The decoder's input for a spike: what a hypernetwork gives with two antennas.
MAX_WEIGHTS = 1 << 27  # In one layer. Training holds each four times, as a float.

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
    """Random spiking layers, behind a plain RAKE or a classical equaliser."""
    learned = shape.equaliser == "hypernetwork"
    encoder = _Stack("encoder", shape, shape.input_shape, signal_rate, rng)
    encoder.add_all(shape.split, "spiking", shape.spike_bits)
    unit = 16 * shape.rx_antennas if learned else _soft_unit(shape)
    decoder = _Stack("decoder", shape, (shape.split,), SPLIT_RATE * (unit / _soft_unit(shape)) ** 2, rng)
    decoder.add_all(shape.classes, shape.readout)
    networks = (
        Network(shape.input_shape, tuple(encoder.layers)),
        Network((shape.split,), tuple(decoder.layers), unit, scaled=learned and len(decoder.layers) > 1),
    )
    hops = design_hops(shape, rng)
    weights, shifts = _plain_rake(shape, hops, networks[1].gain_count, rng) if learned else ({}, {})
    header = Header(architecture=shape, shifts=shifts, signal_rate=signal_rate, training=training)
    return Model(header, *networks, hops, trained_on, weights)


def awakened(model: Model, sensed: SpikeTrains) -> Model:
    """`model` with its thresholds lowered until every layer fires on `sensed`.

    A layer that fires a little less than was assumed starves the next, and a deep network would start silent.
    """
    encoder = _awakened(model.encoder, sensed, None)
    heard = model.over_a_perfect_link(Runner(encoder).run(sensed))
    return replace(model, encoder=encoder, decoder=_awakened(model.decoder, *heard))


def _soft_unit(shape: Architecture) -> int:
    """A power of two that tells every level of a spike apart."""
    return max(SOFT_UNIT, 1 << shape.spike_bits)


def _awakened(network: Network, inputs: SpikeTrains | np.ndarray, gains: np.ndarray | None) -> Network:
    def rate(layers: tuple[Layer, ...]) -> float:
        front = replace(network, layers=layers, scaled=network.scaled and len(layers) > 1)
        return Runner(front).run(inputs, gains if front.scaled else None).mean()

    done: tuple[Layer, ...] = ()
    for layer in network.layers:
        least = max(SPREAD // layer.neurons.top_level, 1)
        while layer.neurons.spiking and layer.neurons.threshold > least and rate((*done, layer)) < LEAST_RATE:
            layer = replace(layer, neurons=replace(layer.neurons, threshold=layer.neurons.threshold * 3 // 4))
        done += (layer,)
    return replace(network, layers=done)


class _Stack:
    """The layers of the `encoder` or the `decoder`, each fed by the one before.

    power: the mean square of an input, in spikes.
    """

    def __init__(
        self,
        network: str,
        shape: Architecture,
        inputs: tuple[int, ...],
        power: float,
        rng: np.random.Generator,
    ) -> None:
        self._network, self._shape, self._rng = network, shape, rng
        self._source, self._power, self._pool = inputs, power, (1, 1)
        self.layers: list[Layer] = []

    def add_all(self, outputs: int, readout: str, bits: int = 1) -> None:
        hidden = self._shape.hidden_layers(self._network)
        several = sum(not entry.pool for entry in hidden) > 1
        for number, entry in enumerate(hidden, 1):
            place = f"Entry {number} of architecture.{self._network}_layers"
            if not entry.neurons and len(self._source) == 1:
                raise InputError(
                    f"{place} needs rows and columns. Convolutions and pools go in the encoder, ahead of "
                    "its dense layers."
                )
            if entry.pool:
                rows, columns = self._sides(entry.pool)
                self._pool = self._pool[0] * rows, self._pool[1] * columns
                if not min(self._pooled()):
                    raise InputError(
                        f"{place} pools more than the {self._source[1:]} that reach it. Pool less."
                    )
            else:
                self._add(f"hidden_{len(self.layers) + 1}" if several else "hidden", entry)
        self._add("output", LayerSettings(neurons=outputs), readout == "spiking", bits)

    def _add(self, name: str, entry: LayerSettings, spiking: bool = True, bits: int = 1) -> None:
        spread = SENSOR_SPREAD if self._network == "encoder" and not self.layers else SPREAD
        # An output that never fires never learns, so its weights lean to the positive.
        lean = spread / 10 if name == "output" else 0
        source, pooled = self.layers[-1].name if self.layers else INPUT, self._pooled()
        if entry.channels:
            kernel = self._sides(entry.kernel)
            fan_in, weights = pooled[0] * math.prod(kernel), (entry.channels, pooled[0], *kernel)
            geometry = self._sides(entry.stride), (kernel[0] // 2, kernel[1] // 2)
            synapses = [Synapses(source, self._draw(name, weights, 0, spread), 0, self._pool, *geometry)]
        else:
            fan_in = math.prod(pooled)
            lean *= min(1, math.sqrt(600 / fan_in))  # Its sum would outgrow the spread's.
            drawn = self._draw(name, (fan_in, entry.neurons or 0), lean, spread)
            synapses = [Synapses(source, drawn, self._shift(), self._pool)]
        shape = synapses[0].output_shape(self._source)
        if math.prod(shape) > MAX_NEURONS:
            raise InputError(
                f"The {self._network}'s layer {name} would have {math.prod(shape):,} neurons, and the limit is "
                f"{MAX_NEURONS:,}. Give it fewer channels, a stride, or a pool before it."
            )
        drive = spread * math.sqrt(fan_in * self._power * math.prod(self._pool))
        if entry.recurrent:
            synapses.append(self._recurrence(name, shape, entry, drive))
        self.layers.append(Layer(name, shape, self._neurons(entry, drive, spiking, bits), tuple(synapses)))  # type: ignore[arg-type]
        self._source, self._power, self._pool = shape, HIDDEN_RATE, (1, 1)

    def _shift(self) -> int:
        """Takes the unit of soft spikes, or of gains, out of the next layer's sums."""
        if self._network == "encoder" or len(self.layers) > 1:
            return 0
        if not self.layers:
            return _soft_unit(self._shape).bit_length() - 1
        return GAIN_UNIT.bit_length() - 1 if self._shape.equaliser == "hypernetwork" else 0

    def _recurrence(self, name: str, shape: tuple[int, ...], entry: LayerSettings, drive: float) -> Synapses:
        kernel = [
            entry.kernel | 1 if side > 1 else 1 for side in shape[1:]
        ]  # Odd, to keep the layer's shape.
        spread = RECURRENT_DRIVE * drive / math.sqrt(shape[0] * math.prod(kernel) * HIDDEN_RATE)
        # The shift gives the weights the usual spread, so that they learn at the usual pace.
        shift = min(max(round(math.log2(SPREAD / spread)), -6), 8)
        weights = self._draw(name, (shape[0], shape[0], *kernel), 0, spread * 2.0**shift)
        return Synapses(name, weights, shift, padding=(kernel[0] // 2, kernel[1] // 2) if kernel else (0, 0))

    def _neurons(self, entry: LayerSettings, drive: float, spiking: bool, bits: int) -> Neurons:
        kind, leak = entry.kind or self._shape.kind, self._shape.leak if entry.leak is None else entry.leak
        current_leak = CURRENT_LEAK if kind == "cuba-lif" else 1
        threshold = 2 * drive / DRIVE / current_leak * (1 if spiking else READOUT_SCALE)
        threshold /= (1 << bits) - 1  # A full spike takes the voltage that a binary one would.
        return Neurons(
            threshold=min(round(threshold) + 1, 1 << 16),
            decay=0 if kind == "if" and spiking else min(round(leak * (1 << DECAY_BITS)), FULL_DECAY),
            current_decay=round(current_leak * (1 << DECAY_BITS)) - 1,
            spiking=spiking,
            bits=bits,
        )

    def _draw(self, name: str, size: tuple[int, ...], mean: float, spread: float) -> np.ndarray:
        if math.prod(size) > MAX_WEIGHTS:
            raise InputError(
                f"The {self._network}'s layer {name} would have {math.prod(size):,} weights, and the limit is "
                f"{MAX_WEIGHTS:,}. Make it smaller, or pool or downsample what it takes."
            )
        drawn = self._rng.normal(0, spread, size)
        # Each neuron gets the mean exactly. By chance alone, most of a narrow split could start silent.
        return _stored(drawn - drawn.mean(axis=0) + mean if mean and size[0] > 1 else drawn + mean)

    def _pooled(self) -> tuple[int, ...]:
        channels, *sides = self._source
        return channels, *(side // by for side, by in zip(sides, self._pool, strict=False))

    def _sides(self, side: int) -> tuple[int, int]:
        """Rows and columns of a square, cut to 1 along an axis of the next layer's input that has no length."""
        _, rows, columns = self._pooled()
        return side if rows > 1 else 1, side if columns > 1 else 1


def _plain_rake(
    shape: Architecture, hops: np.ndarray, gains: int, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """The weights and shifts of a hypernetwork that corrects nothing yet."""
    sizes = hyper_shapes(shape, gains)
    *hidden, last = hyper_layers(shape)
    weights, shifts = {last: np.zeros(sizes[last])}, {"estimator": ESTIMATOR_SHIFT, last: CORRECTION_SHIFT}
    for name in hidden:
        kaiming = math.sqrt(2 / sizes[name][0])
        shifts[name] = round(math.log2(HYPER_SPREAD / kaiming))
        weights[name] = rng.normal(0, kaiming * 2 ** shifts[name], sizes[name])

    estimator = channel_estimator(hops[: shape.pilot_steps], shape)
    estimator = estimator.reshape(-1, shape.tx_antennas, shape.fingers)
    # The same estimator serves each receive antenna, and I and Q alike.
    spread_out = np.einsum("ctf,rs,pq->rcptsfq", estimator, np.eye(shape.rx_antennas), np.eye(2))
    weights["estimator"] = spread_out.reshape(sizes["estimator"]) * (GAIN_UNIT << ESTIMATOR_SHIFT) / CHIP_UNIT
    return {name: _stored(values) for name, values in weights.items()}, shifts


def _stored(weights: np.ndarray) -> np.ndarray:
    return weights.round().clip(-127, 127).astype(np.int8)
