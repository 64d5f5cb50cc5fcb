"""The standalone link: its speed, its false wake-ups, what it certifies on each channel, and two Plutos."""

import tempfile
import time
from pathlib import Path

import click
import numpy as np

import host
from drivers.framing import FrontEnd, Impairments, Layout, up_convert
from drivers.virtual_pluto.server import USB_BYTES_PER_SECOND
from host.datasets import open_data
from host.runs.run import Run
from testbed.data.selection import unseen
from testbed.link.air import complex_noise
from testbed.link.standalone.envelope import PEAK, detect, share_for
from testbed.link.standalone.listening import Listener
from testbed.links import FIT_SAMPLES, Link
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings
from testbed.thresholds import Thresholds
from testbed.twin import Twin

DATA = click.option("--data", help="An N-MNIST root. Default: the embedded digits.")
SETTING = Thresholds(sense=0, wake=0.641, decide=1, stop=3, packet=16)
CHUNK = 1 << 16  # Samples, as a driver's buffer would hold.
ECHOES = (0, 0), (750e-9, -10), (1500e-9, -16)  # Seconds and decibels: whole chips apart.


def cpu_seconds(work):
    """The least of three, once it is compiled. All threads count."""
    spent = []
    for _ in range(4):
        began = time.process_time()
        work()
        spent.append(time.process_time() - began)
    return min(spent[1:])


def link_named(name):
    return Link.of(load_model("nmnist"), LinkSettings(name=name))


@click.group(help=__doc__)
def main():
    pass


