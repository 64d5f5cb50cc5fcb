"""Time until training reaches the same accuracy as snnTorch does.

Both start from the same weights, and have the same recordings, batch size, optimiser, schedule and cores. Both
train through the paper's link on TDL-A at 10 dB, without augmentation. Accuracy is top-1 on recordings that are
held out, with the receiver always on, and measuring it is not timed.

The baseline trains in floating point, and is handed its dense frames for free. Ours also reads the recordings,
and rounds the weights on every pass.
"""

import time

import click
import numpy as np
import snntorch
import torch
from snntorch import surrogate
from snntorch_link import SnnTorchLink

from host.datasets import open_data
from testbed.kernels import thread_count
from testbed.link.sensing import observe
from testbed.link.waveform import data_steps, pilot_lag
from testbed.links import Link
from testbed.live import send_live
from testbed.networks.autograd import SURROGATE_SHARPNESS
from testbed.networks.engine import Engine
from testbed.networks.settings import Architecture, TrainingSettings
from testbed.networks.training import HYPERNETWORK_PACE, LOGIT_SCALE, WEIGHT_DECAY, Trainer, rate_share
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings

LINK, CHANNEL = LinkSettings(name="paper"), ChannelSettings()
SETTINGS = TrainingSettings(epochs=1, links=["paper"], channels=["tdl-a"], snr_db=(10, 10), augment=False)
SIZES = {
    "2312-600": {},
    "2312-1500": {"encoder_hidden": 1_500, "decoder_hidden": 400},
    "288-128": {"downsample": 3, "encoder_hidden": 128, "hyper_hidden": (100,)},
}
TARGETS = 0.6, 0.7, 0.8, 0.85, 0.9, 0.95
HELD_OUT, BATCHES_A_LOOK = 500, 10


class Learning(SnnTorchLink):
    """With thresholds of 1, which snnTorch's surrogates expect, and a gradient for every weight."""

    def __init__(self, model):
        super().__init__(model, LINK, CHANNEL)
        self.layers = {side: [] for side in model.networks}
        groups = []
        for side, network in model.networks.items():
            for layer in network.layers:
                (synapses,), neurons = layer.synapses, layer.neurons
                unit = 2.0 ** (1 - synapses.shift) / neurons.threshold
                weights = torch.tensor(synapses.weights * unit).float().requires_grad_()
                gradient = surrogate.fast_sigmoid(SURROGATE_SHARPNESS)
                lif = snntorch.Leaky(1 - neurons.decay / 4096, spike_grad=gradient, reset_mechanism="zero")
                self.layers[side].append((weights, lif))
                groups.append((weights, unit, 1))
        for name, shift in model.header.shifts.items():
            groups.append((self.weights[name].requires_grad_(), 2.0**-shift, HYPERNETWORK_PACE))
        # Each step is as large as ours, which is in units of an 8-bit weight.
        self.optimiser = torch.optim.AdamW(
            [
                {"params": [weights], "pace": unit * pace, "weight_decay": WEIGHT_DECAY / unit}
                for weights, unit, pace in groups
            ],
            eps=1e-12,
            fused=True,
        )

    def network(self, name, inputs, gains=None):
        (first, hidden), (second, output) = self.layers[name]
        # The first layer has no feedback, so one product serves all steps.
        drives = (inputs if torch.is_tensor(inputs) else torch.stack(list(inputs))) @ first
        hidden_state, output_state, spikes = hidden.reset_mem(), output.reset_mem(), []
        for drive in drives:
            fired, hidden_state = hidden(drive, hidden_state)
            fired, output_state = output((fired if gains is None else fired * gains) @ second, output_state)
            spikes.append(fired)
        return torch.stack(spikes, dim=1)

    def logits(self, frames, rng):
        at_once = torch.zeros(frames.shape[1], dtype=torch.long)
        _, lanes = self.transmit(self.network("encoder", frames), at_once, rng)
        return self.decode(lanes, at_once + pilot_lag(LINK)) * LOGIT_SCALE / len(frames) ** 0.5


def ours(trainer, data, held_out):
    """Yields the seconds that each batch took, and a function that measures the accuracy."""

    def accuracy():
        link = Link.of(model := trainer.model(), LINK)
        pipeline, path = Pipeline(link, Engine(model)), RadioPath(link.channel(CHANNEL))
        return send_live(pipeline, path, data, held_out, link.always_on(), seed=0).mean("right")

    began = time.perf_counter()
    for _ in trainer.run_epoch():
        yield time.perf_counter() - began, accuracy
        began = time.perf_counter()


def theirs(model, data, batches, held_out):
    plain, rng = Learning(model), np.random.default_rng(0)

    def frames(indices):
        dense = observe(data.read(indices), model.shape, LINK, rng).dense(model.shape.inputs)
        return torch.tensor(dense[:, : data_steps(model.shape, LINK)]).transpose(0, 1).contiguous().float()

    @torch.no_grad()
    def accuracy():
        return np.mean(plain.logits(frames(held_out), rng).argmax(dim=1).numpy() == data.labels[held_out])

    for number, indices in enumerate(batches, 1):
        given, labels, began = frames(indices), torch.tensor(data.labels[indices]), time.perf_counter()
        for group in plain.optimiser.param_groups:
            group["lr"] = SETTINGS.learning_rate * group["pace"] * rate_share(number, len(batches))
        plain.optimiser.zero_grad()
        torch.nn.functional.cross_entropy(plain.logits(given, rng), labels).backward()
        plain.optimiser.step()
        yield time.perf_counter() - began, accuracy


def race(steps):
    """The seconds until each target was first reached, the last accuracy, and all seconds."""
    reached, total = {}, 0.0
    for number, (seconds, accuracy) in enumerate(steps, 1):
        total += seconds
        if number % BATCHES_A_LOOK == 0:
            now = accuracy()
            reached = {target: total for target in TARGETS if now >= target} | reached
    return reached, accuracy(), total


@click.command(help=__doc__)
@click.option("--data", required=True, help="An N-MNIST root.")
@click.option("--recordings", default=48_000, help="Trained on, once each.")
@click.option("--size", "sizes", multiple=True, type=click.Choice(list(SIZES)), default=list(SIZES))
def main(data, recordings, sizes):
    torch.set_num_threads(thread_count())
    for size in sizes:
        shape = Architecture(**SIZES[size])
        digits = open_data(data, "Train", shape)
        held_out, rest = np.split(np.random.default_rng(0).permutation(len(digits.labels)), [HELD_OUT])
        indices = rest[:recordings]

        def trainer(indices, digits=digits, shape=shape):
            return Trainer(digits, indices, np.zeros(0, np.uint64), shape, LINK, SETTINGS, 0)

        list(trainer(indices[:200]).run_epoch())  # Compiles the kernels.
        own = trainer(indices)
        sides = (
            ours(own, digits, held_out),
            theirs(own.start, digits, np.array_split(indices, own.batches), held_out),
        )
        (fast, our_last, our_total), (slow, their_last, their_total) = map(race, sides)
        print(f"{size}: {our_total:.1f} s to {our_last:.1%}, against {their_total:.1f} s to {their_last:.1%}")
        for target in sorted(fast.keys() & slow.keys()):
            print(
                f"  {target:.0%}: {fast[target]:.1f} s against {slow[target]:.1f} s, {slow[target] / fast[target]:.1f}x"
            )


if __name__ == "__main__":
    main()
