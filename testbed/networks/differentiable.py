"""The whole link in torch, with weights held in the engine's units and rounded on every pass."""

import math
from dataclasses import replace

import numpy as np
import torch

from testbed.data.events import SpikeTrains
from testbed.link.hopping import finger_chips, hop_sequence
from testbed.link.signals import CHIP_UNIT
from testbed.networks.autograd import add_active_rows, fire, rounded
from testbed.networks.model import FACTOR_LIMIT, FINGER_SHIFT, GAIN_UNIT, INPUT_LIMIT, Model, hyper_layers

INT8_LIMIT = 127


class DifferentiableLink(torch.nn.Module):
    """Encoder, channel, hypernetwork and decoder, starting from `model`'s weights."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        self._layers = {
            f"{key}_{own.name}": own for key, network in model.networks.items() for own in network.layers
        }
        stored = {
            name: layer.synapses[0].weights for name, layer in self._layers.items()
        } | model.hyper_weights
        self.weights = torch.nn.ParameterDict(
            {name: torch.tensor(values, dtype=torch.float32) for name, values in stored.items()}
        )

    def forward(self, sensed: SpikeTrains, taps: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """Decoder spikes [frame, step, class], with the receiver on and the pilots' time known."""
        return self.decode(self.transmit(self.encode(sensed), taps, noise))

    def encode(self, sensed: SpikeTrains) -> torch.Tensor:
        """Equation (6): spikes [frame, step, antenna]."""
        neurons = self._layers
        hidden = fire(add_active_rows(self._stored("encoder_hidden"), sensed), neurons["encoder_hidden"])
        return fire(hidden @ self._stored("encoder_output"), neurons["encoder_output"])

    def transmit(self, spikes: torch.Tensor, taps: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """Equations (9) to (12): converter codes [chip, frame, rx antenna, I/Q], from the first pilot on.

        taps: [tx antenna, finger, frame, rx antenna, I/Q]. noise: shaped as the result; a pulse is 1.
        """
        pilots = spikes.new_ones(len(spikes), self._model.shape.pilot_steps, spikes.shape[2])
        sent = torch.cat([pilots, spikes], dim=1).permute(1, 2, 0)
        echoes = sent[:, :, None, :, None].expand(-1, -1, 1, -1, taps[0, 0, 0].numel()).flatten(3)
        echoes = echoes * taps.flatten(2)
        heard = noise.flatten(1).index_add(0, self._fingers(len(sent)), echoes.flatten(0, 2))
        return rounded(heard * CHIP_UNIT).clamp(-INT8_LIMIT, INT8_LIMIT).view(noise.shape)

    def decode(self, heard: torch.Tensor) -> torch.Tensor:
        """Equations (16) to (18): spikes [frame, step, class] from what `transmit` returns."""
        shape, neurons, frames = self._model.shape, self._layers, heard.shape[1]
        pilot_chips = shape.pilot_steps * shape.chips_per_step
        factors, gains = self._factors(heard[:pilot_chips].permute(1, 2, 0, 3).flatten(1))
        factors = factors.view(frames, shape.tx_antennas, shape.rx_antennas, shape.fingers, 2)
        factors = factors.permute(1, 3, 0, 2, 4).flatten(2)
        fingers = heard.flatten(1).index_select(0, self._fingers(len(heard) // shape.chips_per_step))
        scaled = (fingers.view(-1, *factors.shape) * factors).sum(dim=2)[shape.pilot_steps :]
        summed = scaled.view(*scaled.shape[:2], frames, -1).sum(dim=3).permute(2, 0, 1)
        inputs = rounded(summed / (1 << FINGER_SHIFT)).clamp(-INPUT_LIMIT, INPUT_LIMIT)
        hidden = fire(inputs @ self._stored("decoder_hidden"), neurons["decoder_hidden"])
        return fire(hidden @ (gains[:, :, None] * self._stored("decoder_output")), neurons["decoder_output"])

    @torch.no_grad()
    def clamp_weights(self) -> None:
        """Keep the weights in the range that can be stored."""
        for values in self.weights.values():
            values.clamp_(-INT8_LIMIT, INT8_LIMIT)

    def quantised(self) -> Model:
        """The integer model that the forward pass computes."""
        weights = {name: self._stored(name).detach().cpu().numpy().astype(np.int8) for name in self.weights}
        networks = {
            key: replace(
                network,
                layers=tuple(
                    replace(
                        own, synapses=(replace(own.synapses[0], weights=weights.pop(f"{key}_{own.name}")),)
                    )
                    for own in network.layers
                ),
            )
            for key, network in self._model.networks.items()
        }
        return replace(
            self._model, encoder=networks["encoder"], decoder=networks["decoder"], hyper_weights=weights
        )

    def _stored(self, name: str) -> torch.Tensor:
        return rounded(self.weights[name])

    def _layer(self, inputs: torch.Tensor, name: str) -> torch.Tensor:
        return rounded(inputs @ self._stored(name) * math.ldexp(1, -self._model.header.shifts[name]))

    def _factors(self, pilots: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        *hidden, last = hyper_layers(self._model.shape)
        active = pilots
        for name in hidden:
            active = self._layer(active, name).clamp(0, FACTOR_LIMIT)
        correction, count = self._layer(active, last), self._model.shape.finger_values
        fingers = self._layer(pilots, "estimator") + correction[:, :count]
        gains = GAIN_UNIT + correction[:, count:]
        return fingers.clamp(-FACTOR_LIMIT, FACTOR_LIMIT), gains.clamp(0, FACTOR_LIMIT)

    def _fingers(self, steps: int) -> torch.Tensor:
        shape = self._model.shape
        chips = finger_chips(hop_sequence(self._model.hops, shape.pilot_steps, steps), shape)
        return torch.as_tensor(chips.ravel(), device=self.weights["estimator"].device)
