import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from scipy.stats import kstest

from testbed.errors import InputError
from testbed.link.air import complex_noise, propagate
from testbed.link.channel import Channel
from testbed.link.channel_file import read_links
from testbed.link.signals import SILENT, Pulses
from testbed.settings import ChannelSettings

MODELS = json.loads((Path(__file__).parent / "reference/tdl.json").read_text())["models"]
each_profile = pytest.mark.parametrize("model", MODELS, ids=lambda model: model["name"])


def draw(name, frames=30_000, rx=1, tx=1, **settings):
    return Channel(ChannelSettings(name=str(name), **settings), rx, tx).draw(frames, np.random.default_rng(0))


@each_profile
def test_paths_have_the_reference_powers_and_fading(model):
    power, order = (
        np.abs(draw(model["name"], paths="all")[:, 0, 0]) ** 2,
        np.argsort(model["delays"], kind="stable"),
    )
    assert power.mean(axis=0) == pytest.approx(np.array(model["power"])[order], rel=0.03)
    # Sionna's sum of 20 sinusoids reads 1.95 where Rayleigh fading reads 2.
    assert (power**2).mean(axis=0) / power.mean(axis=0) ** 2 == pytest.approx(
        np.array(model["fourth_moment"])[order], rel=0.08
    )


@each_profile
def test_the_strongest_paths_come_in_order_of_delay_and_sum_to_one(model):
    strongest = sorted(np.argsort(model["power"])[-4:], key=lambda path: model["delays"][path])
    expected = np.array(model["power"])[strongest]
    assert (np.abs(draw(model["name"], paths=4)) ** 2).mean(axis=0)[0, 0] == pytest.approx(
        expected / expected.sum(), rel=0.03
    )


@each_profile
def test_true_delays_give_the_reference_chip_taps(model):
    for rate, expected in model["chip_taps"].items():
        taps = draw(model["name"], 10_000, paths="all", chip_seconds=1 / int(rate))[:, 0, 0]
        assert (np.abs(taps) ** 2).mean(axis=0) == pytest.approx(expected, rel=0.05)


def test_antennas_fade_independently():
    first_paths = draw("tdl-a", rx=2, tx=3)[..., 0].reshape(-1, 6)
    assert np.abs(np.corrcoef(first_paths.T) - np.eye(6)).max() < 0.03


def test_every_street_canyon_link_has_unit_power():
    power = (np.abs(draw("street-canyon", 500, rx=2, tx=11)) ** 2).sum(axis=3).mean(axis=(1, 2))
    assert power == pytest.approx(1, rel=1e-4)


