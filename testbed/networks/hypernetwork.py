"""From pilots to scale factors (16), and their use on the received fingers (17), in integers."""

import numpy as np

from testbed.kernels import kernel
from testbed.link.hopping import hop_sequence
from testbed.networks.model import FACTOR_LIMIT, FINGER_SHIFT, GAIN_UNIT, INPUT_LIMIT, Model, hyper_layers

i16, i32 = np.int16, np.int32


class Hypernetwork:
    """A RAKE receiver whose weights a small ReLU network corrects.

    It has no biases, so the default factors, those of silent pilots, pass nothing to the decoder.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        # [output, input] in 16 bits is the layout that vector multiply-adds want.
        self._layers = {
            name: (np.ascontiguousarray(model.weights[name].T, i16), shift)
            for name, shift in model.header.shifts.items()
        }

    def factors(self, pilots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Equation (16), from int8 `pilots` [frame, rx antenna, pilot chip, I/Q].

        Returns, in units of `GAIN_UNIT`, the first layer's factors, int16 [frame, tx antenna, rx antenna,
        finger, I/Q], and the second's, int16 [frame, hidden neuron].
        """
        shape = self._model.shape
        flat = active = pilots.reshape(len(pilots), shape.pilot_values).astype(i16)
        *hidden, last = hyper_layers(shape)
        for name in hidden:
            active = _multiply(active, *self._layers[name]).clip(0, FACTOR_LIMIT).astype(i16)
        correction = _multiply(active, *self._layers[last])
        fingers = _multiply(flat, *self._layers["estimator"]) + correction[:, : shape.finger_values]
        fingers = fingers.clip(-FACTOR_LIMIT, FACTOR_LIMIT).astype(i16)
        gains = (GAIN_UNIT + correction[:, shape.finger_values :]).clip(0, FACTOR_LIMIT).astype(i16)
        return fingers.reshape(len(pilots), shape.tx_antennas, shape.rx_antennas, shape.fingers, 2), gains

    def decoder_inputs(
        self, chips: np.ndarray, frames: np.ndarray, pilot_steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `Npu.decode` for `frames` of a capture's `chips`, with pilots at `pilot_steps`.

        Step 0 is the first step of data. Steps past the frame's end are zero.
        """
        shape = self._model.shape
        per_step = shape.chips_per_step
        windows = np.lib.stride_tricks.sliding_window_view(chips[:, 1:], shape.pilot_steps * per_step, axis=2)
        fingers, gains = self.factors(windows[frames, :, pilot_steps * per_step].swapaxes(-1, -2))
        hops = hop_sequence(self._model.hops, shape.pilot_steps, chips.shape[2] // per_step)
        fingers = fingers.reshape(*fingers.shape[:3], 2 * shape.fingers)
        values = chips.reshape(*chips.shape[:2], 2 * chips.shape[2])
        first = pilot_steps + shape.pilot_steps
        return _combine(values, frames, first, fingers, hops[shape.pilot_steps :], per_step), gains


@kernel
def _multiply(inputs: np.ndarray, weights: np.ndarray, shift: int) -> np.ndarray:
    """`inputs @ weights.T >> shift`, rounded. Four frames at a time share each load of the weights."""
    frames, half = len(inputs), (1 << shift) >> 1
    outputs = np.empty((frames, len(weights)), i32)
    for a in range(0, frames, 4):
        b, c, d = min(a + 1, frames - 1), min(a + 2, frames - 1), min(a + 3, frames - 1)
        for output in range(len(weights)):
            sum_a = sum_b = sum_c = sum_d = i32(half)
            for n in range(weights.shape[1]):
                weight = i32(weights[output, n])
                sum_a = i32(sum_a + weight * i32(inputs[a, n]))
                sum_b = i32(sum_b + weight * i32(inputs[b, n]))
                sum_c = i32(sum_c + weight * i32(inputs[c, n]))
                sum_d = i32(sum_d + weight * i32(inputs[d, n]))
            outputs[a, output], outputs[b, output] = sum_a >> shift, sum_b >> shift
            outputs[c, output], outputs[d, output] = sum_c >> shift, sum_d >> shift
    return outputs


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
        for step in range(steps - first[row]):
            for antenna in range(antennas):
                origin = np.uint64(2 * ((first[row] + step) * per_step + hops[step, antenna]))
                total = 1 << FINGER_SHIFT >> 1
                for rx in range(receivers):
                    for tap in range(np.uint64(taps)):
                        total += values[frame, 1 + rx, origin + tap] * factors[row, antenna, rx, tap]
                combined[row, step, antenna] = max(min(total >> FINGER_SHIFT, INPUT_LIMIT), -INPUT_LIMIT)
    return combined
