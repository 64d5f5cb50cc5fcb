"""Where a Loihi 2 is, and whether a model keeps to its limits and to those of Lava's own processes.

Widths are those of Lava's fixed-point processes. The sizes of a core and a chip are from secondary sources.
"""

from typing import Literal

import numpy as np
from pydantic import Field, computed_field, model_validator

from testbed.networks.graph import CONSTANT, INPUT, Network
from testbed.networks.model import FACTOR_LIMIT, INPUT_LIMIT, Model
from testbed.networks.wiring import fan_in
from testbed.settings import Settings

WEIGHT_BITS = 8
GRADED_BITS = 16
CORE_NEURONS = 8_192
CORE_BYTES = 192 << 10
NEURON_BYTES = 8  # Current, voltage and bias.
CHIP_CORES = 120
LONGEST_DELAY = 62  # Of a synapse, in steps.
LISTED_CONNECTIONS = 50_000_000  # Lava holds a convolution's one by one, in several copies.


class LoihiSettings(Settings):
    """Where a Loihi 2 is found: through SLURM, unless `address` is given."""

    address: str | None = Field(None, pattern=r"^[\w:][\w.:-]*$", description="A host reached over Ethernet")
    host_binary: str = Field("nxcore/bin/nx_driver_server", description="The driver's path on that host")
    partition: str | None = Field(None, min_length=1, description="A SLURM partition")
    board: str | None = Field(None, min_length=1, description="A SLURM board")
    generation: Literal["N3B2", "N3B3", "N3C1", "N3D1"] = Field("N3B3", description="The chip's revision")
    chips: int = Field(1, ge=1, description="Chips on the board")
    wait_seconds: float = Field(1_800, gt=0, le=1e6, description="How long a run may queue and compile")

    @model_validator(mode="after")
    def _one_host(self) -> "LoihiSettings":
        if self.address and (self.partition or self.board):
            raise ValueError("give either address, for Ethernet, or partition and board, for SLURM")
        return self


class Need(Settings):
    used: int
    limit: int


class LoihiFit(Settings):
    """What a model needs of each resource. Encoder and decoder are loaded one at a time.

    refused: why the chip cannot run a layer, by the layer's name.
    """

    needs: dict[str, Need]
    refused: dict[str, str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def fits(self) -> bool:
        return not self.refused and all(need.used <= need.limit for need in self.needs.values())

    def describe(self) -> str:
        needs = ", ".join(
            f"{name.replace('_', ' ')} {need.used:,} of {need.limit:,}{' (too many)' * (need.used > need.limit)}"
            for name, need in self.needs.items()
        )
        return needs + "".join(f"; it cannot run {layer!r}: {why}" for layer, why in self.refused.items())


def loihi_fit(model: Model, chips: int = 1) -> LoihiFit:
    """Cores are a lower bound, at a byte a synapse and one layer to a core. Intel's compiler may take more."""
    layers = (*model.encoder.layers, *model.decoder.layers)
    needs = {
        "weight_bits": (
            max(_signed_bits(own.weights) for layer in layers for own in layer.synapses),
            WEIGHT_BITS,
        ),
        "message_bits": (_signed_bits(np.array([INPUT_LIMIT, FACTOR_LIMIT])), GRADED_BITS),
    }
    refused: dict[str, str] = {}
    for side, network in model.networks.items():
        cores = sum(_cores(sum(map(fan_in, layer.synapses)), layer.size) for layer in network.layers)
        needs[f"{side}_cores"] = cores + _cores(2, network.gain_count), chips * CHIP_CORES
        refused |= {f"{side}_{layer}": why for layer, why in _chip_refusals(network).items()}
    return LoihiFit(
        needs={name: Need(used=used, limit=limit) for name, (used, limit) in needs.items()}, refused=refused
    )


def lags(network: Network, direct: bool = False) -> dict[str, int]:
    """In Lava, the steps by which each layer is behind the input.

    Synapses take a step, and so do those into the gains' multiplier, unless that is `direct`.
    """
    lag = {INPUT: 0}
    for layer in network.layers:
        lag[layer.name] = max(
            lag[own.source] + 1 + (network.takes_gains(layer, own) and not direct)
            for own in layer.synapses
            if own.source not in (CONSTANT, layer.name)
        )
    return lag


def stock_refusals(network: Network) -> dict[str, str]:
    """Why Lava's own processes cannot run a layer, by the layer's name."""
    lag, refused = lags(network), {}
    for layer in network.layers:
        for own in layer.synapses:
            if own.source != CONSTANT and lag[layer.name] - lag[own.source] > LONGEST_DELAY:
                refused[layer.name] = f"its spikes from {own.source!r} would wait over {LONGEST_DELAY} steps"
            if own.convolves and fan_in(own) * layer.size > LISTED_CONNECTIONS:
                refused[layer.name] = f"its convolution has over {LISTED_CONNECTIONS:,} connections"
    return refused


def padded_steps(steps: int) -> int:
    """The chip resets its neurons only at intervals that are a power of two."""
    return 1 << (steps - 1).bit_length()


def _chip_refusals(network: Network) -> dict[str, str]:
    refused = stock_refusals(network)
    for layer in network.layers:
        if layer.recurrent:
            refused[layer.name] = "its recurrent spikes would cross the reset between frames"
        if not layer.neurons.spiking:
            refused[layer.name] = "a readout's voltages do not leave the chip as spikes"
        if layer.neurons.bits > 1:
            refused[layer.name] = "Lava has no neuron for the chip that grades its spikes in this way"
        if sum(map(fan_in, layer.synapses)) + NEURON_BYTES > CORE_BYTES:
            refused[layer.name] = "one neuron's synapses do not fit a core"
    return refused


def _cores(inputs: int, neurons: int) -> int:
    return -(-neurons // min(max(CORE_BYTES // (inputs + NEURON_BYTES), 1), CORE_NEURONS))


def _signed_bits(values: np.ndarray) -> int:
    return 1 + max(int(values.max()), -1 - int(values.min())).bit_length()
