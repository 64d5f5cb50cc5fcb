"""Encoder and decoder in a Lava graph of your own, joined here by a perfect link.

    digits → StockEncoder → Dense → StockDecoder → sink
                              gains ↗

Run it with `python examples/lava_graph.py`.
"""

import lava_models  # noqa: F401 - before Lava, which it lets import on Python 3.11 and later

# isort: split
import numpy as np
from lava.magma.core.run_conditions import RunSteps
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.dense.process import Dense
from lava.proc.io import sink, source

from lava_models.processes import DENSE_DELAY, StockDecoder, StockEncoder, end_to_end
from testbed.data.digits import Digits
from testbed.link.sensing import observe
from testbed.networks.model import GAIN_UNIT, load_model
from testbed.settings import LinkSettings

FRAMES = 5
PULSE = 32  # The decoder's input for one pulse, heard at unit gain on two antennas.


def main() -> None:
    model, digits, rng = load_model("nmnist"), Digits("Test"), np.random.default_rng(0)
    shape, chosen = model.shape, rng.choice(len(digits.labels), FRAMES, replace=False)
    sensed = observe(digits.read(chosen), shape, LinkSettings(), rng)
    steps = sensed.steps

    camera = source.RingBuffer(data=end_to_end(sensed.dense(shape.inputs)))
    encoder = StockEncoder(model, steps)
    link = Dense(weights=PULSE * np.eye(model.split, dtype=int))  # Put your own process here.
    # The decoder resets its neurons between frames, so it must know when the first one arrives.
    arrival = encoder.delay + DENSE_DELAY
    decoder = StockDecoder(model, steps, start=arrival)
    # Factors of 1. Behind a radio, `Hypernetwork.factors` makes them from each frame's pilots.
    factors = np.full((FRAMES, steps, shape.decoder_hidden), GAIN_UNIT)
    gains = source.RingBuffer(data=end_to_end(factors, start=arrival + decoder.gains_delay))
    delay = arrival + decoder.delay
    answers = sink.RingBuffer(shape=(shape.classes,), buffer=delay + FRAMES * steps)

    camera.s_out.connect(encoder.s_in)
    encoder.s_out.connect(link.s_in)
    link.a_out.connect(decoder.s_in)
    gains.s_out.connect(decoder.gains_in)
    decoder.s_out.connect(answers.a_in)

    answers.run(RunSteps(delay + FRAMES * steps), Loihi2SimCfg(select_tag="fixed_pt"))
    spikes = answers.data.get()[:, delay:]
    answers.stop()

    counts = spikes.reshape(shape.classes, FRAMES, steps).sum(axis=2).T.astype(int)
    for label, count in zip(digits.labels[chosen], counts, strict=True):
        print(f"digit {label}, answer {count.argmax()}, spikes {count.tolist()}")


if __name__ == "__main__":
    main()
