"""An ensemble of decoders as one network. Its members lie side by side in every layer, and share only the input."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from testbed.errors import InputError
from testbed.networks.graph import CONSTANT, INPUT, Layer, Network
from testbed.networks.model import Model, hyper_layers


def ensemble_of(model: Model, decoders: Sequence[Network]) -> Model:
    """`model` with all of these `decoders`, which differ from its own only in their weights.

    The output is then [member, class], flattened. Each member gives exactly the spikes that it gives alone.
    """
    own, count = model.networks["decoder"], len(decoders)
    dense = all(not each.convolves and each.pool == (1, 1) for layer in own.layers for each in layer.synapses)
    if model.members > 1 or not own.layers or not dense:
        raise InputError(
            "An ensemble is made from one decoder of dense layers. Start from a model that has such a decoder."
        )
    try:
        layers = tuple(map(_side_by_side, zip(*(decoder.layers for decoder in decoders), strict=True)))
        decoder = replace(own, layers=layers)
    except ValueError as error:
        raise InputError(f"These {count} decoders do not fit in one network. Use fewer members.") from error
    hyper_weights = dict(model.hyper_weights)
    if own.scaled:  # All members take the same gains.
        last = hyper_layers(model.shape)[-1]
        fingers, gains = np.hsplit(hyper_weights[last], [model.shape.finger_values])
        hyper_weights[last] = np.hstack([fingers, *[gains] * count])
    header = model.header.model_copy(update={"members": count})
    return replace(model, header=header, decoder=decoder, hyper_weights=hyper_weights)


def _side_by_side(layers: Sequence[Layer]) -> Layer:
    first, synapses = layers[0], []
    for place, own in enumerate(first.synapses):
        weights = [layer.synapses[place].weights for layer in layers]
        shared = own.source in (INPUT, CONSTANT)
        synapses.append(replace(own, weights=np.hstack(weights) if shared else block_diag(*weights)))
    bias = None if first.bias is None else np.tile(first.bias, len(layers))
    return replace(first, shape=(len(layers) * first.size,), synapses=tuple(synapses), bias=bias)
