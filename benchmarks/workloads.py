"""Models and data that nothing was tuned on, for timing alone: untrained networks, and random events."""

import math

import numpy as np

from host.datasets import open_data
from testbed.data.programs import ProgramData
from testbed.link.sensing import observe
from testbed.networks.initial import awakened, initial_model
from testbed.networks.settings import Architecture
from testbed.settings import LinkSettings

STEPS = LinkSettings().signal_steps
CONVOLUTIONS = {"channels": 8, "kernel": 5, "stride": 2}, {"channels": 16}, {"pool": 2}, {"neurons": 128}

# An architecture, and the share of its inputs that a signal keeps active.
WORKLOADS = {
    "512-128": ({"width": 16, "height": 16, "encoder_hidden": 128, "hyper_hidden": (100,)}, 0.05),
    "6144-1000": ({"width": 64, "height": 48, "encoder_hidden": 1_000, "classes": 25}, 0.05),
    "2312-600, sparse": ({}, 0.005),
    "2312-600, dense": ({}, 0.2),
    "Convolutional": ({"encoder_layers": CONVOLUTIONS}, 0.05),
    "Recurrent": (
        {
            "encoder_layers": [{"neurons": 400, "recurrent": True}],
            "decoder_layers": [{"neurons": 128, "recurrent": True}],
        },
        0.05,
    ),
    "1,000 classes": ({"classes": 1_000}, 0.03),
    "640 × 480": ({"width": 640, "height": 480, "downsample": 4, "encoder_hidden": 128}, 0.25),
}


def recordings(name, count):
    """Pairs of events and a class."""
    (sizes, rate), rng = WORKLOADS[name], np.random.default_rng(0)
    shape = Architecture(**sizes)
    events = np.zeros(
        round(-STEPS * shape.inputs * math.log1p(-rate)), [("x", "u2"), ("y", "u2"), ("p", "u1"), ("t", "u4")]
    )
    events["t"] = np.linspace(0, STEPS * shape.step_us, len(events), endpoint=False)
    for number in range(count):
        for column, top in zip("xyp", (shape.width, shape.height, 2), strict=True):
            events[column] = rng.integers(top, size=len(events), dtype=np.uint16)
        yield events.copy(), number % shape.classes


def model_of(name):
    """As training starts it, with every layer firing."""
    (sizes, rate), rng = WORKLOADS[name], np.random.default_rng(0)
    shape = Architecture(**sizes)
    events = open_data(ProgramData(recordings(name, 8)), "Train", shape).read(np.arange(8))
    model = initial_model(shape, rate, np.zeros(0, np.uint64), {}, rng)
    return awakened(model, observe(events, shape, LinkSettings(), rng))


def write(name, folder, count):
    """The `model` and `data` settings of a workload with `count` recordings, which are written in `folder`."""
    for number, (events, label) in enumerate(recordings(name, count)):
        (own := folder / "data" / str(label)).mkdir(parents=True, exist_ok=True)
        np.save(own / str(number), events)
    (folder / "model.npz").write_bytes(model_of(name).to_bytes())
    return {"model": str(folder / "model.npz"), "data": str(folder / "data")}
