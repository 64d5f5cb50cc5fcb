"""`testbed import`, and which samples an imported network may be tested on."""

import shutil

import nir
import numpy as np
import pytest
from click.testing import CliRunner

import host
from host.bench_file import load_config
from host.cli import main
from host.datasets import open_data
from host.unseen import calibration_samples
from testbed.batches import untracked
from testbed.data.digits import Digits
from testbed.errors import InputError
from testbed.link.sensing import observe
from testbed.networks.engine import Engine
from testbed.networks.model import GAIN_UNIT, load_model
from testbed.settings import LinkSettings
from tests.host.conftest import ONE_PROMISE, strict_json
from tests.recordings import as_pairs, real_nmnist, write_part

SMALL = {"radio": "sim", "npu": "native", "alpha": 0.4, "shortlist": 2, "promise": ONE_PROMISE}


def small_graph(*shape, outputs=10, leaky=False):
    rng, inputs, ones = np.random.default_rng(0), np.prod(shape), np.ones(16)
    return nir.NIRGraph.from_list(
        nir.Flatten(np.array(shape), 0),
        nir.Linear(rng.normal(0, 0.1, (16, inputs))),
        nir.LIF(ones / 1e3, ones, 0 * ones, ones) if leaky else nir.IF(ones, ones),
        nir.Linear(rng.normal(0, 0.3, (outputs, 16))),
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    return write_part(write_part(root, "Train", 100), "Test", 200)


@pytest.fixture
def make(tmp_path):
    def make(graph=None, **settings):
        out = tmp_path / f"{len(list(tmp_path.glob('*.npz')))}.npz"
        return host.import_nir(graph or small_graph(2, 34, 34), out, **{"split": "if"} | settings)

    return make


def drawn_from(made, data):
    """The part that calibration draws from, and the numbers of its usable recordings."""
    config = load_config(None, {"data": data, "model": made.model})
    samples, pool = calibration_samples(config, load_model(made.model), untracked)
    return samples.description.split()[-2], set(samples.numbers[pool.indices])


def numbers(folder):
    return {int(file.stem) for file in folder.glob("*/*.bin")}


def test_the_command_needs_only_a_file_a_split_and_a_name(tmp_path):
    nir.write(tmp_path / "net.nir", small_graph(2, 34, 34))
    command = ["import", str(tmp_path / "net.nir"), "--split", "if", "--out", str(tmp_path / "net.npz")]
    result = CliRunner().invoke(main, [*command, "--json"])
    assert strict_json(result.stdout).items() >= {"split_neurons": 16, "trained_on": "unknown"}.items()
    assert load_model(tmp_path / "net.npz").header.imported.origin == "net.nir"
    again = CliRunner().invoke(main, command)
    assert again.exit_code == 2 and "never overwritten" in again.stderr


@pytest.mark.parametrize(
    ("graph", "settings", "message"),
    [
        (small_graph(2, 34, 34, leaky=True), {"split": "lif"}, "--dt"),
        (small_graph(2, 34, 34), {"dt": -1.0}, "--dt"),
        (small_graph(700), {}, "--sensor"),
        (small_graph(700), {"architecture": {"width": 700, "height": 1}}, "--step-us"),
        (small_graph(700), {"architecture": {"width": 70, "height": 1, "step_us": 1}}, r"\(700,\).*--sensor"),
        (small_graph(34, 34, 2), {}, "--axes"),
        (None, {"architecture": {"class_names": ["a", "b"]}}, "10 outputs, and 2 classes"),
        (None, {"architecture": {"split_neurons": 10}}, "needs 16"),
        (None, {"recordings": (1, 5)}, "--trained-on"),
    ],
)
def test_what_the_file_does_not_say_is_asked_for(make, tmp_path, graph, settings, message):
    with pytest.raises(InputError, match=message):
        make(graph, **settings)
    assert not list(tmp_path.iterdir())


def test_data_gives_the_sensor_and_the_signal_rate_but_not_the_order_of_names(make, data, tmp_path):
    made = make(small_graph(2 * 34 * 34), data=data)
    assert made.sensor == (34, 34, 2) and 30 < made.top_1.samples < 70
    assert 0.02 < load_model(made.model).header.signal_rate == made.top_1.signal_rate < 0.06
    for digit, name in ("0", "zero"), ("1", "one"):
        shutil.copytree(data / "Test" / digit, tmp_path / "named/Test" / name)
    with pytest.raises(InputError, match="--classes"):
        make(small_graph(2, 34, 34, outputs=2), data=tmp_path / "named")


def test_unless_told_it_draws_from_test_and_leaves_out_copies_of_train(make, data, tmp_path):
    made, leaky = make(), shutil.copytree(data, tmp_path / "leaky")
    part, used = drawn_from(made, data)
    assert part == "Test" and used < numbers(data / "Test") and 130 < len(used) < 170
    shutil.copytree(data / "Train", leaky / "Test", dirs_exist_ok=True)
    assert drawn_from(made, leaky) == drawn_from(made, leaky / "Train") == ("Test", used)
    shutil.copytree(data / "Test", tmp_path / "new/Test")
    assert drawn_from(made, tmp_path / "new") == ("Test", used)


def test_unless_told_it_refuses_data_that_has_no_test_of_its_own(make, data, tmp_path):
    made, flat = make(), shutil.copytree(data / "Train", tmp_path / "flat")
    for given in (flat, list(as_pairs(data / "Train"))):
        with pytest.raises(InputError, match=r"no Train and Test.*--trained-on"):
            drawn_from(made, given)
    shutil.copytree(data / "Train", tmp_path / "only/Train")
    with pytest.raises(InputError, match="All of Train counts as seen"):
        drawn_from(made, tmp_path / "only")
    for model in (made, make(trained_on=data)):
        with pytest.raises(InputError, match="embedded digits are among"):
            drawn_from(model, None)


def test_a_user_may_say_what_it_was_trained_on(make, data, tmp_path):
    train, test = numbers(data / "Train"), numbers(data / "Test")
    assert drawn_from(make(trained_on="none"), data) == ("Train", train)
    assert drawn_from(make(trained_on=data), data) == drawn_from(make(), data)
    middle = sorted(train)[50]
    assert drawn_from(make(trained_on=data, recordings=(0, middle)), data)[1] == {
        n for n in train if n > middle
    }

    flat = shutil.copytree(data / "Test", tmp_path / "flat")
    for given in (data / "Test", flat, list(as_pairs(data / "Test"))):
        model = load_model(make(trained_on=given).model)
        hashes = open_data(str(data), "Test", model.shape).identify(np.arange(len(test)))
        assert set(model.trained_on) == set(hashes[:, 0])


@pytest.mark.parametrize("split", ["10", "output"])
def test_the_shared_cnn_keeps_its_accuracy_once_quantised(make, split):
    from tests.nir_reference import NirReference, shared_graph

    path = shared_graph("cnn_sinabs")
    model, rng = load_model(make(path, split=split).model), np.random.default_rng(0)
    data = open_data(str(real_nmnist()), "Test", model.shape)
    indices = rng.permutation(len(data.labels))[:300]
    sensed = observe(
        data.read(indices), model.shape, LinkSettings(frame_steps=40, background_adds=False), rng
    )
    expected = NirReference(nir.read(path)).run(sensed.dense(model.shape.inputs))["output"]
    engine = Engine(model)
    given = engine.decode(engine.encode(sensed).astype(np.int16), np.zeros((len(indices), 0), np.int16))
    floating, quantised = (
        np.mean(own.sum(axis=1).argmax(axis=1) == data.labels[indices]) for own in (expected, given)
    )
    assert floating > 0.94 and quantised >= floating - 0.01


def test_a_run_keeps_to_test_and_leaves_the_rest_of_it_for_evaluate(make, data, tmp_path):
    host.export_nir("nmnist", tmp_path / "export")
    made = make(tmp_path / "export", split="encoder.output_neurons")
    leaky = shutil.copytree(data, tmp_path / "leaky")
    shutil.copytree(data / "Train", leaky / "Test", dirs_exist_ok=True)
    host.calibrate(model=made.model, data=leaky, out=tmp_path / "run", plan_only=True, **SMALL)
    certificate = host.resume(tmp_path / "run").certificate
    assert "all of Train was taken as seen" in certificate.scope and "Test recordings" in certificate.scope
    assert certificate.left_out["trained_on"] == 100
    assert host.evaluate(tmp_path / "run").samples == 200 - len(drawn_from(made, data)[1])
    with pytest.raises(InputError, match="no Train and Test"):
        host.evaluate(tmp_path / "run", data=list(as_pairs(data / "Train")))


def test_fine_tuning_forgets_nothing_of_what_the_network_may_have_seen(make, data, tmp_path):
    pytest.importorskip("torch", reason="needs torch: uv sync --extra train")
    made = make()
    tuned = host.train(
        tmp_path / "tuned.npz", start_from=made.model, data=data, training={"epochs": 2, "learning_rate": 2}
    )
    before, after = (load_model(own.model).encoder.layers[0].synapses[0].weights for own in (made, tuned))
    assert not np.array_equal(before, after) and np.corrcoef(before.ravel(), after.ravel())[0, 1] > 0.9
    assert drawn_from(tuned, data) == drawn_from(made, data)


def test_an_export_imports_again_and_gives_the_same_spikes(make, tmp_path):
    host.export_nir("nmnist", tmp_path / "export")
    made = make(tmp_path / "export", split="encoder.output_neurons")
    original, back = load_model("nmnist"), load_model(made.model)
    sensed = observe(Digits("Test").read(np.arange(10)), back.shape, LinkSettings(), np.random.default_rng(0))
    spikes = Engine(back).encode(sensed).astype(np.int16)
    assert np.array_equal(spikes, Engine(original).encode(sensed))
    gains = np.full((10, original.decoder.gain_count), GAIN_UNIT, np.int16)
    expected = Engine(original).decode(spikes * np.int16(original.decoder.input_unit), gains)
    assert expected.any() and np.array_equal(Engine(back).decode(spikes, gains[:, :0]), expected)
