import itertools
import math

import numpy as np
import pytest
from scipy.special import log_softmax

from testbed.batches import Stream, generator
from testbed.candidates import PAPER_GRID
from testbed.data.digits import Digits
from testbed.link.channel import link_channel
from testbed.link.gating import NOT_FOUND, gate
from testbed.link.pilots import pilot_trace
from testbed.link.wake_up import wake_trace
from testbed.live import send_live
from testbed.networks.engine import Engine
from testbed.networks.hypernetwork import Hypernetwork
from testbed.networks.model import SHIPPED, load_model
from testbed.outcomes import ALWAYS_ON, Thresholds
from testbed.pipeline import Pipeline, Transmission
from testbed.settings import ChannelSettings, LinkSettings
from testbed.sim import SimRadio
from testbed.twin import Twin
from tests.random_models import SMALL, random_model
from tests.recordings import open_folder, real_nmnist

MODEL, DIGITS = load_model("nmnist"), Digits("Train")
ENGINE, HYPERNETWORK = Engine(MODEL), Hypernetwork(MODEL)
PAPER, SLEEPER = LinkSettings(), LinkSettings(wake_steps=6, combine_paths=True, sleep_again=True)


def radio(name="tdl-a", **settings):
    return SimRadio(link_channel(ChannelSettings(name=name, **settings), MODEL.shape))


def live_receiver(chips, thresholds, link):
    """One frame, a step at a time, keeping only the chips that arrive while a receiver is on."""
    heard, on, expected, pilots, counts = np.zeros_like(chips[None]), set(), set(), None, np.zeros(10)

    def decoded():
        rake = HYPERNETWORK.rake(heard, np.array([0]), np.array([pilots]))
        return ENGINE.decode(*HYPERNETWORK.decoder_inputs(heard, rake))[0]

    energy = 0
    for step in range(60):
        now = slice(32 * step, 32 * step + 32)
        lanes = slice(None) if step in on else 0
        heard[0, lanes, now], energy = chips[lanes, now], energy + (step in on)
        if pilots is not None:
            counts += decoded()[step - pilots - 2]
            if np.diff(np.sort(counts))[-1] >= thresholds.stop:
                break
        elif step - 1 in expected and pilot_trace(heard, MODEL.hops, MODEL.shape)[0, step - 1] >= 0.35:
            pilots, on = step - 1, set(range(60))
        elif wake_trace(heard, MODEL.shape, link)[0, step] >= thresholds.wake:
            if not link.sleep_again:
                on |= set(range(step + 2, 60))
            elif step + 5 < 60:
                on, expected = on | {step + 4, step + 5}, expected | {step + 4}
    if not link.sleep_again and (agreement := pilot_trace(heard, MODEL.hops, MODEL.shape)[0]).max() >= 0.35:
        pilots = agreement.argmax()
        counts = decoded()[: 58 - pilots].sum(axis=0, dtype=float)
    return -log_softmax(counts), energy


@pytest.mark.parametrize(
    ("link", "stops"), [(PAPER, [math.inf]), (SLEEPER, [2, math.inf]), (SLEEPER, [1, 6])]
)
def test_replay_gives_exactly_what_a_live_receiver_gives(link, stops):
    settings = [
        Thresholds(s, w, stop=e) for (s, w), e in itertools.product([(0, 0.3), (40, 0.6), (4, 0.9)], stops)
    ]
    pipeline, sense = Pipeline(MODEL, link, ENGINE), np.array([setting.sense for setting in settings])
    sent = pipeline.transmit(DIGITS.read(np.arange(25)), sense, radio(snr_db=7), np.random.default_rng(0))
    replayed = pipeline.replay(sent, settings)
    assert len({verdict for outcomes in replayed for verdict in outcomes.wake_ups}) >= 3
    for setting, frames, outcomes in zip(settings, sent.frames, replayed, strict=True):
        scores, energy = zip(
            *(live_receiver(sent.capture.chips[frame], setting, link) for frame in frames), strict=True
        )
        assert outcomes.energy.tolist() == list(energy)
        assert outcomes.scores == pytest.approx(np.array(scores), abs=1e-12)