@main.command()
@DATA
def speed(data):
    """The receiver against real time, from samples to scores, and the twin against the ideal link's."""
    link, rng = link_named("standalone"), np.random.default_rng(0)
    pipeline, rate = Pipeline(link, Engine(link.model)), link.settings.sample_rate
    for packets in (1, 100, 1_000):
        chips = np.zeros((packets, round(link.settings.chip_rate / packets)), np.complex64)
        sent = link.modulator.packets(rng.random((packets, 16, link.model.split)) < 0.4)
        chips[:, 100 : 100 + sent.shape[1]] = sent
        samples = up_convert(chips.ravel(), Impairments(start=1.3, clock_ppm=50, carrier=0.03))
        samples += complex_noise(samples.shape, 0.0025, rng)  # About 10 dB.

        def listen(samples=samples, packets=packets):
            front_end, listener = FrontEnd(), Listener(pipeline, SETTING)
            pieces = (samples[first : first + CHUNK] for first in range(0, len(samples), CHUNK))
            heard = sum(len(listener(front_end(piece))) for piece in pieces) + len(listener.finish())
            assert heard >= 0.99 * packets

        print(
            f"{packets:5,} packets a second: {len(samples) / rate / cpu_seconds(listen):.0f}x real time on one core"
        )

    data = open_data(data, "Train", link.model.shape)
    indices, seconds = unseen(data, link.model.trained_on).indices[:1_000], {}
    for name in ("ideal", "standalone"):
        own = link_named(name)
        own = own.with_fitted(own.fit(data.read(indices[:FIT_SAMPLES])))
        twin = Twin(own, ChannelSettings(), data, indices, 0, (0.0, -3.0), len(indices) // 4)
        seconds[name] = cpu_seconds(lambda twin=twin: twin.simulate(twin.link.grid()).estimates)
        print(f"Twin of {name}: {seconds[name]:.2f} s for {np.prod(own.grid().shape):,} settings")
    print(f"The standalone twin takes {seconds['standalone'] / seconds['ideal']:.2f}x as long")


@main.command()
@click.option("--seconds", default=100, help="Of air, at each noise level.")
def noise(seconds):
    """False wake-ups on noise alone, over the Beta distribution's."""
    link, rng, chances = (
        link_named("standalone"),
        np.random.default_rng(0),
        np.array([1e-4, 1e-5, 1e-6]),
    )
    preamble, chips = link.wake_up.preamble, 4 * round(link.settings.chip_rate / 4)
    for noise_db in (-40, -10, 20):
        state, alarms, ticks = None, np.zeros(len(chances), int), 0
        for _ in range(seconds):
            heard = link.demodulator.digitise(complex_noise((1, chips), 10 ** (noise_db / 10), rng))
            trace, state = detect(heard, preamble, state=state)
            peaks = trace[0, :, PEAK]
            alarms += (peaks[peaks > 0, None] >= share_for(chances, preamble)).sum(axis=0)
            ticks += len(peaks)
        ratios = (
            f"{count / ticks / chance:.2f} at {chance:g} ({count:,})"
            for count, chance in zip(alarms, chances, strict=True)
        )
        print(f"Noise at {noise_db:+} dB: {', '.join(ratios)}")


@main.command()
@DATA
@click.option("--uwb", help="A file of measured responses, to be sampled at 2 ns chips.")
@click.option("--only", multiple=True, help="These channels alone.")
def channels(data, uwb, only):
    """One default calibration on loopback for each channel, evaluated on Test at three levels."""
    named = {name: {"name": name} for name in ("none", "tdl-a", "street-canyon")}
    if uwb:
        named["uwb"] = {"name": uwb, "scale_links": True, "chip_seconds": 2e-9}
    print("| Channel | Energy | Set size | Loss | At -3 dB | At +20 dB | Packet |\n" + "|---" * 7 + "|")
    for name in only or named:
        with tempfile.TemporaryDirectory() as folder:
            certificate = host.calibrate(
                out=Path(folder), data=data, npu="native", channel=named[name]
            ).certificate
            assert certificate.certified
            tested = [host.evaluate(folder, attenuate=decibels) for decibels in (0, 3, -20)]
        losses = " | ".join(f"{own.loss:.1%}" for own in tested)
        nominal, packet = tested[0], certificate.thresholds.packet
        print(
            f"| {name} | {nominal.energy:.1f} | {nominal.set_size:.2f} | {losses} | {packet:g} |", flush=True
        )


@main.command()
@DATA
def plutos(data):
    """Two virtual Plutos 50 ppm apart at USB's pace, with echoes and their own noise, beside loopback."""
    with tempfile.TemporaryDirectory() as folder:
        delays, decibels = np.array(ECHOES).T
        np.savez(Path(folder, "room.npz"), a=10 ** (decibels[None] / 20), tau=delays[None])
        room = {"name": str(Path(folder, "room.npz")), "chip_seconds": 750e-9, "scale_links": True}
        virtual = {"radio": "virtual-pluto", "virtual_pluto": {"echoes": ECHOES[1:], "usb_pacing": True}}
        common, base = {"data": data, "npu": "native", "twin_channel": room, "twin_samples": 3_000}, None
        for name, bench, settings in (
            ("Loopback", None, {"channel": room}),
            ("Two Plutos", "two-plutos-antennas", virtual),
        ):
            margin = host.doctor(bench, **common, **settings).margin_db
            result = host.calibrate(bench, out=Path(folder, name), **common, **settings)
            certificate = result.certificate
            objective = certificate.measured.objective(certificate.gamma)
            base = base or objective
            print(
                f"{name}: margin {margin:.1f} dB, objective {objective:.2f} ({objective / base - 1:+.1%}), "
                f"{certificate.frames_on_air:,} frames in {certificate.seconds['on_air']:.1f} s, "
                f"{certificate.frames_lost} lost"
            )
        print(f"USB and the air alone account for {usb_seconds(result):.1f} s of that")


def usb_seconds(result):
    """Each burst is uploaded, captured and downloaded in turn. It does not depend on this computer's load."""
    run = Run(result.run)
    link, seconds = Link.of(run.model(), run.config().link), 0.0
    for frames in np.unique(run.schedule()["block"], return_counts=True)[1]:
        burst = Layout(frames, *link.modulator.frame_size(result.plan.packet_steps), aided=False)
        seconds += 4 * (burst.period_samples + burst.capture_samples) / USB_BYTES_PER_SECOND
        seconds += burst.capture_samples / link.settings.sample_rate
    return seconds


if __name__ == "__main__":
    main()
