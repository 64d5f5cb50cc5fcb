import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from testbed.calibration.scaling import calibration_errors
from testbed.errors import InputError
from testbed.link.decision import log_loss
from testbed.link.members import MeanLogLoss, disagreement
from testbed.networks.engine import Engine
from testbed.networks.ensembles import ensemble_of
from testbed.networks.model import Model
from testbed.networks.settings import TrainingSettings
from tests.random_models import SMALL, random_model, with_layer


def three_members(rng):
    model = random_model(rng)
    shuffled = (rng.permutation(model.decoder.layers[0].synapses[0].weights, axis=1) for _ in range(3))
    return [with_layer(model, "decoder_hidden", weights=weights) for weights in shuffled]


def test_each_member_gives_the_spikes_that_it_gives_alone():
    members = three_members(rng := np.random.default_rng(0))
    whole = Model.from_bytes(ensemble_of(members[0], [own.decoder for own in members]).to_bytes())
    inputs, gains = (
        rng.integers(64, size=(5, 20, 3), dtype=np.int16),
        rng.integers(127, size=(5, 21), dtype=np.int16),
    )
    alone = [Engine(own).decode(inputs, gains) for own in members]
    assert whole.members == 3 and not np.array_equal(alone[0], alone[1])
    assert np.array_equal(Engine(whole).decode(inputs, np.tile(gains, 3)), np.concatenate(alone, axis=2))
    with pytest.raises(InputError, match="one decoder"):
        ensemble_of(whole, [whole.decoder] * 2)
    with pytest.raises(ValueError, match="4 classes"):
        replace(whole, header=members[0].header).check()


def test_the_mean_beats_the_average_member_and_disagreement_is_the_mutual_information():
    counts = np.random.default_rng(0).poisson(3, (50, 4, 10)).astype(np.float32)
    scores = MeanLogLoss().scores(counts, None)
    assert np.exp(-scores) == pytest.approx(softmax(counts, axis=2).mean(axis=1), rel=1e-5)
    assert (scores <= log_loss(counts.reshape(-1, 10)).reshape(counts.shape).mean(axis=1)).all()
    unsure, opposed = np.zeros((2, 2)), 900 * np.eye(2)
    assert disagreement(np.array([unsure, opposed])) == pytest.approx([0, math.log(2)])


def test_a_wrong_label_has_a_bounded_cost_under_the_robust_loss():
    torch = pytest.importorskip("torch")
    from testbed.networks.losses import robust_loss

    logs = torch.tensor([[0.2, 0.3], [1e-20, 1e-20]]).log()
    assert robust_loss(logs, 0.5).tolist() == pytest.approx([1, 2])
    assert robust_loss(logs, 1).tolist() == pytest.approx([math.log(4), 20 * math.log(10)])


def test_synaptic_members_spread_as_the_device_does_and_a_posterior_without_data_is_the_prior():
    torch = pytest.importorskip("torch")
    from testbed.networks.differentiable_ensemble import PRIOR_SPREAD, DifferentiableEnsemble

    def spread(ensemble):
        weights = np.array([own.layers[1].synapses[0].weights for own in ensemble.members()], float)
        return weights.var(axis=0, ddof=1).mean() ** 0.5

    decoder = random_model(rng := np.random.default_rng(0), SMALL).decoder
    settings = TrainingSettings(members=8, ensemble="synaptic", weight_noise=6)
    assert spread(DifferentiableEnsemble(decoder, settings, rng)) == pytest.approx(6, rel=0.1)
    posterior = DifferentiableEnsemble(decoder, settings.model_copy(update={"ensemble": "posterior"}), rng)
    optimiser = torch.optim.Adam(posterior.parameters(), 2.0)
    for _ in range(200):
        optimiser.zero_grad()
        posterior.penalty(1).backward()
        optimiser.step()
    assert spread(posterior) == pytest.approx(PRIOR_SPREAD, rel=0.1) and posterior.penalty(1) < 0.01


def test_every_scaling_mends_an_overconfident_decoder():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (8_000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = log_loss(np.float32(3 * logits))
    scores[:100] = np.nan
    errors = calibration_errors(scores, labels)
    assert errors.pop("unscaled") > 0.15 and max(errors.values()) < 0.04
    assert list(errors) == ["temperature", "platt", "isotonic"]
    assert calibration_errors(scores, scores.argmin(axis=1))["platt"] == 0