def test_each_distinct_transmission_goes_out_once():
    sense = np.array([0, 0, 4, 60, np.inf])
    sent = Pipeline(MODEL, PAPER, ENGINE).transmit(
        DIGITS.read(np.arange(50)), sense, radio(), np.random.default_rng(0)
    )
    starts = sent.starts[sent.frames]
    assert len(sent.capture.chips) == sum(len(set(own)) for own in starts.T) < 200
    assert (np.diff(starts, axis=0) >= 0).all() and (starts[-1] == 60).all()


def test_a_receiver_that_never_wakes_spends_nothing_and_scores_ln_c():
    pipeline = Pipeline(MODEL, PAPER, ENGINE)
    outcomes = pipeline.live(
        DIGITS.read(np.arange(5)), Thresholds(0, math.inf), radio(), np.random.default_rng(0)
    )
    assert not outcomes.energy.any() and outcomes.scores == pytest.approx(np.full((5, 10), math.log(10)))
    assert outcomes.trial(DIGITS.labels[:5], 10).threshold(0) > math.log(10)


def test_the_twins_tables_are_the_pipelines_outcomes():
    grid, indices = PAPER_GRID._replace(stop=np.array([3, np.inf])), np.arange(120)
    estimates = Twin(MODEL, SLEEPER, ChannelSettings(), DIGITS, indices, 5).estimate(grid)
    pipeline = Pipeline(MODEL, SLEEPER, ENGINE)
    sent = pipeline.transmit(DIGITS.read(indices), grid.sense, radio(), generator(5, Stream.TWIN, 0))
    for index in range(0, estimates.loss.size, 7):
        thresholds, place = estimates.thresholds(index), np.unravel_index(index, estimates.loss.shape)
        (outcomes,) = pipeline.replay(
            Transmission(sent.capture, sent.starts, sent.frames[place[0], None]), [thresholds]
        )
        measured = outcomes.measure(DIGITS.labels[indices], thresholds.decide)
        assert (estimates.loss[place], estimates.objective(10)[place]) == (
            measured.loss,
            measured.objective(10),
        )


def top_1(data, channel):
    indices = np.arange(len(data.labels))
    outcomes = send_live(Pipeline(MODEL, PAPER, ENGINE), radio(channel), data, indices, ALWAYS_ON, 0)
    assert (outcomes.energy == 60).all()
    return outcomes.measure(data.labels, 0).accuracy


def test_the_shipped_model_is_small_and_has_seen_no_embedded_digit():
    assert SHIPPED["nmnist"].stat().st_size < 5e6 and len(MODEL.trained_on) == 48_000
    assert top_1(Digits("Test"), "tdl-a") > 0.93
    assert not np.isin(DIGITS.identify(np.arange(4000))[:, 0], MODEL.trained_on).any()


@pytest.mark.parametrize("channel", ["tdl-a", "tdl-c", "tdl-e", "street-canyon", "none"])
def test_the_shipped_model_reads_97_percent_of_nmnist(channel):
    assert top_1(open_folder(real_nmnist(), "Test"), channel) >= 0.97


@pytest.mark.parametrize("seed", range(6))
def test_pilots_that_are_sought_only_where_implied_gate_as_the_whole_trace_does(seed):
    rng = np.random.default_rng(seed)
    shape = SMALL.model_copy(update={"pilot_steps": 2 + seed % 3})
    link = LinkSettings(sleep_again=True, guard_steps=seed, wake_delay=0, pilot_threshold=0.05)
    model = random_model(rng, shape)
    pipeline = Pipeline(model, link, Engine(model))
    chips = rng.integers(-40, 41, (200, 3, link.frame_steps * shape.chips_per_step, 2), np.int8)
    whole = pipeline.traces(chips)
    thresholds = np.quantile(whole[0], [0.92, 0.99])
    sparse = pipeline.traces(chips, thresholds[0])

    assert np.count_nonzero(sparse[1]) < np.count_nonzero(whole[1]) / 5
    expected = gate(*whole, thresholds, shape.pilot_steps, link)
    assert (expected.pilots != NOT_FOUND).any()
    assert np.array_equal(gate(*sparse, thresholds, shape.pilot_steps, link), expected)
