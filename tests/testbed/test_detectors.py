import itertools

import numpy as np
import pytest
from scipy.stats import binom, gamma

from testbed.data.events import Events
from testbed.errors import InputError
from testbed.link.channel import link_channel
from testbed.link.gating import gate, judge_wake_ups
from testbed.link.pilots import pilot_trace
from testbed.link.sensing import cusum, observe, start_steps
from testbed.link.signals import SILENT
from testbed.link.wake_up import wake_trace
from testbed.link.waveform import modulate, wake_code
from testbed.networks.model import load_model
from testbed.networks.settings import Architecture
from testbed.parts import NOT_FOUND
from testbed.path import SimRadio
from testbed.settings import ChannelSettings, LinkSettings
from testbed.table import WAKE_UPS
from tests.links import exchange

SHAPE, HOPS = Architecture(), load_model("nmnist").hops
PAPER, SLEEPER = LinkSettings(name="paper"), LinkSettings(name="ideal")


def pulses(starts, link, spiking=False):
    spikes = np.full((len(starts), 55 - link.wake_steps, 10), spiking)
    return modulate(spikes, np.array(starts), HOPS, SHAPE, link)


def heard(starts, link, **channel):
    fading = link_channel(ChannelSettings(**channel), SHAPE)
    return exchange(SimRadio(), pulses(starts, link), fading, np.random.default_rng(0)).chips


def repeated(frames, pixels, times):
    return Events(
        np.tile(np.uint16(pixels), frames),
        np.tile(np.int32(times), frames),
        np.arange(frames + 1) * len(pixels),
    )


def test_the_signal_is_binned_from_a_uniform_onset_with_noise_around_it():
    events = repeated(400, [5, 5, 9, 5, 7, 8], [0, 7_499, 7_499, 7_500, 299_999, 300_000])
    frames = observe(events, SHAPE, PAPER, np.random.default_rng(0)).dense(SHAPE.inputs)
    onsets = (frames.sum(axis=2) < 10).argmax(axis=1)
    assert set(onsets) == set(range(20))
    signal = (np.arange(60) >= onsets[:, None]) & (np.arange(60) < onsets[:, None] + 40)
    assert all(
        np.argwhere(own).tolist() == [[0, 5], [0, 9], [1, 5], [39, 7]]
        for own in frames[signal].reshape(400, 40, -1)
    )
    noise = frames[~signal]
    assert noise.mean() == pytest.approx(0.02, rel=0.01) and noise.mean(axis=0).std() < 0.0018


def test_cusum_is_the_textbook_recursion():
    counts, statistic, expected = np.random.default_rng(0).binomial(100, 0.15, 50), 0.0, []
    for count in counts:
        statistic = max(0, statistic + binom.logpmf(count, 100, 0.2) - binom.logpmf(count, 100, 0.1))
        expected.append(statistic)
    assert cusum(counts[None], 100, 0.1, 0.2)[0] == pytest.approx(expected, abs=1e-9)
    trace = np.array([[0, 0, 3, 1, 5.0]])
    assert start_steps(trace, np.array([-np.inf, 0, 3, 5, np.inf])).ravel().tolist() == [0, 2, 4, 5, 5]


@pytest.mark.parametrize("threshold", [0, 2, 4])
def test_cusum_false_alarms_are_binomial_tails(threshold):
    link = LinkSettings(frame_steps=1001, signal_steps=1)
    counts = observe(repeated(100, [], []), SHAPE, link, np.random.default_rng(0)).counts()
    alarms = cusum(counts[counts > 0][:, None], 2312, 0.02, 0.026) > threshold
    k = np.arange(200)
    rate = binom.pmf(k, 2312, 0.02)[
        binom.logpmf(k, 2312, 0.026) - binom.logpmf(k, 2312, 0.02) > threshold
    ].sum()
    assert abs(alarms.mean() - rate) < 4 * np.sqrt(rate / len(alarms))