def test_a_one_antenna_file_serves_every_pair_without_path_loss_or_unused_slots(tmp_path):
    np.savez(tmp_path / "room.npz", a=[[[[4e-6j, 7, 3e-6]]]], tau=[[2e-7, -1, 1e-7]])
    assert draw(tmp_path / "room.npz", 2, rx=2, tx=3) == pytest.approx(
        np.broadcast_to([0.6, 0.8j, 0], (2, 2, 3, 3))
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.ones((1, 1, 1, 2))}, "tau"),
        ({"a": np.ones((1, 1, 1, 2)), "tau": np.zeros((1, 3))}, r"`tau` \(1, 3\)"),
        ({"a": np.ones((1, 2, 4, 1)), "tau": np.zeros((1, 1))}, "4 transmit antennas"),
        ({"a": [[1], [0], [0]], "tau": [[0], [0], [0]]}, "Most links"),
        ({"a": [[1, 1]], "tau": [[-1, 5]]}, "a delay or an unused slot"),
        ({"a": [[np.nan]], "tau": [[0]]}, "NaN"),
        ({"a": [[1, 1]], "tau": [[0, 100]]}, "delays are in seconds"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        draw(tmp_path / "bad.npz", 1, rx=2, tx=11, chip_seconds=1e-9)


def test_a_path_before_the_peak_is_kept(tmp_path):
    np.savez(tmp_path / "room.npz", a=[[0.5, 1, 0.25]] * 2, tau=[[-1e-8, 0, 1e-8]] * 2)
    assert draw(tmp_path / "room.npz", 1).ravel() == pytest.approx([0.44, 0.87, 0.22], abs=0.005)


def test_links_keep_their_relative_power_and_every_path_unless_scaled(tmp_path):
    np.savez(
        file := tmp_path / "room.npz", a=np.outer([0, 1e-3, 5, 5, 50], np.ones(9)), tau=np.arange(9) * 1e-8
    )

    def powers(**settings):
        taps = draw(file, 200, **settings)
        assert taps.shape[-1] == 9
        return np.unique((np.abs(taps) ** 2).sum(axis=3).astype(np.float16, copy=False)).tolist()

    assert powers() == pytest.approx([0, 4e-8, 1, 100], rel=1e-3, abs=3e-8)
    assert powers(scale_links=True) == [0, 1]


@pytest.mark.parametrize(
    ("name", "a", "tau"),
    [
        ("sionna1.npz", (2, 1, 1, 1, 3, 1), (2, 1, 3)),
        ("sionna0.npz", (1, 2, 1, 1, 1, 3, 1), (1, 2, 1, 3)),
        ("arrays.npz", (2, 1, 1, 1, 3, 1), (2, 1, 1, 1, 3)),
        ("row.npz", (2, 3), (3,)),
        ("row.mat", (2, 3), (1, 3)),
        ("column.mat", (2, 1, 1, 3), (3, 1)),
    ],
)
def test_two_links_are_read_as_others_save_them(tmp_path, name, a, tau):
    gains, delays = np.array([[1, 0.5j, 0.25], [2, 3, 4]]), np.array([0, 1e-8, 2e-8])
    arrays = {"a": gains.reshape(a), "tau": np.resize(delays, tau)}
    savemat(tmp_path / name, arrays) if name.endswith("mat") else np.savez(tmp_path / name, **arrays)
    links = read_links(tmp_path / name)
    assert np.array_equal(links.gains, gains[:, None, None]) and np.array_equal(links.delays, [delays] * 2)


def test_one_link_in_matlabs_columns_is_not_read_as_many(tmp_path):
    savemat(tmp_path / "one.mat", {"a": [[1], [0.5]], "tau": [[0], [1e-8]]})
    with pytest.raises(InputError, match="save them as rows"):
        read_links(tmp_path / "one.mat")


def test_noise_is_white_and_gaussian():
    noise = complex_noise((200_000,), 0.1, np.random.default_rng(0))
    assert kstest(noise.view(np.float32) / np.sqrt(0.05), "norm").pvalue > 0.01
    assert max(abs(np.mean(noise**2)), abs(np.vdot(noise[1:], noise[:-1])) / len(noise)) < 0.001


@pytest.mark.parametrize("chip_seconds", [None, 5e-8])
def test_propagation_is_a_convolution_with_the_wake_up_lane_apart(chip_seconds):
    rng = np.random.default_rng(0)
    chips = np.where(rng.random((2, 5, 4)) < 0.6, rng.integers(8, size=(2, 5, 4)), SILENT).astype(np.int16)
    channel = Channel(ChannelSettings(paths="all", snr_db=100, chip_seconds=chip_seconds), 2, 4)
    lanes, taps = (
        propagate(Pulses(chips, 8, 2), channel, np.random.default_rng(1)),
        channel.draw(2, np.random.default_rng(1)),
    )
    trains = (chips[..., None] == np.arange(8)).transpose(0, 2, 1, 3).reshape(2, 4, 40)
    for frame in range(2):
        for lane, (rx, antennas) in enumerate([(0, [3]), (0, range(3)), (1, range(3))]):
            heard = sum(np.convolve(trains[frame, tx], taps[frame, rx, tx]) for tx in antennas)
            assert lanes[frame, lane] == pytest.approx(heard[channel.lead :][:40], abs=1e-4)


def test_a_channel_files_other_entries_are_never_read(tmp_path):
    np.savez(
        file := tmp_path / "room.npz", a=np.ones((1, 1)), tau=np.zeros((1, 1)), scene={"name": "a pickle"}
    )
    assert Channel(ChannelSettings(name=str(file)), 1, 1).draw(1, np.random.default_rng(0)).item() == 1
