"""Edited training samples are refused, and data that only shares their names is not."""

import numpy as np
import pytest

import host
from host.datasets import open_data
from testbed.data.leakage import refuse_edited_copies, training_record
from testbed.data.programs import ProgramData
from testbed.data.selection import unseen, used_hashes
from testbed.errors import InputError
from testbed.networks.settings import Architecture
from tests.recordings import real_nmnist

SHAPE = Architecture(width=50, height=40, classes=5)
EDITS = {
    "end trimmed": lambda e: e[e["t"] < 290_000],
    "start trimmed": lambda e: e[e["t"] > 100_000],
    "denoised": lambda e: e[::2],
    "moved": lambda e: np.rec.fromarrays([e["x"] * 0.9 // 1, e["y"], e["t"], e["p"]], names="x,y,t,p"),
}


def recording(rng, label, dots=None):
    """A class has its own place and number of events, and a recording its own dots."""
    dots = rng.random((6, 2)) * 25 + 3 * label if dots is None else dots
    count = 400 + 200 * label
    x, y = (rng.choice(dots, count) + rng.random((count, 2)) * 3).T.astype(int)
    return np.rec.fromarrays(
        [x, y, rng.integers(300_000, size=count), rng.integers(2, size=count)], names="x,y,t,p"
    )


def data_set(seed, sizes=(30,) * 5):
    rng = np.random.default_rng(seed)
    return [(recording(rng, label), label) for label, size in enumerate(sizes) for _ in range(size)]


def check_after_training(trained, offered):
    """Four in five of `trained` are trained on."""
    data = open_data(ProgramData(trained), "Train", SHAPE)
    indices = np.flatnonzero(np.arange(len(trained)) % 5)
    record = {"samples": len(indices)} | training_record(data, indices, SHAPE)
    other = open_data(ProgramData(offered), "Train", SHAPE)
    refuse_edited_copies(other, pool := unseen(other, used_hashes(data.identify(indices))), record, SHAPE)
    return pool


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_training_set_is_refused(edit):
    with pytest.raises(InputError, match=r"edited copies .* same numbers"):
        check_after_training(data_set(0), [(EDITS[edit](events), label) for events, label in data_set(0)])


def test_edited_copies_beside_their_originals_are_refused(tmp_path):
    def write(pattern, edit):
        for number, (events, label) in enumerate(data_set(0)):
            (tmp_path / f"Train/{label}").mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / f"Train/{label}" / pattern.format(number), edit(events))
        return open_data(str(tmp_path), "Train", SHAPE)

    data, indices = write("rec_{}", np.copy), np.arange(150)
    record, seen = (
        {"samples": 150} | training_record(data, indices, SHAPE),
        used_hashes(data.identify(indices)),
    )
    both = write("rec_{}_trimmed", EDITS["end trimmed"])
    with pytest.raises(InputError, match="edited copies"):
        refuse_edited_copies(both, unseen(both, seen), record, SHAPE)


def test_clips_whose_events_go_with_their_numbers_are_no_copies_when_recorded_anew(tmp_path):
    def growing(name, seed):
        rng = np.random.default_rng(seed)
        for take, clip in np.ndindex(30, 5):
            (folder := tmp_path / f"{name}/Train/{take % 5}/{name}{take}").mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{clip}", recording(rng, take % 5)[: 50 * clip + rng.integers(20, 40)])
        return open_data(str(tmp_path / name), "Train", SHAPE)

    old, new = growing("old", 0), growing("new", 1)
    record = {"samples": 150} | training_record(old, np.arange(150), SHAPE)
    refuse_edited_copies(new, pool := unseen(new, used_hashes(old.identify(np.arange(150)))), record, SHAPE)
    assert pool.blocks == 30


def test_an_edited_training_set_in_another_order_is_known_by_its_classes_sizes():
    trained = data_set(0, (20, 23, 31, 27, 25))
    with pytest.raises(InputError, match="exactly as many"):
        check_after_training(trained, [(events[1:], label) for events, label in trained[::-1]])


@pytest.mark.parametrize("seed", range(1, 21))
def test_a_new_data_set_with_the_same_numbers_and_sizes_is_unseen(seed):
    sizes = 28, 29, 30, 31, 32
    assert len(check_after_training(data_set(0, sizes), data_set(seed, sizes)).indices) == 150


def test_the_training_set_itself_and_an_edit_of_its_held_out_samples_pass():
    trained = data_set(0, (20, 23, 31, 27, 25))
    edited = [(events if n % 5 else events[1:], label) for n, (events, label) in enumerate(trained)]
    assert (
        len(check_after_training(trained, trained).indices)
        == len(check_after_training(trained, edited).indices)
        == 26
    )


def test_the_shipped_model_knows_nmnist_with_its_last_events_cut(tmp_path):
    for file in real_nmnist().glob("Train/*/0[67]???.bin"):
        (tmp_path / "Train" / file.parent.name).mkdir(parents=True, exist_ok=True)
        (tmp_path / "Train" / file.parent.name / file.name).write_bytes(file.read_bytes()[:-500])
    with pytest.raises(InputError, match="edited copies"):
        host.calibrate(data=tmp_path, out=tmp_path / "run")
