"""The pieces of a stream: steps, the counter, others on the air, and listening windows."""

from dataclasses import replace

import numpy as np
import pytest

from testbed.data.settings import Task
from testbed.errors import InputError
from testbed.link.air import arrive, complex_noise, radiate
from testbed.link.signals import Waveform
from testbed.link.standalone.counter import COUNTS, count_of, missed_between, with_counter
from testbed.link.standalone.listening import Listener
from testbed.networks.model import load_model
from testbed.settings import ChannelSettings, LinkSettings
from testbed.streaming.steps import MOST_STEPS, Inputs, SourceTally, in_steps
from testbed.streaming.windows import ALWAYS, STEP, Windows, like_recent_gaps
from testbed.thresholds import Thresholds
from tests.links import pipeline_of
from tests.streams import TRAFFIC, schedule, useless, write_sigmf

TASK = Task(width=4, height=2, step_us=1_000)
SETTING = Thresholds(sense=20, wake=0.641, decide=1, stop=3, packet=10)


def binned(inputs, times, cuts=()):
    tally, pieces = SourceTally(), zip(np.split(inputs, cuts), np.split(times, cuts), strict=True)
    steps = list(in_steps((Inputs(x.astype(np.uint32), t) for x, t in pieces), TASK, tally))
    return np.concatenate([own.spikes.dense(TASK.inputs)[0] for own in steps]), steps, tally


