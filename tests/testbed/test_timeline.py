import numpy as np
import pytest

from testbed.data.digits import Digits
from testbed.link.decision import log_loss
from testbed.networks.model import load_model
from testbed.settings import LinkSettings
from testbed.timeline import follow
from tests.links import pipeline_of, setting, transmit


@pytest.mark.parametrize("sleep_again", [False, True])
def test_a_timeline_shows_the_energy_and_answer_that_were_counted(sleep_again):
    data, rng, kinds = Digits("Test"), np.random.default_rng(0), set()
    pipeline = pipeline_of(
        load_model("nmnist"), LinkSettings(name="paper", wake_steps=3, sleep_again=sleep_again)
    )
    for sample in range(0, 1_000, 25):
        for own in (setting(0, 0.3, 2, 3), setting(16, 0.55, 1), setting(-np.inf, -np.inf, 3, 2)):
            sent, rows = transmit(pipeline, data, [sample], [own], rng, snr_db=6)
            (table,), frame = pipeline.replay(sent, rows, [own]), follow(pipeline, sent.example, own)
            assert frame.on.sum() == table["energy"][0]
            assert np.array_equal(log_loss(frame.spikes[-1:]), table["scores"])
            assert not np.diff(frame.spikes, axis=0, prepend=0)[~frame.on].any()
            kinds.add(int(table["wake_ups"][0]))
    assert len(kinds) >= 4
