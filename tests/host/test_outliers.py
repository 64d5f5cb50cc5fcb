import numpy as np
import pytest

import host
from testbed.data.digits import Digits
from testbed.data.shapes import moving_shapes
from testbed.errors import InputError
from testbed.networks.model import load_model
from testbed.networks.outliers import jumbles
from testbed.networks.settings import Architecture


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
    assert 700 < len(events.pixels) / 30 < 1_500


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
