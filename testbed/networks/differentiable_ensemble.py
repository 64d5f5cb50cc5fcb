"""Several decoders in the place of one, for training."""

from dataclasses import replace

import numpy as np
import torch

from testbed.networks.autograd import rounded
from testbed.networks.differentiable import INT8, DifferentiableNetwork, Int8Weights
from testbed.networks.graph import Network
from testbed.networks.settings import TrainingSettings

PRIOR_SPREAD = 32.0  # Of a weight, around zero. It is about that of a trained decoder's.
SPREADS = 0.25, 64.0  # That a posterior may have.


class GaussianWeights(Int8Weights):
    """Weights that are drawn afresh for each use, around a learned mean. Their `spread` may be learned too."""

    def __init__(self, means: Int8Weights, spread: float, learns_spread: bool, seed: int) -> None:
        super().__init__({name: means.stored(name) for name in means.floats})
        self.spreads = torch.nn.ParameterDict(
            {name: torch.full_like(mean, spread) for name, mean in self.floats.items()}
        ).requires_grad_(learns_spread)
        self._seed, self._learns_spread = seed, learns_spread
        self.draws: torch.Tensor
        self.register_buffer("draws", torch.tensor(0))  # A checkpoint holds it, and so all draws to come.

    def forward(self, name: str) -> torch.Tensor:
        self.draws += 1
        mean, rng = self.floats[name], np.random.default_rng([self._seed, int(self.draws)])
        noise = torch.as_tensor(rng.standard_normal(mean.shape, np.float32), device=mean.device)
        return rounded(mean + self.spreads[name] * noise).clamp(*INT8)

    @torch.no_grad()
    def clamp(self) -> None:
        super().clamp()
        for spread in self.spreads.values() if self._learns_spread else ():
            spread.clamp_(*SPREADS)

    def divergence(self) -> torch.Tensor:
        """KL from the prior, in nats."""
        means, spreads = (
            torch.cat([each.flatten() for each in own.values()]) / PRIOR_SPREAD
            for own in (self.floats, self.spreads)
        )
        return ((means**2 + spreads**2 - 1) / 2 - spreads.log()).sum()


class DifferentiableEnsemble(torch.nn.Module):
    """Members that are trained `apart`, or that are draws from a `posterior` or from `synaptic` noise."""

    def __init__(self, decoder: Network, settings: TrainingSettings, rng: np.random.Generator) -> None:
        super().__init__()
        self._settings, self._decoder, count = settings, decoder, settings.members
        if settings.ensemble == "apart":
            starts = [decoder, *(_shuffled(decoder, rng) for _ in range(count - 1))]
            self.networks = torch.nn.ModuleList(map(DifferentiableNetwork, starts))
        else:
            one, is_posterior = DifferentiableNetwork(decoder), settings.ensemble == "posterior"
            self._gaussian = one.weights = GaussianWeights(
                one.weights, settings.weight_noise, is_posterior, int(rng.integers(1 << 62))
            )
            self.networks = torch.nn.ModuleList([one] * count)

    def forward(self, inputs: torch.Tensor, gains: torch.Tensor) -> torch.Tensor:
        """[frame, step, member · class]."""
        return torch.cat([network(inputs, gains) for network in self.networks], dim=2)

    def penalty(self, samples: int) -> torch.Tensor | float:
        """What the free energy adds to the mean loss of this many samples."""
        if self._settings.ensemble != "posterior":
            return 0.0
        return self._settings.kl_weight * self._gaussian.divergence() / samples

    def quantised(self) -> Network:
        """The decoder that it started from, whose place `members` take."""
        return self._decoder

    def members(self) -> list[Network]:
        return [network.quantised() for network in self.networks]


def _shuffled(network: Network, rng: np.random.Generator) -> Network:
    """Another random start: weights of the same sizes, which know nothing."""

    def mixed(weights: np.ndarray) -> np.ndarray:
        return rng.permutation(weights.ravel()).reshape(weights.shape)

    layers = (
        replace(layer, synapses=tuple(replace(own, weights=mixed(own.weights)) for own in layer.synapses))
        for layer in network.layers
    )
    return replace(network, layers=tuple(layers))
