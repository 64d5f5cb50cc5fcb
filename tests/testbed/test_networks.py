import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from testbed.data.digits import Digits
from testbed.errors import InputError
from testbed.link.sensing import observe
from testbed.networks.engine import Engine
from testbed.networks.hypernetwork import Hypernetwork
from testbed.networks.model import Model, load_model
from testbed.settings import LinkSettings
from tests.random_models import random_model, spike_trains


def test_no_result_depends_on_the_batch():
    rng = np.random.default_rng(0)
    model = random_model(rng)
    engine, hypernetwork = Engine(model), Hypernetwork(model)
    dense, chips = rng.random((11, 18, 60)) < 0.2, rng.integers(-127, 128, (11, 3, 240, 2), np.int8)

    def run(frames):
        decoded = engine.decode(*hypernetwork.decoder_inputs(chips, hypernetwork.rake(chips, frames, frames)))
        return np.concatenate([engine.encode(spike_trains(dense[frames])), decoded], axis=2)

    assert np.array_equal(run(np.arange(11)), np.concatenate([run(np.array([frame])) for frame in range(11)]))


def test_silent_pilots_give_default_factors_that_pass_nothing():
    silence, first = np.zeros((1, 3, 64, 2), np.int8), np.array([0])
    rake = Hypernetwork(load_model("nmnist")).rake(silence, first, first)
    assert not rake.fingers.any() and (rake.gains == 64).all()


def test_a_model_survives_its_file():
    model = random_model(np.random.default_rng(0))
    assert (
        Model.from_bytes(model.to_bytes()).digest()
        == model.digest()
        != replace(model, hops=model.hops[::-1]).digest()
    )


def test_a_converted_model_keeps_its_digest_until_it_is_changed():
    with zipfile.ZipFile(Path(__file__).parents[1] / "fixtures" / "format-1.zip") as runs:
        model = Model.from_bytes(runs.read("model.npz"))
        released = json.loads(runs.read("replay/certificate.json"))["model"]
    assert Model.from_bytes(model.to_bytes()).digest() == model.digest() == released
    changed = replace(model, trained_on=model.trained_on[1:])
    assert Model.from_bytes(changed.to_bytes()).digest() == changed.digest() != model.digest()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: m.to_bytes()[:-200], "damaged"),
        (lambda m: b"", "damaged"),
        (lambda m: replace(m, hops=m.hops + 12).to_bytes(), "hop code"),
        (
            lambda m: replace(
                m, hyper_weights=m.hyper_weights | {"estimator": np.zeros((2, 2), np.int8)}
            ).to_bytes(),
            "estimator",
        ),
        (lambda m: replace(m, header=m.header.model_copy(update={"format": 3})).to_bytes(), "Upgrade"),
    ],
)
def test_a_bad_model_is_refused(spoil, message):
    with pytest.raises(InputError, match=message):
        Model.from_bytes(spoil(random_model(np.random.default_rng(0))))


def test_events_of_a_larger_sensor_never_reach_the_kernels():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="more than the model's 60 inputs"):
        observe(Digits("Test").read(np.arange(2)), random_model(rng).shape, LinkSettings(), rng)
