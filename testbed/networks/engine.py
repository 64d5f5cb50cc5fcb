"""The spiking networks in Lava's fixed-point arithmetic: the `native` NPU.

Numba widens integers to 64 bits. The many casts below narrow them again, so that loops vectorise.
"""

from functools import cached_property

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.kernels import kernel
from testbed.networks.model import Model

STATE_LIMIT = 1 << 23
DECAY_BITS = 12
CURRENT_SHIFT = 6
PADDING = 64  # Layers are padded with unconnected neurons, so that vector loops leave no remainder.

i16, i32 = np.int16, np.int32


class Engine:
    """Event-driven encoder and decoder. See `testbed.protocols.Npu` for the arrays."""

    def __init__(self, model: Model) -> None:
        self._model, self._shape = model, model.shape
        self._decoder = _network(model, "decoder")

    @cached_property
    def _encoder(self) -> tuple:
        # Replay only decodes, and would spend a tenth of its time laying this out.
        return _network(self._model, "encoder")

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        hidden = _room(1, sensed.steps, self._encoder)
        return _encode(sensed.pixels, sensed.bounds, hidden, *self._encoder)

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return _decode(inputs, gains, _room(1, inputs.shape[1], self._decoder), *self._decoder)

    def encoder_hidden(self, sensed: SpikeTrains) -> np.ndarray:
        """The hidden spikes behind `encode`, bool [frame, step, neuron]."""
        hidden = _room(len(sensed), sensed.steps, self._encoder)
        _encode(sensed.pixels, sensed.bounds, hidden, *self._encoder)
        return hidden[..., : self._shape.encoder_hidden] != 0

    def decoder_hidden(self, inputs: np.ndarray) -> np.ndarray:
        """The hidden spikes behind `decode`, before their gains: bool [frame, step, neuron]."""
        (frames, steps, _), neurons = inputs.shape, self._shape.decoder_hidden
        hidden = _room(frames, steps, self._decoder)
        _decode(inputs, np.ones((frames, neurons), i16), hidden, *self._decoder)
        return hidden[..., :neurons] != 0


def _room(frames: int, steps: int, network: tuple) -> np.ndarray:
    """Room for hidden spikes, [frame, step, padded neuron]. With room for one frame, each frame reuses it."""
    return np.zeros((frames, steps, network[0].shape[1]), i16)


def _network(model: Model, name: str) -> tuple:
    """Hidden weights with a last row of zeros, output weights [output, hidden], and the constants of each."""
    hidden, output = model.weights[f"{name}_hidden"], model.weights[f"{name}_output"]
    spare = -hidden.shape[1] % PADDING
    constants = (model.header.neurons[f"{name}_{layer}"] for layer in ("hidden", "output"))
    return (
        np.ascontiguousarray(np.pad(hidden, ((0, 1), (0, spare)))),
        np.ascontiguousarray(np.pad(output, ((0, spare), (0, 0))).T, i16),
        *((neurons.shift, neurons.threshold, neurons.decay) for neurons in constants),
    )


@kernel
def _fire(drive: np.ndarray, voltage: np.ndarray, neurons: tuple, gains: np.ndarray, out: np.ndarray) -> None:
    """One step of Lava's LIF. `drive`, the sum of stored weights, is used up; a spike reads its gain."""
    shift, threshold, keep = neurons[0] & 15, i32(neurons[1] << CURRENT_SHIFT), i32(4096 - neurons[2])
    for n in range(len(voltage)):
        current = i32(i32(i32(drive[n] * 2) >> shift) << CURRENT_SHIFT)
        wrap = i32(current <= -STATE_LIMIT) - i32(current > STATE_LIMIT)
        current = i32(current + wrap * 2 * STATE_LIMIT)
        # (size · keep) >> 12, in two halves that each fit 32 bits.
        size = i32(abs(voltage[n]))
        kept = i32((size >> DECAY_BITS) * keep + (i32((size & 4095) * keep) >> DECAY_BITS))
        charged = i32((kept if voltage[n] >= 0 else i32(-kept)) + current)
        charged = max(min(charged, i32(STATE_LIMIT - 1)), i32(1 - STATE_LIMIT))
        gain = gains[n]
        out[n] = gain if charged > threshold else i16(0)
        voltage[n] = i32(0) if charged > threshold else charged
        drive[n] = 0


