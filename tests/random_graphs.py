"""Random graphs with every kind of layer, and the arithmetic of docs/networks.md written plainly."""

from dataclasses import replace

import numpy as np
from scipy.signal import correlate

from testbed.networks.graph import CONSTANT, INPUT, Layer, Network, Neurons, Synapses, nearest_bias
from testbed.networks.model import hyper_shapes
from tests.random_models import SMALL, random_model, spike_trains


def random_synapses(rng, source, source_shape, size=None):
    """Dense if `size` is given. Otherwise a convolution where the source has rows and columns."""
    spatial = len(source_shape) == 3
    pool = [rng.integers(1, min(side, 2) + 1) for side in source_shape[1:]] if spatial else (1, 1)
    own = Synapses(source, np.zeros((1, 1), np.int8), rng.integers(-1, 4), pool)
    pooled = own.pooled(source_shape)
    if size or not spatial:
        sizes = np.prod(pooled), size or rng.choice([1, 7, 16, 33, 70, 150, 300])
    else:
        padding = rng.integers(3, size=2)
        kernel = [rng.integers(1, min(side, 4) + 1) for side in pooled[1:] + 2 * padding]
        kernel = [min(kernel)] * 2 if sum(kernel) % 2 else kernel
        sizes = rng.choice([1, 3, 8, 17]), pooled[0], *kernel
        own = replace(own, stride=tuple(rng.integers(1, 3, 2)), padding=tuple(padding))
    return replace(own, weights=rng.integers(-110, 128, sizes, np.int8))


def random_network(rng, inputs, input_shape, outputs, gains=None, readout=False, depth=None):
    """Thresholds are set so that every layer fires on `inputs` [frame, step, input]."""
    network = Network(input_shape, ())
    depth = rng.integers(1, 5) if depth is None else depth
    while (number := len(network.layers)) < depth:
        name, last = f"layer {number}", number == depth - 1
        shapes = network.shapes
        *earlier, source = [name for name in shapes if name != CONSTANT]
        synapses = [random_synapses(rng, source, shapes[source], outputs if last else None)]
        shape = synapses[0].output_shape(shapes[source])
        size, spiking = int(np.prod(shape)), not (last and readout)
        if earlier and rng.random() < 0.3:
            skipped = earlier[rng.integers(len(earlier))]
            synapses.append(random_synapses(rng, skipped, shapes[skipped], size))
        if rng.random() < 0.3:
            synapses.append(random_synapses(rng, CONSTANT, (1,), size))
        if spiking and rng.random() < 0.5:
            own = random_synapses(rng, name, shape, size)
            if len(shape) == 3 and rng.random() < 0.5:
                own = Synapses(
                    name, rng.integers(-99, 99, (shape[0], shape[0], 3, 3), np.int8), padding=(1, 1)
                )
            synapses.append(own)
        bias = nearest_bias(rng.normal(0, 6_000, size)) if rng.random() < 0.5 else None
        decays = rng.choice([0, 410, rng.integers(4096)]), rng.choice([4095, rng.integers(4096)])
        forward = [own for own in synapses if own.source != name]
        trial = Layer(name, shape, Neurons(1, *decays, spiking=False), forward, bias)
        scaled = gains is not None and number > 0
        tried = replace(network, layers=(*network.layers, trial), scaled=scaled)
        level = np.quantile(simulate(tried, inputs, gains)[name], 0.7)
        if level < 2:
            continue
        neurons = Neurons(int(min(level / 2, 100_000)), *decays, spiking)
        network = replace(tried, layers=(*network.layers, Layer(name, shape, neurons, synapses, bias)))
    return network


