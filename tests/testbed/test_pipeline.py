import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

from testbed.batches import Stream, batch_size, generator
from testbed.data.digits import Digits
from testbed.data.events import Events
from testbed.link.gating import gate
from testbed.link.pilots import pilot_trace
from testbed.link.wake_up import wake_trace
from testbed.links import fit_examples
from testbed.live import send_live
from testbed.networks.engine import Engine
from testbed.networks.hypernetwork import Hypernetwork
from testbed.networks.model import SHIPPED, load_model
from testbed.parts import NOT_FOUND
from testbed.settings import ChannelSettings, LinkSettings
from testbed.thresholds import combinations
from testbed.twin import Twin
from tests.links import path_of, pipeline_of, setting, transmit
from tests.random_models import SMALL, random_model
from tests.recordings import open_folder, real_nmnist

MODEL, DIGITS = load_model("nmnist"), Digits("Train")
ENGINE, HYPERNETWORK = Engine(MODEL), Hypernetwork(MODEL)
PAPER, SLEEPER = LinkSettings(name="paper"), LinkSettings(name="ideal", answers_asleep=True)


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
            if np.diff(np.sort(counts))[-1] >= thresholds["stop"]:
                break
        elif step - 1 in expected and pilot_trace(heard, MODEL.hops, MODEL.shape)[0, step - 1] >= 0.35:
            pilots, on = step - 1, set(range(60))
        elif wake_trace(heard[:, 0], MODEL.shape, link)[0, step] >= thresholds.wake:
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
    pipeline, pairs = pipeline_of(MODEL, link), [(0, 0.3), (40, 0.6), (4, 0.9)]
    settings = [setting(s, w, stop=e) for (s, w), e in itertools.product(pairs, stops)]
    sent, rows = transmit(pipeline, DIGITS, np.arange(25), settings, np.random.default_rng(0), snr_db=7)
    replayed = pipeline.replay(sent, rows, settings)
    assert len({verdict for table in replayed for verdict in table["wake_ups"]}) >= 3
    for own, frames, table in zip(
        settings, np.repeat(sent.frames, len(stops), axis=0), replayed, strict=True
    ):
        scores, energy = zip(
            *(live_receiver(sent.capture.chips[frame], own, link) for frame in frames), strict=True
        )
        assert table["energy"].tolist() == list(energy)
        assert table["scores"] == pytest.approx(np.array(scores), abs=1e-12)


def test_each_distinct_transmission_goes_out_once():
    settings = [setting(sense, 0) for sense in (0, 0.001, 4, 60, np.inf)]
    sent, _ = transmit(pipeline_of(MODEL, PAPER), DIGITS, np.arange(50), settings, np.random.default_rng(0))
    starts = sent.starts[sent.frames]
    assert len(sent.capture.chips) == sum(len(set(own)) for own in starts.T) < 200
    assert (np.diff(starts, axis=0) >= 0).all() and (starts[-1] == 60).all()


def test_a_receiver_that_never_wakes_spends_nothing_and_scores_ln_c():
    pipeline = pipeline_of(MODEL, PAPER)
    table = send_live(pipeline, path_of(pipeline), DIGITS, np.arange(5), setting(0, math.inf), 0)
    assert not table["energy"].any() and table["scores"] == pytest.approx(np.full((5, 10), math.log(10)))


def test_the_twins_tables_are_the_pipelines():
    pipeline, indices = pipeline_of(MODEL, LinkSettings(name="paper", sleep_again=True)), np.arange(120)
    grid = replace(pipeline.link.grid(coarse=True), decision=combinations({"stop": [3, np.inf]}))
    simulation = Twin(pipeline.link, ChannelSettings(), DIGITS, indices, 5).simulate(grid)
    places = list(np.ndindex(simulation.estimates.loss.shape))[::7]
    settings = list(map(grid.setting, places))
    sent, rows = transmit(pipeline, DIGITS, indices, settings, generator(5, Stream.TWIN, 0))
    for place, table in zip(places, pipeline.replay(sent, rows, settings), strict=True):
        assert simulation.estimates.means(place) == table.means()
        twins = simulation.table(place, rows["signal"])
        assert all(np.array_equal(twins[name], table[name], True) for name in ("sets", "energy", "latency"))


