"""Models and inputs on which the engine is held to stock Lava."""

from functools import partial

import numpy as np

from testbed.networks.graph import Neurons
from testbed.networks.model import FACTOR_LIMIT, INPUT_LIMIT
from tests.random_models import SMALL, random_model, spike_trains, with_layer

# As many outputs as hidden neurons, and enough inputs to wrap a current.
WIDE = SMALL.model_copy(
    update={"width": 34, "height": 34, "classes": 16, "tx_antennas": 16}
    | {"encoder_hidden": 16, "decoder_hidden": 16}
)
TOP_THRESHOLD = (1 << 17) - 1


def ordinary(rng, frames=5, steps=19):
    """A random model, with frames that fall silent at random steps."""
    model = random_model(rng)
    awake = (np.arange(steps) < rng.integers(steps // 2, steps + 1, (frames, 1)))[..., None]
    sensed = (rng.random((frames, steps, SMALL.inputs)) < 0.05) & awake
    inputs = rng.integers(-400, 401, (frames, steps, SMALL.tx_antennas), np.int16) * awake
    gains = rng.integers(-40, FACTOR_LIMIT + 1, (frames, SMALL.decoder_hidden), np.int16)
    return model, spike_trains(sensed), inputs, gains


def extreme(rng, threshold, decay, frames=4, steps=30):
    """Hidden layers driven to wrap their currents and clip their voltages, each neuron on its own output."""
    model = random_model(rng, WIDE)
    means = np.linspace(-128, 127, 16)
    first = np.clip(means + rng.integers(-40, 41, (WIDE.inputs, 16)), -128, 127).astype(np.int8)
    # With 512 and 1,024 events, these land exactly on the two ends of the current's range.
    first[:, :2] = -128, 64
    through = np.eye(16, dtype=np.int8)
    model = with_layer(model, "encoder_hidden", weights=first)
    for side in model.networks:
        model = with_layer(model, f"{side}_hidden", Neurons(threshold, decay), shift=0)
        model = with_layer(model, f"{side}_output", Neurons(0, 4095), weights=through, shift=0)

    counts = rng.choice([0, 40, 257, 400, 512, 700, 1024, 1500, WIDE.inputs], (frames, steps, 1))
    sensed = rng.random((frames, steps, WIDE.inputs)).argsort(axis=2) < counts
    inputs = rng.integers(-INPUT_LIMIT, INPUT_LIMIT + 1, (frames, steps, 16), np.int16)
    inputs >>= rng.integers(6, size=(frames, steps, 1), dtype=np.int16)
    return model, spike_trains(sensed), inputs, np.ones((frames, 16), np.int16)


CASES = {
    "random": ordinary,
    "another random": ordinary,
    "one step": partial(ordinary, frames=40, steps=1),
    "extreme without leak": partial(extreme, threshold=TOP_THRESHOLD, decay=0),
    "extreme with leak": partial(extreme, threshold=70_000, decay=333),
}


def case(name):
    """Model, sensed frames, decoder inputs and gains."""
    return CASES[name](np.random.default_rng(list(CASES).index(name)))
