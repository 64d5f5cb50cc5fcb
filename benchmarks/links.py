"""The links that stand alone, at equal transmit energy and bandwidth, over SNR.

Each link's packets are scaled to the mean energy of the standalone link's, wake-up signal and pilots included.
All have the same chip rate, samples, trigger and wake-up threshold, and errors of up to 50 ppm.
"""

import math

import click
import numpy as np

from host.datasets import open_data
from testbed.data.selection import unseen
from testbed.links import FIT_SAMPLES, Link
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.networks.settings import Architecture, TrainingSettings
from testbed.path import RadioPath, SimRadio
from testbed.pipeline import Pipeline
from testbed.schedule import schedule
from testbed.settings import ChannelSettings, LinkSettings
from testbed.streaming.battery import Costs, Power, Rates
from testbed.thresholds import Thresholds

STEPS, STOP = 10, 3
SPIKE_LINKS = "standalone", "ofdm-analog", "ofdm-digital"
LINKS = [(name, STEPS) for name in (*SPIKE_LINKS, "label")] + [("label", 40)]
SNRS_DB = 0, 2, 4, 6, 10, 20

# An encoder of one narrow layer, and a short packet: what a spike can hold then limits the decoder.
BITS, GRADED_STEPS, GRADED_SNRS_DB = (1, 2, 4, 8), 4, (4, 7, 10, 15, 25)
SHORT = {"packet_steps": GRADED_STEPS, "signal_steps": 10, "frame_steps": 20}
SMALL = {
    "encoder_layers": (),
    "tx_antennas": 1,
    "equaliser": "classical",
    "decoder_hidden": 128,
    "readout": "leaky",
}
TRAINING = {
    "batch_size": 64,
    "learning_rate": 1.2,
    "snr_db": (10, 25),
    "channels": ("tdl-a",),
    "augment": False,
}
PRESENTATIONS = 24_000


def table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def packet_energy(chips):
    """The mean over the packets that were sent, in unit pulses."""
    energies = (np.abs(chips) ** 2).sum(axis=-1)
    return energies[energies > 0].mean()


def path_to(link, channel, snr_db, gain=1.0):
    return RadioPath(
        link.channel(ChannelSettings(name=channel, snr_db=snr_db)), level_db=10 * math.log10(gain)
    )


class Meter(SimRadio):
    def carry(self, lanes, rng):
        self.energy = packet_energy(lanes)
        return super().carry(lanes, rng)


