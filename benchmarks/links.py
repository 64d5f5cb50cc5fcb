"""The links that stand alone, at equal transmit energy and bandwidth, over SNR.

Each link's packets are scaled to the mean energy of the standalone link's, wake-up signal and pilots included.
All have the same chip rate, samples, trigger and wake-up threshold, and errors of up to 50 ppm.
"""

import math
from dataclasses import replace

import click
import numpy as np

from host.datasets import open_data
from testbed.data.selection import unseen
from testbed.links import FIT_SAMPLES, Link
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.parts import NOT_FOUND
from testbed.path import RadioPath, SimRadio
from testbed.pipeline import Pipeline
from testbed.schedule import schedule
from testbed.settings import ChannelSettings, LinkSettings
from testbed.streaming.battery import Costs, Power, Rates
from testbed.thresholds import Thresholds

STEPS, STOP = 10, 3
LINKS = [(name, STEPS) for name in ("standalone", "ofdm-analog", "ofdm-digital", "label")] + [("label", 40)]
SNRS_DB, GRADED_SNRS_DB = (0, 2, 4, 6, 10, 20), (5, 10, 15, 20, 30)
GRADED = [("standalone", None), ("ofdm-analog", None), *(("ofdm-digital", bits) for bits in (1, 2, 4, 8))]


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

    def __init__(self, model, name, steps, data, indices):
        link = Link.of(model, LinkSettings(name=name, packet_steps=steps))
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

    def costs(self, energy):
        """Of one event at 10 dB, with an early stop. Joules are the model's of docs/running.md."""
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


def amplitude_errors(link, spikes, energy):
    """Root mean square, of a full spike. A packet that is not heard reads as silence."""
    zeros, receiver, setting = np.zeros(len(spikes), np.int64), link.demodulator, link.grid().receiver[0]
    signal = link.modulator.modulate(spikes, zeros)
    for snr_db in GRADED_SNRS_DB:
        path = path_to(link, "tdl-a", snr_db, energy / packet_energy(signal.chips))
        chips = receiver.digitise(path.send([signal], zeros, zeros, np.random.default_rng(0)).lanes)
        alarms = link.wake_up.alarms(link.wake_up.measure(chips[:, 0], None)[0], setting)
        found = receiver.acquire(receiver.search(chips, alarms), alarms).found
        heard, read = np.flatnonzero(found != NOT_FOUND), np.zeros(spikes.shape)
        lock = receiver.tune(chips, heard, found[heard])
        read[heard] = receiver.payload.demodulate(chips[:, 0], lock, receiver.preamble, STEPS)
        yield f"{np.sqrt(np.mean((read - spikes) ** 2)):.3f}"


def graded_rows(model):
    """The payloads alone, with no network: 40% of the neurons spike, with amplitudes from 0 to 1."""
    shape = model.shape.model_copy(update={"graded": True})
    model = replace(model, header=model.header.model_copy(update={"architecture": shape}))
    chances, amplitudes = np.random.default_rng(0).random((2, 500, STEPS, model.split))
    spikes, energy = (chances < 0.4) * amplitudes, None
    for name, bits in GRADED:
        link = Link.of(model, LinkSettings(name=name, spike_bits=bits))
        energy = energy or packet_energy(link.modulator.packets(spikes))
        title = f"`{name}`" + f", {bits} bit{'s' * (bits != 1)}" * bool(bits)
        yield title, str(link.demodulator.step_chips()), *amplitude_errors(link, spikes, energy)


@click.command(help=__doc__)
@click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
@click.option("--samples", default=1_000, help="Of Test.")
def main(data, samples):
    model = load_model("nmnist")
    data = open_data(data, "Test", model.shape)
    indices = np.random.default_rng(0).permutation(unseen(data, model.trained_on).indices)[:samples]
    entries = [Entry(model, *own, data, indices) for own in LINKS]
    energy = entries[0].energy
    for channel in ("none", "tdl-a"):
        rows = (
            (own.title, *(f"{1 - own.results(channel, snr, energy)[0].mean('right'):.1%}" for snr in SNRS_DB))
            for own in entries
        )
        title = f"Wrong or unanswered, of {len(indices):,} samples on the channel `{channel}`"
        table(title, ("Link", *(f"{snr} dB" for snr in SNRS_DB)), rows)
    spent = "Sensor: encoder", "decoder", "radio", "Receiver: radio", "decoder"
    header = "Link", "Pulses before scaling", "Wrong", "Receiver on, steps", *spent
    rows = ((own.title, *own.costs(energy)) for own in entries)
    table(f"One event at 10 dB on `none` with stop = {STOP}, and its modelled µJ", header, rows)
    header = "Link", "Chips a step", *(f"{snr} dB" for snr in GRADED_SNRS_DB)
    table("The error in graded spikes' amplitudes on `tdl-a`", header, graded_rows(model))


if __name__ == "__main__":
    main()
