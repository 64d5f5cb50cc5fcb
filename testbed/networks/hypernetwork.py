"""From pilots to scale factors (16), and their use on the received fingers (17), in integers."""

from typing import NamedTuple

import numpy as np

from testbed.kernels import kernel
from testbed.link.hopping import hop_sequence
from testbed.link.pilots import pilot_windows
from testbed.networks.model import FACTOR_LIMIT, FINGER_SHIFT, GAIN_UNIT, INPUT_LIMIT, Model, hyper_layers
from testbed.networks.products import add_product, pack, round_up
from testbed.networks.vectors import LANES

i16, i32 = np.int16, np.int32


class Rake(NamedTuple):
    """Receivers for some `frames` of a capture, set by the pilots that start at `pilot_steps`.

    fingers: int16 [frame, tx antenna, rx antenna, finger and I/Q], the first layer's factors.
    gains: int16 [frame, hidden neuron], the second's. Both are in units of `GAIN_UNIT`.
    """

    frames: np.ndarray
    pilot_steps: np.ndarray
    fingers: np.ndarray
    gains: np.ndarray

    def only(self, kept: np.ndarray) -> "Rake":
        return Rake(*(field[kept] for field in self))


class Hypernetwork:
    """A RAKE receiver whose weights a small ReLU network corrects.

    It has no biases, so the default factors, those of silent pilots, pass nothing to the decoder.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._layers = {}
        for name, shift in model.header.shifts.items():
            weights = model.hyper_weights[name]
            self._layers[name] = pack(weights, round_up(len(weights), LANES)), shift

    def rake(self, chips: np.ndarray, frames: np.ndarray, pilot_steps: np.ndarray) -> Rake:
        """Equation (16), for `frames` of a capture's `chips`."""
        shape = self._model.shape
        pilots = pilot_windows(chips, frames, pilot_steps, shape)[1:].swapaxes(0, 1)
        count, (*hidden, last) = shape.finger_values, hyper_layers(shape)
        flat = active = np.zeros((len(pilots), round_up(shape.pilot_values, LANES)), i16)
        flat[:, : shape.pilot_values] = pilots.reshape(len(pilots), shape.pilot_values)
        for name in hidden:
            active = _clipped(_layer(active, *self._layers[name]), 0, FACTOR_LIMIT)
        correction = _layer(active, *self._layers[last])
        estimate = _layer(flat, *self._layers["estimator"])
        fingers = _clipped(estimate[:, :count] + correction[:, :count], -FACTOR_LIMIT, FACTOR_LIMIT)
        gains = _clipped(
            GAIN_UNIT + correction[:, count:][:, : self._model.decoder.gain_count], 0, FACTOR_LIMIT
        )
        fingers = fingers.reshape(len(frames), shape.tx_antennas, shape.rx_antennas, 2 * shape.fingers)
        return Rake(frames, pilot_steps, fingers, gains)

    def decoder_inputs(
        self, chips: np.ndarray, rake: Rake, steps: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Equation (17): the arguments of `Npu.decode`.

        Step 0 is the first step of data. Steps past the frame's end are zero. `steps` keeps only the first.
        """
        shape = self._model.shape
        per_step, pilots = shape.chips_per_step, shape.pilot_steps
        hops = hop_sequence(self._model.hops, pilots, chips.shape[2] // per_step)[pilots:][:steps]
        values = chips.reshape(*chips.shape[:2], 2 * chips.shape[2])
        first = rake.pilot_steps + pilots
        return _combine(values, rake.frames, first, rake.fingers, hops, per_step), rake.gains


@kernel
def _layer(inputs: np.ndarray, packed: np.ndarray, shift: int) -> np.ndarray:
    """int32 [frame, padded output]: `inputs @ weights >> shift`, rounded."""
    totals = np.full((len(inputs), LANES * len(packed)), (1 << shift) >> 1, i32)
    add_product(totals, inputs, packed)
    values = totals.ravel()
    for index in range(len(values)):
        values[index] >>= shift & 31
    return totals


@kernel
def _clipped(totals: np.ndarray, low: int, high: int) -> np.ndarray:
    values, clipped = totals.ravel(), np.empty(totals.size, i16)
    for index in range(len(values)):
        clipped[index] = min(max(values[index], i32(low)), i32(high))
    return clipped.reshape(totals.shape)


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
                total = i32(1 << FINGER_SHIFT >> 1)
                for rx in range(receivers):
                    for tap in range(np.uint64(taps)):
                        total = i32(
                            total + values[frame, 1 + rx, origin + tap] * factors[row, antenna, rx, tap]
                        )
                combined[row, step, antenna] = max(min(total >> FINGER_SHIFT, INPUT_LIMIT), -INPUT_LIMIT)
    return combined