class Entry:
    """One link, with the samples that it sends."""

    def __init__(self, model, settings, data, indices):
        link, name, steps = Link.of(model, settings), settings.name, settings.packet_steps
        self.link = link.with_fitted(link.fit(data.read(indices[:FIT_SAMPLES])))
        self.title, self.data, self.indices = f"`{name}`, {steps} steps", data, indices
        grid = self.link.grid()
        sense = grid.sensor[len(grid.sensor) // 2]
        self.setting = Thresholds(**sense, **grid.receiver[0], decide=1, stop=math.inf, packet=steps)
        self.pipeline, self.rows = Pipeline(self.link, Engine(model)), schedule(data.labels[indices])
        # Measured on what leaves the antenna, with no noise and no carrier error.
        bare = self.link.channel(ChannelSettings(name="none", add_noise=False))
        meter = Meter()
        meter.own_clocks = True
        self.send(RadioPath(bare, meter))
        self.energy = meter.energy

    def send(self, path):
        rng, steps = np.random.default_rng(0), self.link.settings.longest_packet
        return self.pipeline.transmit(self.data, self.indices, self.rows, [self.setting], path, rng, steps)

    def results(self, channel, snr_db, energy):
        """Its tables with the whole packet read, and with an early stop."""
        sent = self.send(path_to(self.link, channel, snr_db, energy / self.energy))
        return self.pipeline.replay(sent, self.rows, [self.setting, self.setting | {"stop": STOP}])

    def errors(self, channel, snrs_db, energy):
        return (f"{1 - self.results(channel, snr, energy)[0].mean('right'):.1%}" for snr in snrs_db)

    def costs(self, energy):
        """Of one event at 10 dB, with an early stop. Joules are the model's of docs/battery.md."""
        stopped = self.results("none", 10, energy)[1]
        steps = stopped.mean("energy", stopped["heard"])
        ledger = Costs(self.link, self.setting).ledger(Power(), Rates(1, 1, steps, 0))
        sensor, receiver = ledger.sensor.items, ledger.receiver.items
        microjoules = (
            sensor["encoder"],
            sensor.get("decoder", 0),
            sensor["start_ups"] + sensor["pulses"],
            receiver["start_ups"] + receiver["main_receiver"],
            receiver["decoder"],
        )
        error = 1 - stopped.mean("right")
        return (
            f"{self.energy:.0f}",
            f"{error:.1%}",
            f"{steps:.1f}",
            *(f"{1e6 * own:.2f}" for own in microjoules),
        )


def graded_model(bits, split, data, seed):
    """Trained from random weights through each spike link in turn. All get the same samples and updates."""
    from testbed.networks.training import Trainer

    indices = np.random.default_rng(0).permutation(len(data.labels))[:PRESENTATIONS]
    training = TrainingSettings(**TRAINING, links=SPIKE_LINKS, epochs=PRESENTATIONS // len(indices))
    shape, link = Architecture(**SMALL, split_neurons=split, spike_bits=bits), LinkSettings(**SHORT)
    trainer = Trainer(data, np.sort(indices), np.zeros(0, np.uint64), shape, link, training, seed)
    for _ in range(training.epochs):
        list(trainer.run_epoch())
    return trainer.model()


def graded_rows(split, train, test, indices, seed):
    energy = None
    for bits in BITS:
        model = graded_model(bits, split, train, seed)
        for name in (*SPIKE_LINKS, "label"):
            entry = Entry(model, LinkSettings(name=name, **SHORT), test, indices)
            energy = energy or entry.energy
            chips = entry.link.demodulator.step_chips()
            yield str(bits), f"`{name}`", str(chips), *entry.errors("tdl-a", GRADED_SNRS_DB, energy)


def binary_tables(model, data, indices):
    entries = [
        Entry(model, LinkSettings(name=name, packet_steps=steps), data, indices) for name, steps in LINKS
    ]
    energy = entries[0].energy
    for channel in ("none", "tdl-a"):
        rows = ((own.title, *own.errors(channel, SNRS_DB, energy)) for own in entries)
        title = f"Wrong or unanswered, of {len(indices):,} samples on the channel `{channel}`"
        table(title, ("Link", *(f"{snr} dB" for snr in SNRS_DB)), rows)
    spent = "Sensor: encoder", "decoder", "radio", "Receiver: radio", "decoder"
    header = "Link", "Pulses before scaling", "Wrong", "Receiver on, steps", *spent
    rows = ((own.title, *own.costs(energy)) for own in entries)
    table(f"One event at 10 dB on `none` with stop = {STOP}, and its modelled µJ", header, rows)


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--samples", default=1_000, help="Of Test.")
@click.option(
    "--graded", is_flag=True, help="In place of nmnist, train small models with 1 to 8 bits a spike."
)
@click.option("--split", default=4, help="Their neurons at the split.")
@click.option("--seed", default=0, help="Of their training.")
def main(data, samples, graded, split, seed):
    model = load_model("nmnist")
    test = open_data(data, "Test", model.shape)
    indices = np.random.default_rng(0).permutation(unseen(test, model.trained_on).indices)[:samples]
    if not graded:
        binary_tables(model, test, indices)
        return
    header = "Bits", "Link", "Chips a step", *(f"{snr} dB" for snr in GRADED_SNRS_DB)
    rows = graded_rows(split, open_data(data, "Train", model.shape), test, indices, seed)
    table(f"Wrong or unanswered, of {len(indices):,} samples on the channel `tdl-a`", header, rows)


if __name__ == "__main__":
    main()
