"""Clips are never certified as independent recordings: not from files' names, and not from a program."""

import re

import numpy as np
import pytest
import tomli

import host
from host.datasets import open_data
from testbed.data.leakage import refuse_ambiguous_names
from testbed.data.programs import ProgramData
from testbed.data.selection import unseen, used_hashes
from testbed.data.settings import Clips, Files, Reading, Task
from testbed.errors import InputError
from tests.recordings import write_part

TASK = Task(width=50, height=40, classes=5)
NOTHING = np.zeros(0, np.uint64)
TAKES, CLIPS = 20, 6


def recording(seed, duration=300_000):
    rng = np.random.default_rng(seed)
    columns = [rng.integers(most, size=200) for most in (50, 40, 2)]
    return np.rec.fromarrays([*columns, np.linspace(0, duration - 1, 200, dtype=int)], names="x,y,p,t")


def takes(root, name):
    """Their events are unrelated, so only the names can tell."""
    for take, clip in np.ndindex(TAKES, CLIPS):
        (folder := root / "Train" / str(take % 5)).mkdir(parents=True, exist_ok=True)
        start = 15 + 200 * clip + take
        fields = {
            "take": 95 + take,
            "clip": clip,
            "start": start,
            "end": start + 200,
            "letter": "abcdef"[clip],
        }
        people = {"user": take // 5, "word": f"{'ëb'[take % 2]}{'cdfghjklmn'[take // 2]}"}
        np.save(
            folder / name.format(**fields, **people, Letter=fields["letter"].upper()), recording([take, clip])
        )
    return str(root)


def checked(root, pattern=None, task=TASK):
    data = open_data(root, "Train", task, Reading(Clips(recording_pattern=pattern)))
    refuse_ambiguous_names(data)
    return data


def offered(root):
    """The patterns in the refusal, read as a bench file would."""
    with pytest.raises(InputError, match="More than one part") as refusal:
        checked(root)
    return [tomli.loads(line)["recording_pattern"] for line in str(refusal.value).splitlines()[1:]]


@pytest.mark.parametrize(
    "name",
    [
        "take{take}_clip{clip}",
        "take{take}_clip{clip}_cam0",
        "take{take}_clip{clip}of6",
        "{clip}_take{take}",
        "take{take}_{start}-{end}ms",
        "{take} ({clip}) td",
        "{take}.{clip}",
        "r{take}{letter}",
        "{word}{Letter}",
        "Zoë's [{take}] + {clip}",
        "2024-05-01_{clip:03d}_{take:05d}",
    ],
)
def test_ambiguous_names_are_refused_and_the_first_offer_finds_the_recordings(tmp_path, name):
    patterns = offered(root := takes(tmp_path, name))
    pools = [unseen(checked(root, pattern), NOTHING) for pattern in patterns]
    assert (pools[0].blocks, patterns[-1], pools[-1].blocks) == (TAKES, "", TAKES * CLIPS)
    assert set(np.unique(pools[0].hashes[:, 2], return_counts=True)[1]) == {CLIPS}


def test_a_recording_that_takes_two_parts_to_name_is_among_the_offers(tmp_path):
    for user, trial, clip in np.ndindex(4, 3, 2):
        (folder := tmp_path / "Train/0").mkdir(parents=True, exist_ok=True)
        np.save(folder / f"user{user}_trial{trial}_{clip}", recording([user, trial, clip]))
    root = str(tmp_path)
    assert {4, 12} <= {unseen(checked(root, pattern), NOTHING).blocks for pattern in offered(root)}


def test_one_recording_in_two_formats_is_not_two(tmp_path):
    (folder := tmp_path / "Train/0").mkdir(parents=True)
    for take in range(5):
        np.save(folder / f"take{take}", recording(take))
        np.savez(folder / f"take{take}", events=recording(take)[::2])
    assert unseen(checked(str(tmp_path), offered(str(tmp_path))[0]), NOTHING).blocks == 5


def test_names_of_no_common_form_are_refused_with_offers_that_are_accepted(tmp_path):
    (folder := tmp_path / "Train/0").mkdir(parents=True)
    for seed, name in enumerate(["a", "b-1", "7", "7_x_2", "__", "3f9a77", "b-2 final"]):
        np.save(folder / name, recording(seed))
    assert all(checked(str(tmp_path), pattern) for pattern in offered(str(tmp_path)))


@pytest.mark.parametrize("name", ["{start}", "paperclip_{start:05d}_td", "take{take}/{clip}_{letter}"])
def test_one_varying_part_or_a_folder_for_each_recording_needs_no_setting(tmp_path, name):
    for take in range(TAKES * ("/" in name)):
        (tmp_path / f"Train/{take % 5}/take{95 + take}").mkdir(parents=True)
    blocks = unseen(checked(takes(tmp_path, name)), NOTHING).blocks
    assert blocks == (TAKES if "/" in name else TAKES * CLIPS)


@pytest.mark.parametrize("trained_with", [Clips(cut_us=100_000), Clips(recording_pattern="")])
def test_no_setting_that_a_model_remembers_hides_ambiguous_names(tmp_path, trained_with):
    with pytest.raises(InputError, match="More than one part"):
        checked(takes(tmp_path, "r{take}_{clip}"), task=TASK.model_copy(update={"clips": trained_with}))


def test_patterns_for_another_layout_do_not_hide_ambiguous_names(tmp_path):
    learned = {"clips": Clips(recording_pattern=".*"), "files": Files(label_pattern="^cat|^dog")}
    with pytest.raises(InputError, match="More than one part"):
        checked(takes(tmp_path, "r{take}_{clip}"), task=TASK.model_copy(update=learned))


def test_numbered_exact_copies_are_no_clips(tmp_path):
    for file in list(write_part(tmp_path, "Train", 100).glob("Train/*/*")):
        for copy in (1, 2):
            file.with_name(f"{file.stem} ({copy}).bin").write_bytes(file.read_bytes())
    assert unseen(checked(str(tmp_path), task=Task()), NOTHING).duplicates == 200


def test_a_pattern_with_two_groups_is_refused(tmp_path):
    with pytest.raises(InputError, match="several groups"):
        checked(takes(tmp_path, "take{take}_clip{clip}"), r"(take\d+)_clip(\d+)")


def test_calibrate_refuses_clips_and_takes_the_pattern_that_it_offers(tmp_path):
    for index, file in enumerate(sorted(write_part(tmp_path, "Train", 300).glob("Train/*/*"))):
        file.rename(file.with_name(f"take{index // 3}_clip{index % 3}_cam0.bin"))
    with pytest.raises(InputError, match=re.escape(r"recording_pattern = '(take\d+)'")):
        host.calibrate(data=tmp_path, out=tmp_path / "refused")
    settings = {"clips": {"recording_pattern": r"(take\d+)"}, "alpha": 0.3, "samples": 70, "npu": "native"}
    plan = host.calibrate(data=tmp_path, out=tmp_path / "run", plan_only=True, **settings).plan
    assert (plan.blocks, plan.samples) == (70, 210)


class Wrapper:
    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        return self.dataset[index]


class DiskCachedDataset(Wrapper):
    pass


class SlicedDataset(Wrapper):
    """With the attributes of Tonic's. It cuts each sample into two."""

    def __init__(self, dataset):
        self.dataset, self.slice_dataset_map = dataset, list(np.ndindex(len(dataset), 2))

    def __len__(self):
        return len(self.slice_dataset_map)

    def __getitem__(self, index):
        place, half = self.slice_dataset_map[index]
        events, label = self.dataset[place]
        return np.array_split(events, 2)[half], label


def wholes(first=0):
    return [(recording(seed), seed % 5) for seed in range(first, first + 10)]


def pool_of(samples, seen=NOTHING):
    return unseen(open_data(ProgramData(samples), "Train", TASK), seen)


def test_slices_count_as_the_recordings_that_they_are_from():
    torch_data = pytest.importorskip("torch.utils.data", reason="needs torch: uv sync --extra train")

    sliced = SlicedDataset(wholes())
    for data, samples, blocks in (
        (sliced, 20, 10),
        (SlicedDataset(sliced), 40, 10),
        (DiskCachedDataset(sliced), 20, 10),
        (torch_data.Subset(sliced, [7, 0, 1, 6, 19]), 5, 3),
        (SlicedDataset(torch_data.Subset(sliced, [0, 1, 2])), 6, 2),
        (torch_data.ConcatDataset([sliced, SlicedDataset(wholes(10)), wholes(20)]), 50, 30),
    ):
        pool = pool_of(data)
        assert (len(pool.indices), pool.blocks) == (samples, blocks)


def test_slices_of_a_training_sample_are_seen_and_those_of_another_data_set_are_not():
    whole, halves = (used_hashes(pool_of(data).hashes) for data in (wholes()[:4], SlicedDataset(wholes())))
    assert pool_of(SlicedDataset(wholes()), whole).seen == 8
    assert pool_of(wholes(), halves).seen == 10 and pool_of(SlicedDataset(wholes(10)), halves).seen == 0


def test_slices_may_be_shrunk_to_a_sensor_that_their_recordings_do_not_fit():
    class Shrinking(SlicedDataset):
        def __getitem__(self, index):
            events, label = super().__getitem__(index)
            return {"x": events["x"] // 2, "y": events["y"] // 2, "t": events["t"], "p": events["p"]}, label

    data = open_data(ProgramData(Shrinking(wholes())), "Train", Task(width=25, height=20))
    assert unseen(data, NOTHING).blocks == 10


def test_slices_behind_an_unknown_wrapper_are_refused_unless_it_names_their_recordings():
    class Naming(Wrapper):
        def __getitem__(self, index):
            return *self.dataset[index], index // 2

    with pytest.raises(InputError, match="SlicedDataset"):
        pool_of(DiskCachedDataset(Wrapper(Wrapper(SlicedDataset(wholes())))))
    assert pool_of(Naming(SlicedDataset(wholes()))).blocks == pool_of(Wrapper(wholes())).blocks == 10


def test_tonics_gestures_are_clips_of_their_trials():
    class DVSGesture(Wrapper):
        data = tuple(
            f"train/{trial}/0.npy" for trial in ["user01_led", "user01_lab"] * 3 + ["user12_lab"] * 4
        )

    gestures = DVSGesture(wholes())
    data = open_data(ProgramData(gestures), "Train", TASK)
    assert unseen(data, NOTHING).blocks == 3 and data.subjects.tolist() == ["user01"] * 6 + ["user12"] * 4
