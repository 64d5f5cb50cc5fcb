"""From pilots to scale factors (16), and their use on the received fingers (17), in integers."""

import numpy as np

from testbed.kernels import kernel
from testbed.link.hopping import hop_sequence
from testbed.networks.model import FACTOR_LIMIT, FINGER_SHIFT, GAIN_UNIT, INPUT_LIMIT, Model, hyper_layers

PADDING = 64  # Rows are padded so that vector loops leave no remainder.

i16, i32 = np.int16, np.int32


class Hypernetwork:
    """A RAKE receiver whose weights a small ReLU network corrects.

    It has no biases, so the default factors, those of silent pilots, pass nothing to the decoder.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._layers = {}
        for name, shift in model.header.shifts.items():
            outputs = model.weights[name].shape[1]
            padded = np.pad(model.weights[name], ((0, 0), (0, -outputs % PADDING)))
            self._layers[name] = np.ascontiguousarray(padded), outputs, shift

    def factors(self, pilots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Equation (16), from int8 `pilots` [frame, rx antenna, pilot chip, I/Q].

        Returns, in units of `GAIN_UNIT`, the first layer's factors, int16 [frame, tx antenna, rx antenna,
        finger, I/Q], and the second's, int16 [frame, hidden neuron].
        """
        shape = self._model.shape
        flat = active = pilots.reshape(len(pilots), shape.pilot_values).astype(i16).clip(-127, 127)
        *hidden, last = hyper_layers(shape)
        for name in hidden:
            active = _multiply(active, *self._layers[name]).clip(0, FACTOR_LIMIT).astype(i16)
        correction = _multiply(active, *self._layers[last])
        fingers = _multiply(flat, *self._layers["estimator"]) + correction[:, : shape.finger_values]
        fingers = fingers.clip(-FACTOR_LIMIT, FACTOR_LIMIT).astype(i16)
        gains = (GAIN_UNIT + correction[:, shape.finger_values :]).clip(0, FACTOR_LIMIT).astype(i16)
        return fingers.reshape(len(pilots), shape.tx_antennas, shape.rx_antennas, shape.fingers, 2), gains

    def decoder_inputs(
        self, chips: np.ndarray, frames: np.ndarray, pilot_steps: np.ndarray, steps: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `Npu.decode` for `frames` of a capture's `chips`, with pilots at `pilot_steps`.

        Step 0 is the first step of data. Steps past the frame's end are zero. `steps` keeps only the first.
        """
        shape = self._model.shape
        per_step = shape.chips_per_step
        windows = np.lib.stride_tricks.sliding_window_view(chips[:, 1:], shape.pilot_steps * per_step, axis=2)
        fingers, gains = self.factors(windows[frames, :, pilot_steps * per_step].swapaxes(-1, -2))
        hops = hop_sequence(self._model.hops, shape.pilot_steps, chips.shape[2] // per_step)
        fingers = fingers.reshape(*fingers.shape[:3], 2 * shape.fingers)
        values = chips.reshape(*chips.shape[:2], 2 * chips.shape[2])
        first = pilot_steps + shape.pilot_steps
        return _combine(values, frames, first, fingers, hops[shape.pilot_steps :][:steps], per_step), gains


@kernel
def _multiply(inputs: np.ndarray, weights: np.ndarray, outputs: int, shift: int) -> np.ndarray:
    """The first `outputs` of `inputs @ weights >> shift`, rounded, at a cost per input that is not zero."""
    result, total = np.empty((len(inputs), outputs), i32), np.empty(weights.shape[1], i32)
    rows, values = np.zeros(inputs.shape[1] + 4, np.uint32), np.empty(inputs.shape[1] + 4, i16)
    for frame in range(len(inputs)):
        count = np.uint32(0)
        for row in range(inputs.shape[1]):
            rows[count], values[count] = row, inputs[frame, row]
            count += np.uint32(inputs[frame, row] != 0)
        values[count : count + 4], total[:] = 0, (1 << shift) >> 1
        for first in range(0, count, 4):
            a, b = weights[rows[first]], weights[rows[first + 1]]
            c, d = weights[rows[first + 2]], weights[rows[first + 3]]
            w, x, y, z = values[first], values[first + 1], values[first + 2], values[first + 3]
            for n in range(len(total)):
                # Inputs are within ±127, so two products fit 16 bits, which is twice as fast.
                total[n] += i32(i16(w * a[n] + x * b[n])) + i32(i16(y * c[n] + z * d[n]))
        for n in range(outputs):
            result[frame, n] = total[n] >> (shift & 31)
    return result


@kernel
def _combine(
    values: np.ndarray,
    frames: np.ndarray,
    first: np.ndarray,
    factors: np.ndarray,
    hops: np.ndarray,
    per_step: int,
) -> np.ndarray:
    _, antennas, receivers, taps = factors.shape
    steps = values.shape[2] // (2 * per_step)
    combined = np.zeros((len(frames), len(hops), antennas), i16)
    for row, frame in enumerate(frames):
        for step in range(min(steps - first[row], len(hops))):
            for antenna in range(antennas):
                origin = np.uint64(2 * ((first[row] + step) * per_step + hops[step, antenna]))
                total = 1 << FINGER_SHIFT >> 1
                for rx in range(receivers):
                    for tap in range(np.uint64(taps)):
                        total += values[frame, 1 + rx, origin + tap] * factors[row, antenna, rx, tap]
                combined[row, step, antenna] = max(min(total >> FINGER_SHIFT, INPUT_LIMIT), -INPUT_LIMIT)
    return combined