def test_steps_hold_each_active_input_once_however_the_events_are_cut():
    rng = np.random.default_rng(0)
    times = 10**15 + np.cumsum(rng.integers(200, size=3_000) + 9_000_000 * (rng.random(3_000) < 0.001))
    inputs = rng.integers(TASK.inputs, size=len(times))
    expected = np.zeros(((times[-1] - times[0]) // 1_000 + 1, TASK.inputs), bool)
    expected[(times - times[0]) // 1_000, inputs] = True
    for cuts in ((), np.sort(rng.integers(len(times), size=500))):
        dense, steps, tally = binned(inputs, times, cuts)
        assert np.array_equal(dense, expected) and (tally.events, tally.late) == (3_000, 0)
        sizes = [own.spikes.steps for own in steps]
        assert max(sizes) == MOST_STEPS
        assert [own.start_us for own in steps] == (times[0] + 1_000 * np.cumsum([0, *sizes[:-1]])).tolist()


@pytest.mark.parametrize("cuts", [(), (2,), (3,)])
def test_a_late_event_is_counted_in_the_open_step(cuts):
    dense, _, tally = binned(np.arange(4), np.array([0, 2_500, 900, 3_100]), cuts)
    assert np.argwhere(dense).tolist() == [[0, 0], [2, 1], [2, 2], [3, 3]] and tally.late == 1


@pytest.mark.parametrize(
    ("time", "message"), [(100, "backwards by 0.500 s at event 3"), (10**13, "jumps ahead")]
)
def test_a_clock_that_jumps_ends_the_stream_after_the_steps_before_it(time, message):
    steps = in_steps([Inputs(np.zeros(3, np.uint32), np.array([0, 500_000, time]))], TASK, SourceTally())
    before = []
    with pytest.raises(InputError, match=message):
        before.extend(steps)
    assert sum(own.spikes.steps for own in before) == 500


@pytest.fixture(scope="module")
def pipeline():
    return pipeline_of(load_model("nmnist"), LinkSettings(name="standalone"))


def packets(pipeline, count, rng):
    spikes = np.repeat(rng.random((count, 1, pipeline.link.model.split)) < 0.4, 10, axis=1)
    return pipeline.link.modulator.modulate(spikes, np.zeros(count, int))


def hear(pipeline, chips):
    listener = Listener(pipeline, SETTING)
    return listener(chips) + listener.finish()


def test_the_counter_changes_no_answer_and_no_energy_and_is_read_wherever_the_packet_is(pipeline):
    link, rng = pipeline.link, np.random.default_rng(0)
    plain = packets(pipeline, COUNTS, rng)
    counted = replace(plain, chips=with_counter(plain.chips, np.arange(COUNTS), link.modulator.preamble))
    plain = replace(
        plain, chips=np.pad(plain.chips, ((0, 0), (0, counted.chips.shape[1] - plain.chips.shape[1])))
    )
    channel, gains = link.channel(ChannelSettings(snr_db=7)), np.ones(COUNTS, np.float32)
    lanes = [radiate(own, channel, np.random.default_rng(1), gains) for own in (plain, counted)]
    without, within = (hear(pipeline, own.ravel()) for own in lanes)
    assert len(within) > 0.9 * COUNTS
    assert [(own.ready, own.energy) for own in within] == [(own.ready, own.energy) for own in without]
    assert np.array_equal([own.scores for own in within], [own.scores for own in without])

    read = [(own.counter, own.ready // lanes[1].shape[2]) for own in within if own.counter is not None]
    assert len(read) > 0.95 * len(within) and all(counter == sent for counter, sent in read)
    assert sum(own.counter is not None for own in without) <= 2


def test_counters_reveal_misses_across_their_wrap_but_not_across_a_restart():
    for earlier, later in ((0, 1), (0, 5), (254, 257), (255, 256), (700, 900)):
        assert missed_between(count_of(earlier), count_of(later)) == later - earlier - 1
    assert missed_between(77, count_of(0)) == 0


def test_a_packet_that_the_streams_end_cuts_is_counted_and_not_answered(pipeline):
    rng = np.random.default_rng(0)
    chips = arrive(
        packets(pipeline, 1, rng), pipeline.link.channel(ChannelSettings(name="none")), rng, np.ones(1)
    )[0]
    chips += complex_noise(chips.shape, 0.1, rng)
    listener = Listener(pipeline, SETTING)
    assert listener(chips[:-150]) + listener.finish() == [] and listener.cut == 1
    assert len(hear(pipeline, chips)) == 1


def others(pipeline, frames, **channel):
    """What else is on the air of so many empty frames."""
    air = pipeline.link.channel(ChannelSettings(name="none", add_noise=False, **channel))
    nothing = Waveform(np.zeros((frames, 4_000), np.float32), 32, 0, 0)
    return radiate(nothing, air, np.random.default_rng(0), np.ones(frames, np.float32))[:, 0]


def test_bursts_come_at_their_rate_and_level_all_through_a_frame(pipeline):
    power = (
        np.abs(others(pipeline, 400, interference=[{"duration": "1 ms", "per_second": 300, "level_db": -3}]))
        ** 2
    )
    for part in (power[:, :200], power[:, -200:], power):
        assert part.mean() == pytest.approx(0.3 * 0.5, rel=0.25)
    assert (power == 0).mean() == pytest.approx(np.exp(-0.3), abs=0.03)


def test_a_recording_is_heard_in_the_links_band_only(pipeline, tmp_path):
    times = np.arange(40_000) / 20e6
    path = write_sigmf(
        tmp_path / "two", np.exp(2j * np.pi * 5.2e6 * times) + 10 * np.exp(-6e6j * times), 20e6
    )
    heard = others(pipeline, 4, interference=[{"recording": path, "offset_hz": 5e6, "level_db": -10}])
    assert np.mean(np.abs(heard) ** 2) == pytest.approx(0.1, rel=0.05)
    turn = np.angle(np.sum(heard[:, 1:] * heard[:, :-1].conj())) / (2 * np.pi)
    assert turn * pipeline.link.settings.chip_rate == pytest.approx(0.2e6, rel=0.01)
    with pytest.raises(InputError, match="does not hold the link's"):
        others(pipeline, 1, interference=[{"recording": path, "offset_hz": 9.9e6}])


def test_a_neighbours_packets_are_answered_at_its_address_and_not_at_ours(pipeline):
    heard = others(pipeline, 300, neighbours=[{"address": 5, "per_second": 100}])
    heard += complex_noise(heard.shape, 0.1, np.random.default_rng(0))
    theirs = pipeline_of(pipeline.link.model, pipeline.link.at_address(5).settings)
    whole = 300 * 100 * (heard.shape[1] - 900) / pipeline.link.settings.chip_rate
    assert len(hear(theirs, heard.ravel())) == pytest.approx(whole, rel=0.3)
    assert not hear(pipeline, heard.ravel())
    with pytest.raises(InputError, match="own address"):
        others(pipeline, 1, neighbours=[{"address": 0}])


@pytest.mark.parametrize("predictor", [like_recent_gaps, useless])
@pytest.mark.parametrize("traffic", TRAFFIC)
def test_misses_keep_to_their_target_whatever_the_predictor(traffic, predictor):
    count, target = 1_500, 0.05
    missed, longest, awake = schedule(
        TRAFFIC[traffic](count, np.random.default_rng(0)), Windows(target, predictor)
    )
    assert 0.03 < missed <= target + (ALWAYS / STEP + longest) / count < 0.085
    if traffic == "periodic":
        assert awake <= 0.25 if predictor is like_recent_gaps else awake > 0.8
