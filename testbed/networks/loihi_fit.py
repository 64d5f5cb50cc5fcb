"""Where a Loihi 2 is, and whether a model keeps to its limits.

Widths are those of Lava's fixed-point processes. The sizes of a core and a chip are from secondary sources.
"""

from typing import Literal

import numpy as np
from pydantic import Field, computed_field, model_validator

from testbed.networks.model import FACTOR_LIMIT, INPUT_LIMIT, Model
from testbed.settings import Settings

WEIGHT_BITS = 8
GRADED_BITS = 16
CORE_NEURONS = 8_192
CORE_BYTES = 192 << 10
NEURON_BYTES = 8  # Current, voltage and bias.
CHIP_CORES = 120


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
    """What a model needs of each resource. Encoder and decoder are loaded one at a time."""

    needs: dict[str, Need]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def fits(self) -> bool:
        return all(need.used <= need.limit for need in self.needs.values())

    def describe(self) -> str:
        return ", ".join(
            f"{name.replace('_', ' ')} {need.used:,} of {need.limit:,}{' (too many)' * (need.used > need.limit)}"
            for name, need in self.needs.items()
        )


def loihi_fit(model: Model, chips: int = 1) -> LoihiFit:
    """Cores are a lower bound, at a byte a synapse and one layer to a core. Intel's compiler may take more."""
    hidden = model.decoder.gain_count
    multiplier = _cores(2 * hidden, hidden) if hidden else 0
    weights = {
        side: [own.weights for layer in network.layers for own in layer.synapses]
        for side, network in model.networks.items()
    }
    cores = {side: sum(_cores(*own.shape[:2]) for own in weights[side]) for side in weights}
    needs = {
        "weight_bits": (max(map(_signed_bits, weights["encoder"] + weights["decoder"])), WEIGHT_BITS),
        "message_bits": (_signed_bits(np.array([INPUT_LIMIT, FACTOR_LIMIT])), GRADED_BITS),
        "encoder_cores": (cores["encoder"], chips * CHIP_CORES),
        "decoder_cores": (cores["decoder"] + multiplier, chips * CHIP_CORES),
    }
    return LoihiFit(needs={name: Need(used=used, limit=limit) for name, (used, limit) in needs.items()})


def padded_steps(steps: int) -> int:
    """The chip resets its neurons only at intervals that are a power of two."""
    return 1 << (steps - 1).bit_length()


def _cores(inputs: int, neurons: int) -> int:
    return -(-neurons // min(CORE_BYTES // (inputs + NEURON_BYTES), CORE_NEURONS))


def _signed_bits(values: np.ndarray) -> int:
    return 1 + max(int(values.max()), -1 - int(values.min())).bit_length()
