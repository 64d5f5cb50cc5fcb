import re
import resource

import numpy as np
import pytest

import host
from testbed.errors import BenchError, InputError
from testbed.networks.model import load_model
from tests.host.conftest import QUICK
from tests.manual import commands, follow, link_examples, passage
from tests.recordings import write_part

torch = pytest.importorskip("torch", reason="needs torch: uv sync --extra train")
torch.set_num_threads(1)  # These networks are tiny, and torch's threads crawl on a busy machine.

TINY = {
    "architecture": {"encoder_hidden": 64, "decoder_hidden": 48, "hyper_hidden": [16], "tx_antennas": 6},
    "training": {"epochs": 2, "batch_size": 32, "augment": False},
}


def test_the_tutorial_on_data_trains_calibrates_and_evaluates_in_blocks(tmp_path, monkeypatch):
    link_examples(tmp_path)
    monkeypatch.chdir(tmp_path)
    write, *others = commands(passage("data", "## From files to a certificate", "## Samples and recordings"))
    printed = " ".join(follow([f"{write} 700", *others]).split())
    assert "on average over recordings" in printed and "within the limit" in printed
    assert float(re.findall(r"held ([\d.]+) classes", printed)[-1]) < 2
    shape = load_model("shapes.npz").shape
    assert (shape.width, shape.height, shape.inputs, shape.step_us) == (96, 64, 768, 5_000)
    assert shape.class_names == ("down", "left", "right", "up")
    with pytest.raises(InputError, match="never overwritten"):
        host.train("shapes.npz", **TINY)

    bench = {"data": "shapes", "model": "shapes.npz", "npu": "native", "alpha": 0.2}
    assert host.calibrate(plan_only=True, clips={"cut_us": 190_000}, **bench).plan.left_out["trained_on"]

    # No bench file: the model remembers how clips are cut.
    # At γ = 10, naming all four classes costs the paper's receiver less than listening does.
    paper = host.calibrate(method="paper", gamma=100, **bench)
    for result in host.resume("runs/shapes"), paper:
        assert result.plan.samples == 3 * result.plan.blocks and result.certificate.certified
        assert f"trained on {result.plan.left_out['trained_on']:,} samples" in printed
        assert "on average over recordings" in result.certificate.conditions["Averages"]
    with pytest.raises(InputError, match="30 recordings cannot certify"):
        host.calibrate(samples=30, **bench)


def test_a_trained_model_knows_its_samples_once_they_are_trimmed(tmp_path):
    root = write_part(tmp_path / "data", "Train", 150)
    model = host.train(tmp_path / "model.npz", data=root, **TINY).model
    for file in root.glob("Train/*/*"):
        file.write_bytes(file.read_bytes()[:-50])
    with pytest.raises(InputError, match="edited copies"):
        host.calibrate(data=root, model=model, out=tmp_path / "run")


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


def test_two_trainings_cannot_share_one_model_file(tmp_path):
    out = tmp_path / "model.npz"

    def intrude(items, total, description):
        if description.startswith("Epoch 2"):
            with pytest.raises(InputError, match="Another command is making"):
                host.train(out, recordings=(1, 40), **TINY)
            out.write_bytes(b"copied here meanwhile")
        return items

    with pytest.raises(InputError, match="never overwritten"):
        host.train(out, recordings=(1, 40), track=intrude, **TINY)
    assert out.read_bytes() == b"copied here meanwhile"
    out.unlink()
    assert host.train(out, recordings=(1, 40), **TINY).accuracy is None  # No epoch was lost.


def test_a_full_disk_is_explained_and_the_last_checkpoint_stays(tmp_path):
    out, limits = tmp_path / "model.npz", resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(items, total, description):
        yield from items
        if description.startswith("Epoch 2"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))

    try:
        with pytest.raises(BenchError, match=r"Cannot write .*checkpoint: File too large"):
            host.train(out, recordings=(1, 40), track=fill_disk, **TINY)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz.checkpoint"]
    assert host.train(out, recordings=(1, 40), **TINY).model.exists()


def test_a_convolutional_and_recurrent_model_with_a_wide_split_learns_and_is_certified(tmp_path):
    bench = tmp_path / "bench.toml"
    bench.write_text("""
        [architecture]
        encoder_layers = [{ pool = 2 }, { channels = 4, stride = 2 }, { neurons = 48, kind = "cuba-lif" }]
        split_neurons = 24
        decoder_layers = [{ neurons = 32, recurrent = true }]
        [training]
        epochs = 3
        batch_size = 24
        learning_rate = 2
        augment = false
    """)
    trained = host.train(tmp_path / "model.npz", bench, recordings=(1, 1_000))
    model = load_model(trained.model)
    assert [layer.shape for layer in model.encoder.layers] == [(4, 9, 9), (48,), (24,)]
    assert model.decoder.layers[0].recurrent and not model.hyper_weights
    result = host.calibrate(bench, out=tmp_path / "run", model=trained.model, alpha=0.3, **QUICK)
    assert result.certificate.certified and host.evaluate(tmp_path / "run", samples=200).accuracy > 0.25


def test_fine_tuning_starts_from_the_models_weights_and_remembers_what_it_has_seen(tmp_path):
    root = write_part(tmp_path / "data", "Train", 150)
    sized = TINY | {"architecture": TINY["architecture"] | {"width": 34, "height": 34}}
    first = host.train(tmp_path / "first.npz", data=root, seed=1, **sized).model
    again = host.train(tmp_path / "again.npz", data=root, start_from=first, training={"epochs": 1})
    before, after = load_model(first), load_model(again.model)
    assert again.samples == 120 and np.array_equal(before.trained_on, after.trained_on)
    old, new = (model.encoder.layers[0].synapses[0].weights.astype(int) for model in (before, after))
    assert np.abs(new - old).max() <= 1

    elsewhere = host.train(tmp_path / "other.npz", start_from=first, recordings=(1_001, 1_600)).model
    moved = load_model(elsewhere)
    assert set(moved.trained_on) > set(before.trained_on)
    assert (moved.encoder.layers[0].synapses[0].weights != old).any()
    for file in root.glob("Train/*/*"):
        file.write_bytes(file.read_bytes()[:-50])
    with pytest.raises(InputError, match="edited copies"):
        host.calibrate(data=root, model=elsewhere, out=tmp_path / "run")
    with pytest.raises(InputError, match="fine-tuning changes only weights"):
        host.train(tmp_path / "wider.npz", start_from=first, architecture={"encoder_hidden": 65})
