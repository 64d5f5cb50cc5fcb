import numpy as np
import pytest

from testbed.data.digits import Digits
from testbed.link.channel import link_channel
from testbed.link.decision import log_loss
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.outcomes import Thresholds
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings
from testbed.sim import SimRadio
from testbed.timeline import follow


@pytest.mark.parametrize("sleep_again", [False, True])
def test_a_timeline_shows_the_energy_and_answer_that_were_counted(sleep_again):
    model, data, rng = load_model("nmnist"), Digits("Test"), np.random.default_rng(0)
    pipeline = Pipeline(model, LinkSettings(wake_steps=3, sleep_again=sleep_again), Engine(model))
    radio = SimRadio(link_channel(ChannelSettings(snr_db=6), model.shape))
    settings = [Thresholds(0, 0.3, 2, 3), Thresholds(16, 0.55, 1), Thresholds(-np.inf, -np.inf, 3, 2)]
    kinds = set()
    for sample in range(0, 1_000, 25):
        sent = pipeline.transmit(data.read(np.array([sample])), np.array([0, 16, -np.inf]), radio, rng)
        for row, outcomes in enumerate(pipeline.replay(sent, settings)):
            frame = follow(pipeline, sent.example, row, settings[row])
            assert frame.on.sum() == outcomes.energy[0]
            assert np.array_equal(log_loss(frame.spikes[-1].astype(np.int16)), outcomes.scores[0])
            assert np.array_equal(frame.answer, np.flatnonzero(outcomes.scores[0] <= settings[row].decide))
            assert not np.diff(frame.spikes, axis=0, prepend=0)[~frame.on].any()
            if (start := sent.starts[sent.frames[row, 0]]) < 50:
                assert frame.impulses["wake-up"][0].astype(int).tolist() == [start, start + 1, start + 2]
                assert len(frame.impulses["pilots"][0]) == model.shape.pilot_steps * model.shape.tx_antennas
            kinds.add(int(outcomes.wake_ups[0]))
    assert len(kinds) >= 4
