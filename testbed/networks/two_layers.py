"""Fast kernels for a network of two dense LIF layers that starts from rest."""

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.kernels import kernel
from testbed.networks.graph import CURRENT_SHIFT, DECAY_BITS, FULL_DECAY, STATE_LIMIT, Network
from testbed.networks.products import add_product, add_rows, in_bands, pack, round_up
from testbed.networks.vectors import BAND, LANES

i16, i32 = np.int16, np.int32


def suits(network: Network) -> bool:
    return (
        len(network.layers) == 2
        and network.layers[1].synapses[0].source == network.layers[0].name
        and all(
            len(layer.synapses) == 1
            and layer.bias is None
            and layer.neurons.spiking
            and layer.neurons.current_decay == FULL_DECAY
            and not layer.synapses[0].convolves
            and layer.synapses[0].pool == (1, 1)
            and layer.synapses[0].shift >= 0
            for layer in network.layers
        )
    )


class TwoLayers:
    def __init__(self, network: Network, graded: bool) -> None:
        first, second = (layer.synapses[0].weights for layer in network.layers)
        self._outputs = network.outputs
        self._constants = [
            (own.synapses[0].shift, own.neurons.threshold, own.neurons.decay) for own in network.layers
        ]
        if graded:
            self._first = pack(first, round_up(len(first), 2))
            self._second = pack(second, LANES * len(self._first))
        else:
            self._first = in_bands(first)
            self._second = np.array([pack(second[n * BAND :][:BAND], BAND) for n in range(len(self._first))])

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        hidden = np.zeros((len(self._first), 1, sensed.steps, BAND), i16)
        pixels = np.ascontiguousarray(sensed.pixels, np.uint16)
        spikes = _encode(pixels, sensed.bounds, self._first, self._second, *self._constants, hidden)
        return spikes[..., : self._outputs] != 0

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        hidden = np.zeros((1, inputs.shape[1], LANES * len(self._first)), i16)
        spikes = _decode(inputs, gains, self._first, self._second, *self._constants, hidden)
        return spikes[..., : self._outputs] != 0


@kernel
def _fire(drive: np.ndarray, constants: tuple, gains: np.ndarray, spikes: np.ndarray) -> None:
    """Lava's LIF from rest. `drive` [step, neuron], the sum of stored weights, is used up; a spike reads its gain."""
    shift, keep = i32(constants[0] & 15), i32(4096 - constants[2])
    threshold = i32(constants[1] << CURRENT_SHIFT)
    voltage = np.zeros(drive.shape[1], i32)
    for step in range(len(drive)):
        for n in range(len(voltage)):
            current = i32(np.right_shift(i32(drive[step, n] * 2), shift) << CURRENT_SHIFT)
            wrap = i32(current <= -STATE_LIMIT) - i32(current > STATE_LIMIT)
            current = i32(current + wrap * 2 * STATE_LIMIT)
            # (size · keep) >> 12, in two halves that each fit 32 bits.
            size = i32(abs(voltage[n]))
            high, low = np.multiply(i32(size >> DECAY_BITS), keep), np.multiply(i32(size & 4095), keep)
            kept = i32(high + (low >> DECAY_BITS))
            charged = i32((kept if voltage[n] >= 0 else i32(-kept)) + current)
            charged = max(min(charged, i32(STATE_LIMIT - 1)), i32(1 - STATE_LIMIT))
            gain = gains[n]
            spikes[step, n] = gain if charged > threshold else i16(0)
            voltage[n] = i32(0) if charged > threshold else charged
            drive[step, n] = 0


@kernel
def _encode(
    pixels: np.ndarray,
    bounds: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    inner: tuple,
    outer: tuple,
    hidden: np.ndarray,
) -> np.ndarray:
    bands, kept, steps, _ = hidden.shape
    drive, ones = np.zeros((steps, BAND), i32), np.ones(BAND, i16)
    totals = np.zeros((len(bounds), steps, LANES * second.shape[1]), i32)
    for band, frame in np.ndindex(bands, len(bounds)):
        # There are no biases, so nothing fires after the last input.
        busy = np.searchsorted(bounds[frame], bounds[frame, steps])
        add_rows(drive[:busy], first[band], pixels, bounds[frame])
        _fire(drive[:busy], inner, ones, hidden[band, frame % kept])
        add_product(totals[frame], hidden[band, frame % kept][:busy], second[band])
    return _read_out(totals, outer)


@kernel
def _decode(
    inputs: np.ndarray,
    gains: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    inner: tuple,
    outer: tuple,
    hidden: np.ndarray,
) -> np.ndarray:
    (frames, steps, antennas), (kept, _, width) = inputs.shape, hidden.shape
    drive, padded_gains = np.zeros((steps, width), i32), np.zeros(width, i16)
    padded = np.zeros((steps, 2 * first.shape[1]), i16)
    totals = np.zeros((frames, steps, LANES * len(second)), i32)
    for frame in range(frames):
        busy = 0
        for step in range(steps):
            for antenna in range(antennas):
                padded[step, antenna] = inputs[frame, step, antenna]
                busy = step + 1 if padded[step, antenna] else busy
        for n in range(gains.shape[1]):
            padded_gains[n] = gains[frame, n]
        add_product(drive, padded[:busy], first)
        _fire(drive[:busy], inner, padded_gains, hidden[frame % kept])
        add_product(totals[frame], hidden[frame % kept][:busy], second)
    return _read_out(totals, outer)


@kernel
def _read_out(totals: np.ndarray, constants: tuple) -> np.ndarray:
    """An output layer's spikes, from its drive [frame, step, neuron]."""
    spikes, ones = np.empty(totals.shape, i16), np.ones(totals.shape[2], i16)
    for frame in range(len(totals)):
        _fire(totals[frame], constants, ones, spikes[frame])
    return spikes
