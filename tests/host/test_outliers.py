import shutil

import numpy as np
import pytest

import host
from host.bench_file import load_config
from host.calibration.inputs import check_inputs
from host.outliers import open_outliers
from host.runs.run import Run
from host.terminal.summaries import summarise_certificate, summarise_evaluation
from host.tuning.trials import Trials
from testbed.batches import untracked
from testbed.calibration.goals import PromiseSettings, list_promises
from testbed.calibration.procedures import Goal, Replay
from testbed.data.dataset import OUTLIER
from testbed.data.digits import Digits, record
from testbed.data.settings import Clips, Reading
from testbed.data.shapes import moving_shapes
from testbed.errors import InputError
from testbed.link.sensing import observe
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.networks.outliers import jumbles
from testbed.networks.settings import Architecture, TrainingSettings
from testbed.schedule import schedule
from testbed.settings import LinkSettings
from testbed.table import Table
from testbed.thresholds import Thresholds
from tests.host.conftest import ONE_PROMISE, QUICK
from tests.recordings import write_part


def write_shapes(folder, count, seed=0):
    events = moving_shapes(count, (2, 34, 34), 300_000, 4_000, np.random.default_rng(seed))
    folder.mkdir(parents=True)
    for index in range(count):
        pixels, times = events.recording(index)
        polarity, y, x = np.unravel_index(pixels, (2, 34, 34))
        np.save(folder / f"{index}.npy", np.rec.fromarrays([x, y, times, polarity], names="x,y,t,p"))
    return folder


@pytest.mark.parametrize("sensor", [(2, 34, 34), (1, 12, 40)])
def test_shapes_fit_their_sensor_and_are_in_time_order(sensor):
    events = moving_shapes(30, sensor, 100_000, 1_000, np.random.default_rng(0))
    assert 0.75 * np.prod(sensor) < events.pixels.max() < np.prod(sensor) and events.times.max() < 100_000
    assert all((np.diff(events.recording(index)[1]) >= 0).all() for index in range(30))
    assert 500 < len(events.pixels) / 30 < 2_000


