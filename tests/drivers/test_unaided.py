"""The standalone receiver gets no help from the bench."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from drivers.bursts import BurstLink
from drivers.framing import FrontEnd, Impairments, Layout, recover, synthesise, up_convert
from drivers.framing.marker import MARKER_CHIPS
from drivers.sampled import SampledRadio
from testbed.errors import InputError
from testbed.link.air import radiate
from testbed.link.signals import Capture
from testbed.link.standalone.listening import Listener
from testbed.networks.model import load_model
from testbed.settings import ChannelSettings, LinkSettings
from testbed.thresholds import Thresholds
from tests.drivers.test_sampled import Wire
from tests.links import pipeline_of

SETTING = Thresholds(sense=4, wake=0.641, decide=1, stop=3, packet=10)
PACKETS = 24

CHANNEL_MODEL = """
import sys
from gnuradio import blocks, channels, gr
graph = gr.top_block()
model = channels.channel_model(
    noise_voltage=0.002, frequency_offset=122.5e3 / 4e6, epsilon=1 + 50e-6, taps=[0.1j, 0, 0, 0, 0.04, 0, 0, -0.02j]
)
graph.connect(blocks.file_source(8, sys.argv[1]), model, blocks.file_sink(8, sys.argv[2]))
graph.run()
"""


@pytest.fixture(scope="module")
def pipeline():
    return pipeline_of(load_model("nmnist"), LinkSettings(name="standalone"))


def frames(pipeline, snr_db):
    """Packets that each repeat one pattern of spikes, as the air gives them to a radio."""
    rng = np.random.default_rng(0)
    spikes = np.repeat(rng.random((PACKETS, 1, 10)) < 0.4, 10, axis=1)
    sent = pipeline.link.modulator.modulate(spikes, np.zeros(PACKETS, int))
    channel = pipeline.link.channel(ChannelSettings(name="tdl-d", snr_db=snr_db))
    return radiate(sent, channel, rng, np.ones(PACKETS, np.float32), clocks=False)


def listen(pipeline, samples, cuts=()):
    front_end, listener = FrontEnd(), Listener(pipeline, SETTING)
    heard = [packet for piece in np.split(samples, cuts) for packet in listener(front_end(piece))]
    return heard + listener.finish(), listener.in_vain


def scores(packets):
    return np.array([packet.scores for packet in packets])


def test_the_answers_are_the_same_with_the_markers_blanked(pipeline):
    lanes = frames(pipeline, 10)
    layout = Layout(*lanes.shape, aided=False)
    impairments = Impairments(start=-100.4, clock_ppm=50, carrier=122.5e3 / 4e6, phase=2, dc=0.01j)
    samples = 0.2 * synthesise(lanes, 1, layout.capture_samples, impairments, aided=False)
    heard = recover(samples, layout, 1)
    capture = Capture(pipeline.link.demodulator.digitise(heard.lanes), heard.lost)
    received = pipeline.receive(capture, pipeline.link.grid_of([SETTING]))
    readings = received.readings[0, received.decodings[0]]
    on_the_bench, energy = (received.scores[readings], received.listening[readings])
    assert not np.isnan(on_the_bench).any() and len(np.unique(on_the_bench.argmin(axis=1))) > 4

    for first, _ in heard.spans[:, 0]:
        samples[first - 9 : first + 3 * MARKER_CHIPS + 9] = 0
    blanked = samples[: layout.period_samples + 100]
    assert recover(np.resize(blanked, len(samples)), layout, 1).lost.all()
    packets, _ = listen(pipeline, blanked)
    assert np.array_equal(scores(packets), on_the_bench)
    assert np.allclose([packet.energy for packet in packets], received.acquired.idle[0] + energy, atol=0.01)


def test_a_stream_gives_the_same_packets_however_it_is_cut(pipeline):
    samples = up_convert(frames(pipeline, 10).ravel(), Impairments(start=0.7, carrier=-0.03))
    whole, in_vain = listen(pipeline, samples)
    pieces, _ = listen(pipeline, samples, np.sort(np.random.default_rng(0).integers(len(samples), size=300)))
    assert (len(whole), in_vain) == (PACKETS, 0)
    assert [packet.ready for packet in pieces] == [packet.ready for packet in whole]
    assert np.array_equal(scores(pieces), scores(whole))


def test_the_answers_are_the_same_through_gnu_radios_channel_model(pipeline, tmp_path):
    if not (grcc := shutil.which("grcc")):
        pytest.skip("GNU Radio is not installed: `sudo apt install gnuradio`.")
    samples = up_convert(frames(pipeline, 100).ravel())
    np.pad(samples, (777, 5_000)).tofile(tmp_path / "sent")
    python = Path(grcc).read_text().splitlines()[0].removeprefix("#!").split()
    command = [*python, "-c", CHANNEL_MODEL, tmp_path / "sent", tmp_path / "heard"]
    subprocess.run(command, env={"HOME": str(tmp_path)}, check=True, timeout=120)
    packets, in_vain = listen(pipeline, np.fromfile(tmp_path / "heard", np.complex64))
    assert (len(packets), in_vain) == (PACKETS, 0)
    assert np.array_equal(scores(packets), scores(listen(pipeline, samples)[0]))
    carriers = [packet.lock.cycles_per_chip().item() * 4e6 / 3 for packet in packets]
    assert np.allclose(carriers, 122.5e3, atol=1e3)


def test_a_level_that_the_converter_cannot_hold_is_refused_where_the_noise_is_real(pipeline):
    def carry(add_noise):
        wire = Wire(0.5)
        radio = SampledRadio(ChannelSettings(add_noise=add_noise), BurstLink(wire, wire, aided=False))
        return radio.carry(10 * frames(pipeline, 30)[:4], np.random.default_rng())

    assert len(Listener(pipeline, SETTING)(carry(add_noise=True).lanes.ravel())) >= 3
    with pytest.raises(InputError, match="holds 12 dB above"):
        carry(add_noise=False)