@kernel
def _add_rows(drive: np.ndarray, partial: np.ndarray, weights: np.ndarray, active: np.ndarray) -> None:
    """Add the rows of the active inputs. Up to 256 sum in the 16 bits of `partial`, at twice the speed."""
    count, zeros = len(active), len(weights) - 1
    for first in range(0, count, 8):
        a = weights[active[first]]
        b = weights[active[first + 1] if first + 1 < count else zeros]
        c = weights[active[first + 2] if first + 2 < count else zeros]
        d = weights[active[first + 3] if first + 3 < count else zeros]
        e = weights[active[first + 4] if first + 4 < count else zeros]
        f = weights[active[first + 5] if first + 5 < count else zeros]
        g = weights[active[first + 6] if first + 6 < count else zeros]
        h = weights[active[first + 7] if first + 7 < count else zeros]
        for n in range(len(partial)):
            partial[n] += a[n] + b[n] + c[n] + d[n] + e[n] + f[n] + g[n] + h[n]
        if first + 8 >= count or (first + 8) % 256 == 0:
            for n in range(len(partial)):
                drive[n] += partial[n]
                partial[n] = 0


@kernel
def _read_out(hidden: np.ndarray, weights: np.ndarray, neurons: tuple, spikes: np.ndarray) -> None:
    """Run the output layer over one frame's graded hidden spikes [step, hidden] into [step, output]."""
    outputs = len(weights)
    drive, voltage = np.zeros(outputs, i32), np.zeros(outputs, i32)
    ones, fired = np.ones(outputs, i16), np.empty(outputs, i16)
    for step in range(len(hidden)):
        for output in range(outputs):
            total = i32(0)
            for n in range(hidden.shape[1]):
                total = i32(total + i32(hidden[step, n]) * i32(weights[output, n]))
            drive[output] = total
        _fire(drive, voltage, neurons, ones, fired)
        for output in range(outputs):
            spikes[step, output] = fired[output] != 0


@kernel
def _encode(
    pixels: np.ndarray,
    bounds: np.ndarray,
    room: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    inner: tuple,
    outer: tuple,
) -> np.ndarray:
    frames, steps, width = len(bounds), bounds.shape[1] - 1, first.shape[1]
    spikes = np.zeros((frames, steps, len(second)), np.bool_)
    drive, voltage, ones = np.zeros(width, i32), np.empty(width, i32), np.ones(width, i16)
    partial = np.zeros(width, i16)
    for frame in range(frames):
        hidden = room[frame % len(room)]
        voltage[:] = 0
        # There are no biases, so nothing fires after the last input.
        busy = np.searchsorted(bounds[frame], bounds[frame, steps])
        for step in range(busy):
            _add_rows(drive, partial, first, pixels[bounds[frame, step] : bounds[frame, step + 1]])
            _fire(drive, voltage, inner, ones, hidden[step])
        _read_out(hidden[:busy], second, outer, spikes[frame])
    return spikes


@kernel
def _decode(
    inputs: np.ndarray,
    gains: np.ndarray,
    room: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    inner: tuple,
    outer: tuple,
) -> np.ndarray:
    (frames, steps, antennas), width = inputs.shape, first.shape[1]
    spikes = np.zeros((frames, steps, len(second)), np.bool_)
    drive, voltage, padded_gains = np.zeros(width, i32), np.empty(width, i32), np.zeros(width, i16)
    for frame in range(frames):
        hidden = room[frame % len(room)]
        voltage[:] = 0
        padded_gains[: gains.shape[1]] = gains[frame]
        busy = steps
        while busy and not inputs[frame, busy - 1].any():
            busy -= 1
        for step in range(busy):
            for a in range(0, antennas, 2):
                # Two antennas a pass. An odd one out is paired with the last row, of zeros.
                x, y = i32(inputs[frame, step, a]), i32(inputs[frame, step, min(a + 1, antennas - 1)])
                for n in range(width):
                    drive[n] += i32(x * i32(first[a, n])) + i32(y * i32(first[a + 1, n]))
            _fire(drive, voltage, inner, padded_gains, hidden[step])
        _read_out(hidden[:busy], second, outer, spikes[frame])
    return spikes
