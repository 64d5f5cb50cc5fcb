"""Edited training samples and undeclared clips are refused, and data that only shares their names is not."""

import numpy as np
import pytest

import host
from host.datasets import open_data
from testbed.data.leakage import refuse_edited_copies, refuse_undeclared_clips, training_record
from testbed.data.selection import unseen, used_hashes
from testbed.data.settings import Clips, Reading
from testbed.data.sources import given_source
from testbed.errors import InputError
from testbed.networks.settings import Architecture
from tests.recordings import real_nmnist, write_part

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
    data = open_data(given_source(trained), "Train", SHAPE)
    indices = np.flatnonzero(np.arange(len(trained)) % 5)
    record = {"samples": len(indices)} | training_record(data, indices, SHAPE)
    other = open_data(given_source(offered), "Train", SHAPE)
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


def takes(root, name, related):
    rng = np.random.default_rng(0)
    for take in range(20):
        (folder := root / "Train" / str(take % 5)).mkdir(parents=True, exist_ok=True)
        dots = rng.random((6, 2)) * 35
        for part in range(6):
            np.save(folder / name.format(take, part), recording(rng, take % 5, dots if related else None))
    return str(root)


@pytest.mark.parametrize(
    ("name", "related"), [("take{}_clip{}", False), ("r{}_{}", True), ("{} ({}) td", True)]
)
def test_undeclared_clips_are_refused_until_the_user_says_what_they_are(tmp_path, name, related):
    root = takes(tmp_path, name, related)
    with pytest.raises(InputError, match=r"series, such as .*#.*recording_pattern"):
        refuse_undeclared_clips(open_data(root, "Train", SHAPE), SHAPE)
    for pattern, blocks in ((r"\d+", 20), (r"(\D*(\d+)).*", 20), ("", 120)):
        data = open_data(root, "Train", SHAPE, Reading(Clips(recording_pattern=pattern)))
        refuse_undeclared_clips(data, SHAPE)
        assert unseen(data, np.zeros(0, np.uint64)).blocks == blocks


@pytest.mark.parametrize("trained_with", [Clips(cut_us=100_000), Clips(recording_pattern="")])
def test_no_setting_that_a_model_remembers_hides_undeclared_clips(tmp_path, trained_with):
    shape = SHAPE.model_copy(update={"clips": trained_with})
    with pytest.raises(InputError, match="like clips"):
        refuse_undeclared_clips(open_data(takes(tmp_path, "r{}_{}", True), "Train", shape), shape)


def test_series_of_independent_recordings_pass_and_are_numbered(tmp_path):
    data = open_data(takes(tmp_path, "paperclip{}_trial{:03d}", related=False), "Train", SHAPE)
    refuse_undeclared_clips(data, SHAPE)
    assert data.numbers.tolist() == [*range(6)] * 20


def test_numbered_exact_copies_are_no_clips(tmp_path):
    for file in list(write_part(tmp_path, "Train", 100).glob("Train/*/*")):
        for copy in (1, 2):
            file.with_name(f"{file.stem} ({copy}).bin").write_bytes(file.read_bytes())
    data = open_data(str(tmp_path), "Train", Architecture())
    refuse_undeclared_clips(data, Architecture())
    assert unseen(data, np.zeros(0, np.uint64)).duplicates == 200


def test_a_pattern_with_two_groups_is_refused(tmp_path):
    with pytest.raises(InputError, match="several groups"):
        open_data(
            takes(tmp_path, "take{}_clip{}", True),
            "Train",
            SHAPE,
            Reading(Clips(recording_pattern=r"(take\d+)_clip(\d+)")),
        )


def test_calibrate_refuses_undeclared_clips(tmp_path):
    for index, file in enumerate(sorted(write_part(tmp_path, "Train", 200).glob("Train/*/*"))):
        file.rename(file.with_name(f"take{index // 3}_clip{index % 3}.bin"))
    with pytest.raises(InputError, match="look like clips"):
        host.calibrate(data=tmp_path, out=tmp_path / "run")