def test_a_jumble_keeps_its_events_and_their_polarity_but_moves_them():
    digit = Digits("Test").read(np.array([0]))
    jumbled = jumbles(digit, 20, Architecture(), np.random.default_rng(0))
    for pixels, times in map(jumbled.recording, range(20)):
        assert np.array_equal(times, digit.times) and np.array_equal(pixels // 34**2, digit.pixels // 34**2)
        assert (pixels != digit.pixels).mean() > 0.3


def test_the_calibration_term_is_small_only_where_confidence_is_accuracy():
    torch = pytest.importorskip("torch")
    from testbed.networks.losses import kernel_calibration_error

    labels = (torch.arange(100) >= 70).long()
    errors = [kernel_calibration_error(torch.tensor([[p, 1 - p]] * 100), labels) for p in (0.7, 0.95)]
    assert errors == pytest.approx([0, 0.25], abs=1e-3)


def test_a_model_remembers_the_outliers_that_it_was_trained_on(tmp_path):
    pytest.importorskip("torch")
    from tests.host.test_training import TINY

    folder = write_shapes(tmp_path / "others", 50)
    training = TINY["training"] | {
        "epochs": 1,
        "outliers": ["shapes", "jumbles", folder],
        "calibration_weight": 1,
    }
    settings = TINY | {"training": training}
    trained = host.train(tmp_path / "model.npz", recordings=(1, 60), **settings)
    assert 25 < len(load_model(trained.model).trained_on) - trained.samples < 40
    with pytest.raises(InputError, match="shapez does not exist"):
        host.train(tmp_path / "other.npz", recordings=(1, 60), training={"outliers": "shapez"})


def test_outliers_are_spread_among_the_frames_and_sent_at_the_nominal_level_only():
    labels = np.append(np.zeros(400, int), np.full(50, OUTLIER))
    rows = schedule(labels, None, (0.0, -3.0), silent=20, fewest_bursts=60)
    assert sorted(rows["sample"][rows["outlier"]]) == list(range(400, 450))
    assert not rows["level_db"][rows["outlier"]].any() and rows["silent"].sum() == 20
    assert len(np.unique(rows["block"][rows["outlier"]])) == 50


@pytest.mark.parametrize(("answered", "passes"), [(0.105, range(16)), (0.03, range(270, 301))])
def test_a_decide_that_is_high_enough_for_the_loss_must_still_turn_outliers_away(answered, passes):
    """Only a λd of 0.9 or more keeps the loss within 0.1, and at 0.9 this share of the outliers is `answered`."""
    rng, rows = np.random.default_rng(0), schedule(np.repeat([0, OUTLIER], 500))
    asked = PromiseSettings(**ONE_PROMISE, outliers="others")
    promises = list_promises(asked, 0.1, Architecture(classes=2), LinkSettings(), rows, 0.025, {})
    procedure, passed = Replay(Goal(promises, delta=0.05, gamma=1)), 0
    for _ in range(300):
        scores = np.full((1_000, 2), 99.0)
        scores[:, 0] = rng.random(1_000) * np.where(rows["outlier"], 0.9 / answered, 1)
        table = Table(
            rows.columns | {"scores": scores, "energy": np.ones(1_000), "lost": np.zeros(1_000, bool)}
        )
        passed += next(procedure.test([Thresholds(decide=np.inf)], lambda *_, table=table: [table])).passed
    assert passed in passes and procedure.level(promises[0], 1) == 0.025


def test_a_folder_of_outliers_is_promised_resumed_and_evaluated(tmp_path):
    folder = write_shapes(tmp_path / "others", 250)
    shutil.copy(folder / "0.npy", folder / "1000.npy")
    settings = QUICK | {
        "alpha": 0.3,
        "promise": ONE_PROMISE | {"outliers": folder, "outlier_limit": 0.9, "margin_db": 3},
    }
    planned = host.calibrate(out=tmp_path / "run", plan_only=True, **settings)
    assert planned.plan.samples == QUICK["samples"]
    folder.rename(tmp_path / "aside")
    write_shapes(folder, 30, seed=1)
    with pytest.raises(InputError, match=r"outliers in .* have changed"):
        host.resume(planned.run)
    with pytest.raises(InputError, match="promise cannot change"):
        host.resume(planned.run, promise={"outliers": tmp_path / "aside", "outlier_limit": 0.8})

    result = host.resume(planned.run, promise={"outliers": tmp_path / "aside"})
    again = host.resume(planned.run, promise={"outliers": folder}, gamma=5).certificate
    assert "aside" in str(result.certificate.conditions) and "aside" in str(again.conditions)
    promise = result.certificate.promises[-1]
    assert (promise.name, promise.certified) == ("outliers", True) and promise.measured < 0.9
    assert 0 < result.certificate.unknown <= result.certificate.empty <= result.certificate.measured.loss
    assert "frames held outliers" in summarise_certificate(result)

    settings["promise"] |= {"outliers": tmp_path / "aside"}
    with pytest.raises(InputError, match="nor the runs of --like"):
        host.calibrate(out=tmp_path / "like", like=result, **settings)
    trials = Trials(check_inputs(config := load_config(None, settings), untracked), 100, untracked)
    planned, trial = Run(result.run).schedule(), trials._draw(config, 0)[1]
    assert trial["outlier"].mean() == pytest.approx(planned["outlier"].mean(), abs=0.01)

    checked = host.evaluate(result, samples=100)
    assert checked.samples == 100 and 30 < checked.outliers.samples < 70 and checked.promises[-1].certified
    assert checked.promises[-1].measured == pytest.approx(
        1 - checked.outliers.unknown - checked.outliers.unanswered
    )
    assert "were unknown" in summarise_evaluation(checked)
    weaker = host.evaluate(result, samples=20, attenuate=3).promises
    assert weaker[0].certified and not weaker[-1].certified
    other = host.evaluate(result, samples=100, outliers=write_shapes(tmp_path / "new", 40, seed=2))
    assert other.promises[0].certified and not other.promises[-1].certified
    with pytest.raises(InputError, match="independent outliers on air"):
        host.calibrate(out=tmp_path / "few", **QUICK | {"promise": {"outliers": tmp_path / "new"}})


def test_kinds_of_outlier_may_have_folders_whose_files_are_numbered_alike(tmp_path):
    for seed, kind in enumerate(("moths", "leaves")):
        write_shapes(tmp_path / "Test" / kind, 30, seed)
    data = open_outliers(str(tmp_path), "Test", Architecture(), Reading(), untracked)
    assert data.labels.tolist() == [OUTLIER] * 60


def test_outliers_that_look_like_the_classes_cannot_be_certified(tmp_path):
    folder = write_part(tmp_path / "digits", "Train", 120, source="Test")
    result = host.calibrate(out=tmp_path / "run", **QUICK | {"promise": ONE_PROMISE | {"outliers": folder}})
    assert not result.certificate.certified and "train --outliers" in result.certificate.refusal


def test_exposure_silences_the_decoder_on_shapes_and_not_on_digits():
    pytest.importorskip("torch").set_num_threads(1)
    from testbed.networks.training import Trainer

    digits, link = Digits("Train"), LinkSettings(name="standalone", frame_steps=40, packet_steps=6)
    shape = Architecture(encoder_hidden=48, decoder_hidden=32, split_neurons=16)
    options = {
        "epochs": 3,
        "batch_size": 32,
        "learning_rate": 1.5,
        "links": ["standalone"],
        "channels": ["none"],
    }
    ratios = []
    for outliers in ([], ["shapes"]):
        settings = TrainingSettings(**options, outliers=outliers, outlier_share=0.5, augment=False)
        trainer = Trainer(digits, np.arange(640), np.zeros(0, np.uint64), shape, link, settings, 0)
        while trainer.epoch < settings.epochs:
            list(trainer.run_epoch())
        engine, rng = Engine(model := trainer.model()), np.random.default_rng(1)
        counts = []
        for events in (
            moving_shapes(100, (2, 34, 34), 300_000, 4_100, rng),
            Digits("Test").read(np.arange(100)),
        ):
            sent = engine.encode(observe(events, shape, link, rng).first(8))
            inputs = sent.astype(np.int16) * model.decoder.input_unit
            counts.append(engine.decode(inputs, np.zeros((100, 0), np.int16)).sum(axis=1).max(axis=1).mean())
        ratios.append(counts[0] / counts[1])
    assert counts[1] > 1.5 and ratios[1] < ratios[0] - 0.1


def test_outliers_need_not_be_named_for_a_person_where_the_samples_are(tmp_path):
    folder, clips = str(write_shapes(tmp_path / "shapes", 10)), Clips(subject_pattern=r"p\d+")
    for shape, reading in (Architecture(clips=clips), Reading()), (Architecture(), Reading(clips)):
        assert set(open_outliers(folder, "Train", shape, reading, untracked).labels) == {OUTLIER}


def test_the_shipped_model_turns_most_shapes_away_and_the_plain_one_does_not(finished, tmp_path):
    folder = write_shapes(tmp_path / "others" / "Test", 100).parent
    plain = host.calibrate(out=tmp_path / "plain", model="nmnist-plain", **QUICK)
    unknown = [host.evaluate(run, samples=50, outliers=folder).outliers.unknown for run in (finished, plain)]
    assert unknown[0] > 0.7 and unknown[1] < 0.4


def test_a_redrawn_twin_is_its_digit(tmp_path):
    from examples.redraw_nmnist import picture, write

    ink = np.zeros((34, 34))
    ink[8:26, 15:19] = ink[8:12, 10:24] = 255
    write(tmp_path / "1.bin", *record(ink[None], np.array([1])).recording(0))
    assert np.corrcoef(picture(tmp_path / "1.bin").ravel(), ink.ravel())[0, 1] > 0.85