@pytest.mark.parametrize(
    ("link", "threshold"), [(PAPER, 0.3), (PAPER, 0.5), (SLEEPER, 0.35), (SLEEPER, 0.45)]
)
def test_wake_up_false_alarms_have_their_closed_form(link, threshold):
    alarms = wake_trace(heard([60] * 1000, link)[:, 0], SHAPE, link)[:, link.wake_steps :] >= threshold
    rate = gamma.sf(threshold**2, 6 if link.combine_paths else 1, scale=0.1 / link.wake_steps)
    assert alarms.mean() == pytest.approx(rate, abs=4 * np.sqrt(rate / alarms.size) + 0.02 * rate)


@pytest.mark.parametrize("link", [PAPER, SLEEPER])
def test_a_unit_path_reads_one_at_the_last_pulse_and_little_before(link):
    trace = wake_trace(heard([10], link, name="none", snr_db=100)[:, 0], SHAPE, link)[0]
    assert trace[9 + link.wake_steps] == 1 and not trace[:10].any()
    assert np.sort(trace)[-2] <= (0 if link is PAPER else 1 / 6)


def test_a_receiver_hears_at_most_half_of_another_address():
    links = [SLEEPER.model_copy(update={"wake_address": address}) for address in range(5)]
    for sender, receiver in itertools.permutations(links, 2):
        assert wake_trace(heard([10], sender, name="none", snr_db=100)[:, 0], SHAPE, receiver).max() <= 0.5
    with pytest.raises(InputError, match="addresses"):
        wake_code(SHAPE, LinkSettings(name="paper", wake_address=200))


def test_pilots_read_one_where_they_are_and_nothing_elsewhere():
    trace = pilot_trace(heard([10] * 500, PAPER), HOPS, SHAPE).mean(axis=0)
    assert trace[15] == pytest.approx(1, abs=0.15) and np.abs(np.delete(trace, 15)).max() < 0.02


def test_a_receiver_that_may_stop_early_cannot_wait_for_better_pilots():
    wake, pilots = np.ones((1, 60)), np.zeros((1, 60))
    pilots[0, [9, 15]] = 0.5, 1
    links = PAPER, LinkSettings(name="paper", stop_early=True)
    assert [gate(wake > 0, pilots, 2, link).found.item() for link in links] == [15, 9]


def test_a_frame_is_wake_up_guard_pilots_and_data_cut_at_its_end():
    sent = (pulses([10, 59, 60], PAPER, spiking=True).chips != SILENT).astype(int)
    assert sent[0, :, -1].nonzero()[0].tolist() == [10, 11]
    assert sent[0, :, :-1].sum(axis=1).tolist() == [0] * 15 + [10] * 45
    assert sent[1:].sum(axis=(1, 2)).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("sleeps", "firings", "pilots", "idle", "verdict"),
    [
        (False, [11], 15, 2, "on_time"),
        (False, [3], 15, 10, "false"),
        (False, [13], 15, 0, "on_time"),
        (False, [14], NOT_FOUND, 44, "late"),
        (False, [59], NOT_FOUND, 0, "late"),
        (False, [], NOT_FOUND, 0, "missed"),
        (True, [11, 30], 15, 0, "on_time"),
        (True, [3, 4, 11], 15, 3, "false"),
        (True, [10, 11], 15, 1, "false"),
        (True, [3, 30, 58], NOT_FOUND, 4, "missed"),
    ],
)
def test_gating_of_a_frame_sensed_at_step_10(sleeps, firings, pilots, idle, verdict):
    link, wake, found = LinkSettings(name="paper", sleep_again=sleeps), np.zeros((1, 60)), np.zeros((1, 60))
    wake[0, firings], found[0, 15] = 0.5, 1
    gated = gate(wake > 0, found, 2, link)
    assert (gated.found.item(), gated.idle.item()) == (pilots, idle)
    assert WAKE_UPS[judge_wake_ups(np.array([10]), gated.fired, gated.found, link).item()] == verdict