def test_settings_that_stop_together_share_a_reading_and_get_what_they_would_alone():
    pipeline = pipeline_of(MODEL, LinkSettings(name="ideal"))
    settings = [setting(4, 0.4) | {"stop": stop} for stop in (1, 2, 15, 100, np.inf)]
    sent, rows = transmit(pipeline, DIGITS, np.arange(40), settings, np.random.default_rng(0))
    readings = pipeline.receive(sent.capture, pipeline.link.grid_of(settings)).readings
    assert (readings[3] == readings[4]).all() and (readings[0] != readings[4]).any()
    for own, shared in zip(settings, pipeline.replay(sent, rows, settings), strict=True):
        (alone,) = pipeline.replay(sent, rows, [own])
        assert all(np.array_equal(alone[name], shared[name], True) for name in ("scores", "energy"))


def test_batches_are_smaller_for_many_classes_and_for_data_that_is_busier_than_the_model_expects():
    class Busy:
        labels = np.zeros(1_000, int)

        def read(self, indices):
            return Events.of([(np.zeros(400_000), np.zeros(400_000))] * len(indices))

    assert batch_size(MODEL, PAPER, DIGITS) == 250
    assert batch_size(MODEL, PAPER, Busy()) == len(fit_examples(Busy(), np.arange(1_000))) == 50
    many = random_model(np.random.default_rng(0), SMALL.model_copy(update={"classes": 1_000}))
    assert batch_size(many, PAPER, DIGITS) == 50


def top_1(data, channel, model=MODEL):
    pipeline, indices = pipeline_of(model, PAPER), np.arange(len(data.labels))
    table = send_live(pipeline, path_of(pipeline, name=channel), data, indices, pipeline.link.always_on(), 0)
    assert (table["energy"] == 60).all()
    return table.mean("right")


@pytest.mark.parametrize(("name", "samples"), [("nmnist", 96_000), ("nmnist-plain", 48_000)])
def test_the_shipped_model_is_small_and_has_seen_no_embedded_digit(name, samples):
    model = load_model(name)
    assert SHIPPED[name].stat().st_size < 5e6 and len(model.trained_on) == samples
    assert top_1(Digits("Test"), "tdl-a", model) > 0.93
    assert not np.isin(DIGITS.identify(np.arange(4000))[:, 0], model.trained_on).any()


@pytest.mark.parametrize("channel", ["tdl-a", "tdl-c", "tdl-e", "street-canyon", "none"])
def test_the_plain_model_reads_97_percent_of_nmnist(channel):
    assert top_1(open_folder(real_nmnist(), "Test"), channel, load_model("nmnist-plain")) >= 0.97


def test_turning_shapes_away_costs_the_default_model_little_accuracy():
    assert top_1(open_folder(real_nmnist(), "Test"), "tdl-a") >= 0.965


@pytest.mark.parametrize("seed", range(6))
def test_pilots_that_are_sought_only_where_implied_gate_as_the_whole_trace_does(seed):
    rng = np.random.default_rng(seed)
    shape = SMALL.model_copy(update={"pilot_steps": 2 + seed % 3})
    link = LinkSettings(name="paper", sleep_again=True, guard_steps=seed, wake_delay=0, pilot_threshold=0.05)
    model = random_model(rng, shape)
    parts = pipeline_of(model, link).link
    chips = rng.integers(-40, 41, (200, 3, link.frame_steps * shape.chips_per_step, 2), np.int8)
    wake, _ = parts.wake_up.measure(chips[:, 0], None)
    low, high = (wake >= level for level in np.quantile(wake, [0.92, 0.99]))
    whole, sparse = parts.demodulator.search(chips, None), parts.demodulator.search(chips, low)

    assert np.count_nonzero(sparse) < np.count_nonzero(whole) / 5
    assert (gate(low, whole, shape.pilot_steps, link).found != NOT_FOUND).any()
    for alarms in (low, high):
        assert np.array_equal(*(gate(alarms, trace, shape.pilot_steps, link) for trace in (sparse, whole)))
