"""The spiking networks in Lava's fixed-point arithmetic: the `native` NPU.

Numba widens integers to 64 bits. The casts and ufuncs below keep them narrow, so that loops vectorise.
"""

from functools import cached_property

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.kernels import kernel
from testbed.networks.model import Model
from testbed.networks.products import add_product, add_rows, in_bands, pack, round_up
from testbed.networks.vectors import BAND, LANES

STATE_LIMIT = 1 << 23
DECAY_BITS = 12
CURRENT_SHIFT = 6

i16, i32 = np.int16, np.int32


class Engine:
    """Event-driven encoder and decoder. See `testbed.protocols.Npu` for the arrays."""

    def __init__(self, model: Model) -> None:
        self._model, self._shape = model, model.shape

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        return self._run_encoder(sensed, 1)[1]

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return self._run_decoder(inputs, gains, 1)[1]

    def encoder_hidden(self, sensed: SpikeTrains) -> np.ndarray:
        """The hidden spikes behind `encode`, bool [frame, step, neuron]."""
        bands = self._run_encoder(sensed, len(sensed))[0]
        return np.concatenate(bands != 0, axis=2)[..., : self._shape.encoder_hidden]

    def decoder_hidden(self, inputs: np.ndarray) -> np.ndarray:
        """The hidden spikes behind `decode`, before their gains: bool [frame, step, neuron]."""
        gains = np.ones((len(inputs), self._shape.decoder_hidden), i16)
        return self._run_decoder(inputs, gains, len(inputs))[0][..., : gains.shape[1]] != 0

    def _run_encoder(self, sensed: SpikeTrains, kept: int) -> tuple[np.ndarray, np.ndarray]:
        """Hidden and output spikes. The hidden ones have room for `kept` frames, which further frames reuse."""
        first, second = self._encoder
        hidden = np.zeros((len(first), kept, sensed.steps, BAND), i16)
        pixels = np.ascontiguousarray(sensed.pixels, np.uint16)
        spikes = _encode(pixels, sensed.bounds, first, second, *self._constants("encoder"), hidden)
        return hidden, spikes[..., : self._shape.tx_antennas] != 0

    def _run_decoder(self, inputs: np.ndarray, gains: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray]:
        first, second = self._decoder
        hidden = np.zeros((kept, inputs.shape[1], LANES * len(first)), i16)
        spikes = _decode(inputs, gains, first, second, *self._constants("decoder"), hidden)
        return hidden, spikes[..., : self._shape.classes] != 0

    @cached_property
    def _encoder(self) -> tuple[np.ndarray, np.ndarray]:
        """For each band of hidden neurons, the weights into it and out of it."""
        first, output = in_bands(self._model.weights["encoder_hidden"]), self._model.weights["encoder_output"]
        return first, np.array([pack(output[band * BAND :][:BAND], BAND) for band in range(len(first))])

    @cached_property
    def _decoder(self) -> tuple[np.ndarray, np.ndarray]:
        first = pack(self._model.weights["decoder_hidden"], round_up(self._shape.tx_antennas, 2))
        return first, pack(self._model.weights["decoder_output"], LANES * len(first))

    def _constants(self, network: str) -> list[tuple[int, int, int]]:
        layers = (self._model.header.neurons[f"{network}_{layer}"] for layer in ("hidden", "output"))
        return [(neurons.shift, neurons.threshold, neurons.decay) for neurons in layers]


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
