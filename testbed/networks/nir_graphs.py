"""The spiking networks in the Neuromorphic Intermediate Representation."""

from itertools import pairwise

import nir
import numpy as np

from testbed.networks.graph import DECAY_BITS, Layer
from testbed.networks.model import GAIN_UNIT, Model

NETWORKS = ("encoder", "decoder")
NOT_CARRIED = (
    "The hypernetwork. Its factors change with every frame: the decoder's input is the received fingers, "
    "already scaled and summed, and its `gains` node holds ones in place of the second layer's factors.",
    "Fixed-point arithmetic. Sums and decays are not rounded, currents do not wrap and voltages do not clip, "
    "so some spikes will differ.",
    "The time step, and the reset before each frame. Use forward Euler with `dt` from the metadata, in "
    "seconds, and start each frame from rest.",
    "Sensing, the radio link, the wake-up receiver and the certified thresholds.",
)


def nir_graph(model: Model, network: str) -> nir.NIRGraph:
    """One of `NETWORKS`. A voltage is in the units of Lava's `vth`, and a spike is 1 for one step."""
    dt = model.shape.step_us * 1e-6
    hidden, output = model.networks[network].layers
    first, second = _weights(hidden), _weights(output)
    nodes = {
        "input": nir.Input(np.array(first.shape[1:])),
        "hidden_weights": nir.Linear(first),
        "hidden_neurons": _neurons(hidden, dt),
    }
    if network == "decoder":
        nodes["gains"], second = nir.Scale(np.ones(len(first))), GAIN_UNIT * second
    nodes |= {
        "output_weights": nir.Linear(second),
        "output_neurons": _neurons(output, dt),
        "output": nir.Output(np.array(second.shape[:1])),
    }
    metadata = {"dt": dt, "model": model.digest(), "not_carried": "\n".join(NOT_CARRIED)}
    return nir.NIRGraph(nodes, list(pairwise(nodes)), metadata=metadata)


def _weights(layer: Layer) -> np.ndarray:
    """float32 [output, input], which holds them exactly."""
    return np.ldexp(layer.synapses[0].weights.T.astype(np.float32), 1 - layer.synapses[0].shift)


def _neurons(layer: Layer, dt: float) -> nir.NIRNode:
    """Currents last one step, so v ← (1 − leak)·v + input, which is Euler's step for these constants."""
    constants, ones = layer.neurons, np.ones(layer.size)
    threshold, leak = constants.threshold * ones, constants.decay / (1 << DECAY_BITS)
    if not leak:
        return nir.IF(r=ones / dt, v_threshold=threshold)
    return nir.LIF(tau=ones * dt / leak, r=ones / leak, v_leak=0 * ones, v_threshold=threshold)
