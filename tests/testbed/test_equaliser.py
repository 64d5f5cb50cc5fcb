from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.stats import norm

from drivers.loopback import LoopbackRadio
from testbed.link.air import propagate
from testbed.link.channel import link_channel
from testbed.link.pilots import pilot_trace
from testbed.link.signals import SILENT, digitise
from testbed.link.waveform import data_steps, modulate, pilot_lag
from testbed.networks.equalisers import equaliser_of
from testbed.networks.initial import initial_model
from testbed.networks.model import Model
from testbed.networks.settings import Architecture
from testbed.settings import ChannelSettings, LinkSettings
from tests.links import exchange

LINK = LinkSettings(frame_steps=30, signal_steps=20)
FRAMES = np.arange(60)


def split_model(unit=1, **architecture):
    shape = Architecture(width=2, height=2, encoder_layers=[], decoder_layers=[], **architecture)
    model = initial_model(shape, 0.1, np.zeros(0, np.uint64), {}, np.random.default_rng(0))
    return replace(model, decoder=replace(model.decoder, input_unit=unit))


def random_spikes(model, rate):
    return np.random.default_rng(1).random((len(FRAMES), data_steps(model.shape, LINK), model.split)) < rate


def capture(model, spikes, **channel):
    pulses = modulate(spikes, 0 * FRAMES, model.hops, model.shape, LINK)
    lanes = propagate(pulses, link_channel(ChannelSettings(**channel), model.shape), np.random.default_rng(2))
    return digitise(lanes)


def estimates(model, chips, steps=None):
    equaliser = equaliser_of(model)
    rake = equaliser.rake(chips, FRAMES, 0 * FRAMES + pilot_lag(LINK))
    inputs, _ = equaliser.decoder_inputs(chips, rake, steps or data_steps(model.shape, LINK))
    return inputs / model.decoder.input_unit


@pytest.mark.parametrize("snr_db", [4, 7])
def test_on_a_flat_channel_errors_are_near_those_of_the_best_detector(snr_db):
    model, rate = split_model(split_neurons=128), 0.06
    spikes = random_spikes(model, rate)
    errors = np.mean(estimates(model, capture(model, spikes, name="none", snr_db=snr_db)) != spikes)
    # The MAP detector, told the channel, the noise and the rate, with two receive antennas.
    distance = np.sqrt(4 * 10 ** (snr_db / 10))
    offset = np.log((1 - rate) / rate) / distance
    best = (1 - rate) * norm.sf(distance / 2 + offset) + rate * norm.sf(distance / 2 - offset)
    assert 0.9 * best < errors < 1.5 * best


@pytest.mark.parametrize(
    ("neurons", "antennas", "rate", "limit"),
    [
        (128, 10, 0.06, 0.006),
        (128, 1, 0.06, 0.006),
        (128, 10, 0.5, 0.04),
        (10, 10, 0.2, 0.02),
        (3, 10, 0.2, 0.02),
    ],
)
def test_spikes_cross_a_fading_channel(neurons, antennas, rate, limit):
    model = split_model(split_neurons=neurons, tx_antennas=antennas, equaliser="classical")
    spikes = random_spikes(model, rate)
    chips = capture(model, spikes)
    assert np.mean(estimates(model, chips) != spikes) < limit
    assert np.mean(estimates(model, capture(model, spikes, snr_db=30)) != spikes) < limit / 20
    assert np.array_equal(estimates(model, chips, 4), estimates(model, chips)[:, :4])
    trace = pilot_trace(chips, model.hops, model.shape)
    assert trace[:, pilot_lag(LINK)].mean() == pytest.approx(1, abs=0.2)
    assert np.mean(trace.argmax(axis=1) == pilot_lag(LINK)) > 0.95


def test_a_soft_estimate_is_the_chance_of_a_spike():
    model = split_model(unit=64, split_neurons=128)
    spikes = random_spikes(model, 0.2)
    soft = estimates(model, capture(model, spikes, name="none", snr_db=3))
    for low in (0.1, 0.4, 0.7):
        band = (low < soft) & (soft < low + 0.2)
        assert spikes[band].mean() == pytest.approx(soft[band].mean(), abs=0.07)


@pytest.mark.parametrize("rate", [0.1, 1])
def test_graded_spikes_arrive_with_their_amplitudes(rate):
    model = split_model(unit=256, split_neurons=40, graded=True)
    spikes = random_spikes(model, rate)
    sent = np.float32(spikes * np.random.default_rng(3).uniform(-1.5, 1.5, spikes.shape))
    for snr_db, share in ((10, 0.2), (30, 0.01)):
        heard = estimates(model, capture(model, sent, snr_db=snr_db))
        assert np.mean((heard - sent) ** 2) < share * np.mean(sent**2)


def test_each_neuron_leaves_from_its_antenna():
    model = split_model(split_neurons=7, tx_antennas=3, fingers=1)
    spikes = random_spikes(model, 1)
    pulses = modulate(spikes, 0 * FRAMES, model.hops, model.shape, LINK)
    channel = link_channel(ChannelSettings(paths=1, add_noise=False), model.shape)
    lanes, taps = (
        propagate(pulses, channel, np.random.default_rng(0)),
        channel.draw(60, np.random.default_rng(0)),
    )
    places = 20 * model.shape.chips_per_step + pulses.chips[0, 20, :-1]
    assert np.array_equal(lanes[0, 1, places], taps[0, 0, [0, 1, 2, 0, 1, 2, 0], 0])
    assert (pulses.chips[0, pilot_lag(LINK), :-1] != SILENT).tolist() == [True] * 6 + [False]


def test_a_wide_split_crosses_the_loopback_radio():
    model = split_model(split_neurons=128)
    spikes = random_spikes(model, 0.06)
    channel = link_channel(ChannelSettings(name="none"), model.shape)
    heard = exchange(
        LoopbackRadio(),
        modulate(spikes, 0 * FRAMES, model.hops, model.shape, LINK),
        channel,
        np.random.default_rng(0),
    )
    assert not heard.lost.any() and np.mean(estimates(model, heard.chips) != spikes) < 0.001


def test_the_split_chooses_the_equaliser_and_the_chips_and_a_file_keeps_them():
    model = split_model(split_neurons=128)
    assert (model.shape.equaliser, model.shape.chips_per_step) == ("classical", 133)
    assert Model.from_bytes(model.to_bytes()).shape.model_dump() == model.shape.model_dump()
    assert Architecture(equaliser="classical").chips_per_step == 60
    with pytest.raises(ValidationError, match="at least 133"):
        Architecture(split_neurons=128, chips_per_step=32)
    with pytest.raises(ValidationError, match="needs an antenna for each"):
        Architecture(split_neurons=128, equaliser="hypernetwork")