def random_graph_case(seed, frames=3, steps=9):
    """Model, sensed frames, decoder inputs and gains."""
    rng, shape = np.random.default_rng(seed), SMALL
    sensed = rng.random((frames, steps, shape.inputs)) < rng.choice([0, 0.1, 0.5], (frames, steps, 1))
    depth = seed % 5
    split = int(rng.integers(1, 40)) if depth else shape.classes
    inputs = rng.integers(-60, 200, (frames, steps, split), np.int16) * (rng.random((frames, steps, 1)) < 0.8)
    gains = rng.integers(-40, 128, (frames, 300), np.int16)
    encoder = random_network(rng, sensed, shape.input_shape, split)
    decoder = random_network(
        rng, inputs, (split,), shape.classes, gains if seed % 2 else None, seed % 3 == 0, depth
    )
    shape = shape.model_copy(update={"tx_antennas": split, "chips_per_step": 64})
    model, sizes = random_model(rng, shape), hyper_shapes(shape, decoder.gain_count)
    hyper = {name: rng.integers(-110, 128, size, np.int8) for name, size in sizes.items()}
    model = replace(model, encoder=encoder, decoder=replace(decoder, input_unit=32), hyper_weights=hyper)
    return model, spike_trains(sensed), inputs, gains[:, : decoder.gain_count].copy()


def graded_case(bits, **sizes):
    """A `random_graph_case` whose encoder gives spikes of `bits`, most of them neither 0 nor full."""
    model, *frames = random_graph_case(bits, **sizes)
    *hidden, last = model.encoder.layers
    neurons = replace(last.neurons, bits=bits, threshold=max(3 * last.neurons.threshold >> bits, 1))
    forward = [own for own in last.synapses if own.source != last.name]
    encoder = replace(model.encoder, layers=(*hidden, replace(last, neurons=neurons, synapses=forward)))
    graded = {"spike_bits": bits, "graded": True, "equaliser": "classical"}
    shape = model.shape.model_copy(update=graded | {"split_neurons": model.split, "tx_antennas": 1})
    return replace(
        model, encoder=encoder, header=model.header.model_copy(update={"architecture": shape})
    ), *frames


def simulate(network, inputs, gains=None):
    """Every layer's output by name, [frame, step, neuron]."""
    frames, steps, _ = inputs.shape
    outputs = {CONSTANT: np.ones((frames, steps, 1), int), INPUT: inputs}
    for layer in network.layers:
        neurons, u, v = layer.neurons, 0, 0
        own = outputs[layer.name] = np.zeros(
            (frames, steps, layer.size), bool if neurons.binary else np.float32
        )
        for step in range(steps):
            u = keep(u, neurons.current_decay + 1)
            for synapses in layer.synapses:
                # Before the first step, index -1 finds the last, which is still silent.
                spikes = outputs[synapses.source][:, step - (synapses.source == layer.name)].astype(int)
                if network.takes_gains(layer, synapses):
                    spikes = spikes * gains[:, : spikes.shape[1]]
                total = weighted(synapses, spikes.reshape(frames, *network.shapes[synapses.source]))
                u = u + 64 * np.floor(2 * total / 2.0**synapses.shift).astype(int)
            u = u.astype(np.int32).astype(int)
            u = np.where(u > 2**23, u - 2**24, np.where(u <= -(2**23), u + 2**24, u))
            v = np.clip(
                keep(v, neurons.decay) + u + (0 if layer.bias is None else layer.bias), 1 - 2**23, 2**23 - 1
            )
            top, threshold = 2**neurons.bits - 1, 64 * neurons.threshold
            level = sum(v > multiple * threshold for multiple in range(1, top + 1))
            own[:, step] = level / top if neurons.spiking else v / threshold
            v = np.where(own[:, step], 0, v) if neurons.spiking else v
    return {layer.name: outputs[layer.name] for layer in network.layers}


def keep(x, decay):
    return np.sign(x) * (abs(x) * (4096 - int(decay)) >> 12)


def weighted(synapses, spikes):
    """[frame, neuron], from `spikes` [frame, *the source's shape]."""
    if spikes.ndim == 4:
        (down, across), (frames, channels, rows, columns) = synapses.pool, spikes.shape
        spikes = spikes[:, :, : rows - rows % down, : columns - columns % across]
        spikes = spikes.reshape(frames, channels, rows // down, down, -1, across).sum(axis=(3, 5))
    weights = synapses.weights.astype(int)
    if not synapses.convolves:
        return spikes.reshape(len(spikes), -1) @ weights
    padded = np.pad(spikes, [(0, 0), (0, 0), *((pad, pad) for pad in synapses.padding)])
    maps = np.concatenate([correlate(padded, kernel[None], "valid", "direct") for kernel in weights], axis=1)
    return maps[:, :, :: synapses.stride[0], :: synapses.stride[1]].reshape(len(spikes), -1)
