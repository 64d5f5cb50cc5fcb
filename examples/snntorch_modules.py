"""Train two snnTorch modules, put a radio link between them, and certify it. Needs torch and snnTorch.

The task is made up: one row of 32 channels, as from a cochlea, hears a tone in one of four bands.
"""

import numpy as np
import snntorch as snn
import torch
from snntorch import utils
from torch import nn

import host

rng = np.random.default_rng(0)
torch.manual_seed(0)
labels = rng.integers(4, size=2_600)
pitch = 8 * labels + rng.uniform(1, 6, len(labels))
rates = 0.02 + 0.5 * np.exp(-((np.arange(32) - pitch[:, None]) ** 2) / 8)
spikes = rng.random((len(labels), 40, 32)) < rates[:, None]  # [sample, step, channel]


def samples(first, stop):
    """As (events, label) pairs, with a step every 1,000 µs."""
    events = map(np.nonzero, spikes[first:stop])
    return [
        ({"t": 1_000 * t, "x": x}, label) for (t, x), label in zip(events, labels[first:stop], strict=True)
    ]


encoder = nn.Sequential(nn.Flatten(), nn.Linear(32, 16), snn.Leaky(0.9, init_hidden=True))
decoder = nn.Sequential(nn.Linear(16, 4), snn.Leaky(0.9, init_hidden=True))
optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 0.03)
for batch in np.split(np.arange(600), 12) * 2:
    utils.reset(encoder)
    counts = sum(decoder(encoder(step)) for step in torch.tensor(spikes[batch]).float().unbind(1))
    optimiser.zero_grad()
    nn.functional.cross_entropy(counts / 8, torch.tensor(labels[batch])).backward()
    optimiser.step()

sensor = {"width": 32, "height": 1, "polarities": 1, "step_us": 1_000}
model = host.torch_model(encoder, decoder, call="hidden", architecture=sensor, trained_on=samples(0, 600))
run = host.calibrate(model=model, data=samples(600, 2_100))
print(f"Certified: {run.certificate.certified}. The report is {run.report}.")
unseen = host.evaluate(run, model=model, data=samples(2_100, 2_600))
print(f"On unseen samples: loss {unseen.loss:.1%}, with the receiver on for {unseen.energy:.1f} steps.")
