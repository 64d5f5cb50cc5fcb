import pytest

import host
from testbed.errors import InputError
from testbed.networks.model import load_model

pytest.importorskip("torch", reason="needs torch: uv sync --extra train")

TINY = {
    "architecture": {"encoder_hidden": 64, "decoder_hidden": 48, "hyper_hidden": [16], "tx_antennas": 6},
    "training": {"epochs": 2, "batch_size": 32, "augment": False},
}


def test_a_trained_model_calibrates_on_what_it_has_not_seen(tmp_path):
    trained = host.train(tmp_path / "model.npz", recordings=(1, 2000), **TINY)
    certificate = host.calibrate(
        out=tmp_path / "run", model=trained.model, npu="native", alpha=0.3
    ).certificate
    assert certificate.left_out["trained_on"] == trained.samples
    assert certificate.certified and certificate.measured.set_size < 3
    with pytest.raises(InputError, match="never overwritten"):
        host.train(trained.model, **TINY)


def test_interrupted_training_carries_on_to_the_same_model(tmp_path):
    def stop_in_second_epoch(items, total, description):
        if description.startswith("Epoch 2"):
            raise KeyboardInterrupt
        return items

    with pytest.raises(KeyboardInterrupt):
        host.train(tmp_path / "broken.npz", recordings=(1, 100), track=stop_in_second_epoch, **TINY)
    with pytest.raises(InputError, match="other data or settings"):
        host.train(tmp_path / "broken.npz", recordings=(1, 90), **TINY)
    phases = []
    host.train(
        tmp_path / "broken.npz",
        recordings=(1, 100),
        track=lambda x, _, name: phases.append(name) or x,
        **TINY,
    )
    host.train(tmp_path / "whole.npz", recordings=(1, 100), **TINY)
    assert phases[1:] == ["Epoch 2 of 2"]
    assert load_model(tmp_path / "broken.npz").digest() == load_model(tmp_path / "whole.npz").digest()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken.npz", "whole.npz"]
