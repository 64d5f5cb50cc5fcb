"""The whole link in torch, with the receiver on and the pilots' time known."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from testbed.link.air import add_echoes
from testbed.link.hopping import finger_chips, hop_sequence
from testbed.link.signals import CHIP_UNIT, digitise
from testbed.link.waveform import modulate, pilot_lag
from testbed.networks.autograd import in_place_of, rounded
from testbed.networks.differentiable import DifferentiableNetwork, Int8Weights
from testbed.networks.equalisers import ClassicalEqualiser
from testbed.networks.model import FACTOR_LIMIT, FINGER_SHIFT, GAIN_UNIT, INPUT_LIMIT, Model, hyper_layers
from testbed.settings import LinkSettings

CODE_LIMIT = 127  # Of the receiver's converter.

# From the encoder's spikes [frame, step, neuron] to the decoder's inputs and gains.
Air = Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


class Fading(NamedTuple):
    """One batch's channel, where a unit pulse reads 1.

    taps: complex64 [frame, rx antenna, tx antenna, finger].
    noise: complex64 [chip, frame, rx antenna], from the first pilot to the frame's end.
    """

    taps: np.ndarray
    noise: np.ndarray


class DifferentiableLink(torch.nn.Module):
    """Encoder, channel, equaliser and decoder, starting from `model`'s weights."""

    def __init__(self, model: Model, link: LinkSettings) -> None:
        super().__init__()
        self._model = model
        self.encoder = DifferentiableNetwork(model.encoder)
        self.decoder = DifferentiableNetwork(model.decoder)
        self.air = LearnedAir(model) if model.shape.equaliser == "hypernetwork" else ClassicalAir(model, link)

    def clamp_weights(self) -> None:
        for module in self.modules():
            if isinstance(module, Int8Weights):
                module.clamp()

    def quantised(self) -> Model:
        """The integer model that the forward pass computes."""
        hyper_weights = {name: self.air.weights.stored(name) for name in self._model.hyper_weights}
        encoder, decoder = self.encoder.quantised(), self.decoder.quantised()
        return replace(self._model, encoder=encoder, decoder=decoder, hyper_weights=hyper_weights)


class ClassicalAir(torch.nn.Module):
    """The link's own modulator and classical equaliser. To the gradient, an estimate is the spike that was sent."""

    def __init__(self, model: Model, link: LinkSettings) -> None:
        super().__init__()
        self._model, self._link = model, link

    def forward(self, spikes: torch.Tensor, fading: Fading) -> tuple[torch.Tensor, torch.Tensor]:
        """The decoder's inputs and gains, from the encoder's `spikes` [frame, step, neuron]."""
        model, shape, lag = self._model, self._model.shape, pilot_lag(self._link)
        frames = np.arange(len(spikes))
        pulses = modulate(spikes.detach().cpu().numpy(), 0 * frames, model.hops, shape, self._link)
        size = len(frames), 1 + shape.rx_antennas, self._link.frame_steps * shape.chips_per_step
        lanes = np.zeros(size, np.complex64)
        lanes[:, 1:, lag * shape.chips_per_step :] = fading.noise.transpose(1, 2, 0)
        add_echoes(lanes, pulses, np.pad(fading.taps, ((0, 0), (0, 0), (0, 1), (0, 0))))  # No wake-up signal.
        chips, equaliser = digitise(lanes), ClassicalEqualiser(model)
        heard = equaliser.decoder_inputs(
            chips, equaliser.rake(chips, frames, 0 * frames + lag), spikes.shape[1]
        )
        inputs, gains = (torch.as_tensor(array).to(spikes) for array in heard)
        return in_place_of(spikes * model.decoder.input_unit, inputs), gains


class LearnedAir(torch.nn.Module):
    """The channel and the hypernetwork, with gradients through both."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model, self.weights = model, Int8Weights(model.hyper_weights)

    def forward(self, spikes: torch.Tensor, fading: Fading) -> tuple[torch.Tensor, torch.Tensor]:
        """The decoder's inputs and gains, from the encoder's `spikes` [frame, step, antenna]."""
        return self.equalise(self.transmit(spikes, fading))

    def transmit(self, spikes: torch.Tensor, fading: Fading) -> torch.Tensor:
        """Equations (9) to (12): converter codes [chip, frame, rx antenna, I/Q], from the first pilot on."""
        taps, noise = (
            torch.view_as_real(torch.as_tensor(np.ascontiguousarray(array))).to(spikes)
            for array in (fading.taps.transpose(2, 3, 0, 1), fading.noise)
        )
        pilots = spikes.new_ones(len(spikes), self._model.shape.pilot_steps, spikes.shape[2])
        sent = torch.cat([pilots, spikes], dim=1).permute(1, 2, 0)
        echoes = sent[:, :, None, :, None].expand(-1, -1, 1, -1, taps[0, 0, 0].numel()).flatten(3)
        echoes = echoes * taps.flatten(2)
        heard = noise.flatten(1).index_add(0, self._fingers(len(sent), noise.device), echoes.flatten(0, 2))
        return rounded(heard * CHIP_UNIT).clamp(-CODE_LIMIT, CODE_LIMIT).view(noise.shape)

    def equalise(self, heard: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Equations (16) and (17), on what `transmit` returns."""
        shape, frames = self._model.shape, heard.shape[1]
        pilot_chips = shape.pilot_steps * shape.chips_per_step
        factors, gains = self._factors(heard[:pilot_chips].permute(1, 2, 0, 3).flatten(1))
        factors = factors.view(frames, shape.tx_antennas, shape.rx_antennas, shape.fingers, 2)
        factors = factors.permute(1, 3, 0, 2, 4).flatten(2)
        places = self._fingers(len(heard) // shape.chips_per_step, heard.device)
        fingers = heard.flatten(1).index_select(0, places)
        scaled = (fingers.view(-1, *factors.shape) * factors).sum(dim=2)[shape.pilot_steps :]
        summed = scaled.view(*scaled.shape[:2], frames, -1).sum(dim=3).permute(2, 0, 1)
        return rounded(summed / (1 << FINGER_SHIFT)).clamp(-INPUT_LIMIT, INPUT_LIMIT), gains

    def _layer(self, inputs: torch.Tensor, name: str) -> torch.Tensor:
        return rounded(inputs @ self.weights(name) * math.ldexp(1, -self._model.header.shifts[name]))

    def _factors(self, pilots: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        *hidden, last = hyper_layers(self._model.shape)
        active = pilots
        for name in hidden:
            active = self._layer(active, name).clamp(0, FACTOR_LIMIT)
        correction, count = self._layer(active, last), self._model.shape.finger_values
        fingers = self._layer(pilots, "estimator") + correction[:, :count]
        gains = GAIN_UNIT + correction[:, count:]
        return fingers.clamp(-FACTOR_LIMIT, FACTOR_LIMIT), gains.clamp(0, FACTOR_LIMIT)

    def _fingers(self, steps: int, device: torch.device) -> torch.Tensor:
        shape = self._model.shape
        chips = finger_chips(hop_sequence(self._model.hops, shape.pilot_steps, steps), shape)
        return torch.as_tensor(chips.ravel(), device=device)
