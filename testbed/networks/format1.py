"""Model files of format 1, which had four fixed layers, converted as they are opened."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic_core import to_json

from testbed.networks.graph import INPUT, Layer, Network, Neurons, Synapses
from testbed.networks.settings import Architecture

LAYERS = ("encoder_hidden", "encoder_output", "decoder_hidden", "decoder_output")
PULSE = 16  # The decoder's input for a pulse of unit gain, for each receive antenna.

# Format 1's architecture. Digests depend on this order and on these defaults.
DEFAULTS = {
    "width": 34, "height": 34, "downsample": 1, "classes": 10, "class_names": [], "start_us": 0,
    "step_us": 7_500, "encoder_hidden": 600, "decoder_hidden": 200, "hyper_hidden": [800, 500],
    "tx_antennas": 10, "rx_antennas": 2, "chips_per_step": 32, "fingers": 6, "pilot_steps": 2, "clips": {},
}  # fmt: skip


def convert(
    header: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray], str]:
    """The header and arrays of format 2, and the digest that stored runs know this model by."""
    weights = {name: arrays[name] for name in (*LAYERS, *header["shifts"])}
    converted = {"hops": arrays["hops"], "trained_on": arrays["trained_on"]}
    digest = _digest(header, [*converted.values(), *(weights[name] for name in sorted(weights))])
    shape = Architecture.model_validate(DEFAULTS | header["architecture"])

    def layer(network: str, name: str, source: str) -> Layer:
        own, constants = weights.pop(f"{network}_{name}"), header["neurons"][f"{network}_{name}"]
        neurons = Neurons(constants["threshold"], constants["decay"])
        return Layer(name, (own.shape[-1],), neurons, (Synapses(source, own, constants["shift"]),))

    def layers(network: str) -> tuple[Layer, Layer]:
        return layer(network, "hidden", INPUT), layer(network, "output", "hidden")

    encoder = Network((2, shape.rows, shape.columns), layers("encoder"))
    decoder = Network((encoder.outputs,), layers("decoder"), PULSE * shape.rx_antennas, scaled=True)
    fields = {name: header[name] for name in ("shifts", "signal_rate", "training")}
    fields |= {"architecture": shape, "encoder": encoder.describe(), "decoder": decoder.describe()}
    return fields, converted | weights | encoder.arrays("encoder") | decoder.arrays("decoder"), digest


def _digest(header: dict[str, Any], arrays: list[np.ndarray]) -> str:
    stored = DEFAULTS | header["architecture"]
    stored["clips"] = {key: value for key, value in dict(stored["clips"]).items() if value is not None}
    fields = {"architecture": {key: stored[key] for key in DEFAULTS if stored[key] != DEFAULTS[key]}}
    fields |= {name: header[name] for name in ("neurons", "shifts", "signal_rate", "training")}
    digest = hashlib.sha256(to_json(fields))
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()
