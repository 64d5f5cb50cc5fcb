from pathlib import Path

import numpy as np
import pytest

import host
from host.runs.rounds import Rounds
from host.runs.run import Run
from host.terminal.summaries import summarise_evaluation
from testbed.errors import InputError
from testbed.networks.ensembles import ensemble_of
from testbed.networks.model import load_model
from tests.host.conftest import QUICK
from tests.random_models import with_layer

AGREEMENT = f"{Path(__file__).parents[2]}/examples/agreement.py:Agreement"


@pytest.fixture(scope="module")
def ensemble():
    """The shipped decoder, beside a copy with noisy weights."""
    model = load_model("nmnist")
    weights = model.decoder.layers[0].synapses[0].weights
    noisy = (weights + np.random.default_rng(0).normal(0, 6, weights.shape)).clip(-127, 127).astype(np.int8)
    return ensemble_of(model, [model.decoder, with_layer(model, "decoder_hidden", weights=noisy).decoder])


def test_an_ensemble_is_certified_with_a_stop_rule_that_reads_its_disagreement(ensemble, tmp_path):
    parts = {"stop_rule": AGREEMENT}
    result = host.calibrate(out=tmp_path, model=ensemble, parts=parts, **QUICK)
    assert (
        result.certificate.certified and result.certificate.measured.set_size < 1.5 and result.report.exists()
    )
    run = Run(tmp_path)
    table = Rounds(run, run.plan()).read(0).tables[0]
    assert table.mean("disagreement", ~table["right"]) > table.mean("disagreement", table["right"]) > 0
    checked = host.evaluate(result, samples=200, confidence=True, parts=parts)
    assert (
        checked.accuracy > 0.8
        and "isotonic" in checked.calibration_errors
        and "Platt" in summarise_evaluation(checked)
    )


def test_members_run_as_lava_processes(ensemble):
    pytest.importorskip("lava")
    result = host.dry_run(model=ensemble, npu="lava", samples=20)
    assert result.spike_mismatches == 0 and result.accuracy > 0.7


@pytest.mark.parametrize("kind", [{"ensemble": "apart", "robust_t": 0.5}, {"ensemble": "posterior"}])
def test_an_ensemble_is_trained_and_carries_on_to_the_same_model(kind, tmp_path):
    pytest.importorskip("torch")
    from tests.host.test_training import TINY

    def stop_in_second_epoch(items, total, description):
        if description.startswith("Epoch 2"):
            raise KeyboardInterrupt
        return items

    settings = TINY | {"recordings": (1, 40), "training": TINY["training"] | kind | {"members": 3}}
    with pytest.raises(KeyboardInterrupt):
        host.train(tmp_path / "broken.npz", track=stop_in_second_epoch, **settings)
    broken, whole = (
        load_model(host.train(tmp_path / name, **settings).model) for name in ("broken.npz", "whole.npz")
    )
    first, second, _ = np.hsplit(whole.decoder.layers[0].synapses[0].weights, 3)
    assert broken.digest() == whole.digest() and whole.members == 3 and (first != second).mean() > 0.5
    with pytest.raises(InputError, match="cannot be fine-tuned"):
        host.train(tmp_path / "again.npz", start_from=tmp_path / "whole.npz")
