"""From a capture's chips to the decoder's inputs: the paper's hypernetwork, or a classical equaliser."""

from typing import NamedTuple

import numpy as np

from testbed.kernels import kernel
from testbed.link.estimation import average_pilots, estimate_spikes
from testbed.link.hopping import finger_chips, hop_sequence
from testbed.link.pilots import pilot_windows
from testbed.link.signals import CHIP_UNIT
from testbed.networks.hypernetwork import Hypernetwork
from testbed.networks.model import GAIN_UNIT, INPUT_LIMIT, Model
from testbed.networks.settings import Architecture

ROUNDING_NOISE = 1 / (6 * CHIP_UNIT**2)  # The converter's, in I and Q together.


class ChannelEstimate(NamedTuple):
    """The channel of some `frames` of a capture, from the pilots that start at `pilot_steps`.

    taps: complex64 [frame, tx antenna, finger, rx antenna].
    noise: float32 [frame], its variance per complex chip. A unit pulse reads 1.
    """

    frames: np.ndarray
    pilot_steps: np.ndarray
    taps: np.ndarray
    noise: np.ndarray

    def only(self, kept: np.ndarray) -> "ChannelEstimate":
        return ChannelEstimate(*(field[kept] for field in self))


class ClassicalEqualiser:
    """Estimates the channel from the pilots, and then each neuron's spikes. It has nothing to train.

    The decoder reads its `input_unit` for a spike, so it needs to know nothing of the channel. With a unit of 1
    it gets decided spikes, and with a larger one, soft estimates.
    """

    def __init__(self, model: Model) -> None:
        self._model = model

    def rake(self, chips: np.ndarray, frames: np.ndarray, pilot_steps: np.ndarray) -> ChannelEstimate:
        """The channel estimate for `frames` of a capture's `chips`."""
        shape = self._model.shape
        windows = pilot_windows(chips, frames, pilot_steps, shape)[1:]
        heard = (windows / np.float32(CHIP_UNIT)).view(np.complex64)[..., 0].transpose(1, 2, 0)
        places = finger_chips(self._model.hops[: shape.pilot_steps, : shape.pilot_pulses], shape)
        by_antenna = places.reshape(-1, shape.antennas_in_use, shape.fingers)
        return ChannelEstimate(frames, pilot_steps, *average_pilots(heard[:, by_antenna], ROUNDING_NOISE))

    def decoder_inputs(
        self, chips: np.ndarray, rake: ChannelEstimate, steps: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `Npu.decode`, as `Hypernetwork.decoder_inputs` gives them. Every gain is 1."""
        shape, decoder = self._model.shape, self._model.decoder
        per_step, pilots = shape.chips_per_step, shape.pilot_steps
        hops = hop_sequence(self._model.hops, pilots, chips.shape[2] // per_step)[pilots:][:steps]
        responses = (
            np.ascontiguousarray(rake.taps).view(np.float32).reshape(*rake.taps.shape[:2], _span(shape))
        )
        origins = hops.astype(np.int64) * 2 * shape.rx_antennas
        channel, first = (responses, rake.noise), rake.pilot_steps + pilots
        inputs = _equalise(
            chips, rake.frames, first, *channel, origins, per_step, shape.graded, decoder.input_unit
        )
        return inputs, np.full((len(inputs), decoder.gain_count), GAIN_UNIT, np.int16)


def equaliser_of(model: Model) -> Hypernetwork | ClassicalEqualiser:
    return Hypernetwork(model) if model.shape.equaliser == "hypernetwork" else ClassicalEqualiser(model)


def _span(shape: Architecture) -> int:
    """Real numbers that one pulse reaches."""
    return 2 * shape.fingers * shape.rx_antennas


@kernel
def _equalise(
    chips: np.ndarray,
    frames: np.ndarray,
    first: np.ndarray,
    responses: np.ndarray,
    noise: np.ndarray,
    origins: np.ndarray,
    per_step: int,
    graded: bool,
    unit: int,
) -> np.ndarray:
    inputs = np.zeros((len(frames), *origins.shape), np.int16)
    heard = np.empty((per_step, chips.shape[1] - 1, 2), np.float32)
    estimates = np.empty(origins.shape[1], np.float32)
    for row, frame in enumerate(frames):
        for step in range(min(chips.shape[2] // per_step - first[row], len(origins))):
            for rx in range(heard.shape[1]):
                lane = chips[frame, 1 + rx, (first[row] + step) * per_step :]
                for chip in range(per_step):
                    heard[chip, rx, 0], heard[chip, rx, 1] = (
                        lane[chip, 0] / CHIP_UNIT,
                        lane[chip, 1] / CHIP_UNIT,
                    )
            estimate_spikes(heard.ravel(), responses[row], origins[step], noise[row], graded, estimates)
            for neuron, estimate in enumerate(estimates):
                inputs[row, step, neuron] = min(max(np.rint(estimate * unit), -INPUT_LIMIT), INPUT_LIMIT)
    return inputs
