"""A model with graded spikes, from training to a certificate."""

import numpy as np
import pytest

import host
from host.bench_file import load_config
from testbed.errors import InputError
from testbed.links import Link
from testbed.networks.model import load_model
from testbed.settings import LinkSettings
from tests.host.conftest import QUICK

torch = pytest.importorskip("torch", reason="needs torch: uv sync --extra train")
torch.set_num_threads(1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return host.train(
        tmp_path_factory.mktemp("graded") / "model.npz",
        hold_out=0.2,
        architecture={"spike_bits": 3, "encoder_hidden": 48, "decoder_hidden": 32},
        training={"epochs": 1, "batch_size": 32, "learning_rate": 1.2, "augment": False}
        | {"links": ["ofdm-analog", "ofdm-digital"], "channels": ["none"], "snr_db": [20, 20]},
        link={"frame_steps": 20, "signal_steps": 20, "packet_steps": 10},
    ).model


def test_what_it_learned_through_ofdm_crosses_every_link(model):
    runs = [
        host.dry_run(model=model, npu="native", samples=100, link={"name": name}, channel={"snr_db": 30})
        for name in ("ofdm-digital", "ofdm-analog", "standalone", "label", "ideal")
    ]
    accuracies = [own.accuracy for own in runs]
    assert min(accuracies) > 0.4 and np.ptp(accuracies) < 0.15
    assert all(own.spike_bits == 3 and own.spikes > 0 for own in runs)
    assert host.inspect(model).spike_bits == 3


def test_it_is_certified(model, tmp_path):
    settings = QUICK | {"samples": 200, "twin_samples": 100, "alpha": 0.3, "shortlist": 2}
    result = host.calibrate(model=model, out=tmp_path, link="ofdm-digital", **settings)
    unseen = host.evaluate(result.run)
    assert result.certificate.certified and unseen.set_size < 2
    assert unseen.intervals["loss"][0] < 0.3  # The certificate sits near α, so chance may put the mean above.


def test_ofdm_digital_sends_the_models_bits_or_fewer(model):
    def bits(asked):
        link = Link.of(load_model(model), LinkSettings(name="ofdm-digital", spike_bits=asked))
        return link.modulator.payload.bits

    assert (bits(None), bits(2)) == (3, 2)
    with pytest.raises(InputError, match="have only 3"):
        bits(4)


def test_nir_and_loihi_refuse_it_by_the_layers_name(model, tmp_path):
    with pytest.raises(InputError, match="'output' has graded spikes"):
        host.export_nir(model, tmp_path)
    assert not any(tmp_path.iterdir())
    with pytest.raises(InputError, match="cannot run 'encoder_output'"):
        host.dry_run(model=model, npu="loihi")


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ({"spike_bits": 9}, "spike_bits"),
        ({"spike_bits": 2, "graded": False}, "remove graded"),
        ({"spike_bits": 2, "equaliser": "hypernetwork"}, "not graded"),
    ],
)
def test_settings_that_contradict_it_are_refused(architecture, message):
    with pytest.raises(InputError, match=message):
        load_config(None, {"architecture": architecture})
