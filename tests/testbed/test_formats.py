"""One recording reads the same in every format, and anything else is refused by name."""

import io
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from host.bench_file import load_config
from host.datasets import open_data, open_training_data
from testbed.batches import untracked
from testbed.data.formats import read_recording
from testbed.data.programs import ProgramData
from testbed.data.selection import unseen, used_hashes
from testbed.data.settings import Clips, Files, Reading
from testbed.data.survey import poor_fit
from testbed.errors import InputError
from testbed.networks.settings import Architecture
from testbed.settings import LinkSettings
from tests.recordings import encode, encode_aedat3, open_folder

SHAPE = {"width": 50, "height": 40, "classes": 2, "class_names": ("café", "thé")}
SUFFIXES = ".bin", ".npy", ".npz", ".h5", ".csv", ".raw", ".dat", ".aedat", ".aedat4"
NOTHING = np.zeros(0, np.uint64)


def recording(seed, count=300, duration=300_000):
    rng = np.random.default_rng(seed)
    t = np.append(0, np.sort(rng.choice(np.arange(1, duration), count - 1, replace=False)))
    return {
        "x": rng.integers(50, size=count),
        "y": rng.integers(40, size=count),
        "t": t,
        "p": rng.integers(2, size=count),
    }


def saved(events, suffix, scratch):
    file = io.BytesIO()
    if suffix == ".bin":
        return encode(*(events[column] for column in "xypt"))
    if suffix == ".aedat":
        return encode_aedat3(events, source="Camera")
    if suffix == ".csv":
        np.savetxt(
            file, np.column_stack(list(events.values())), "%d", ",", header=",".join(events), comments=""
        )
    elif suffix == ".h5":
        with h5py.File(file, "w") as store:
            store.update({f"events/{name}": column for name, column in events.items()})
    elif suffix == ".npz":
        np.savez_compressed(file, **events)
    elif suffix == ".npy":
        np.save(file, np.rec.fromarrays(list(events.values()), names=list(events)))
    else:
        faery = pytest.importorskip("faery", reason="needs faery: the `events` extra")
        array = np.zeros(len(events["t"]), faery.EVENTS_DTYPE)
        for column in events:
            array[column] = events[column]
        faery.events_stream_from_array(array, (50, 40)).to_file(scratch / f"scratch{suffix}", zero_t0=False)
        return (scratch / f"scratch{suffix}").read_bytes()
    return file.getvalue()


def write(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(saved(events, path.suffix, None))


def decode_file(content, name, **files):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(content)
        return read_recording(path, Files(**files), None, name)


def same(one, other):
    return np.array_equal(one.pixels, other.pixels) and np.array_equal(one.times, other.times)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_gives_the_same_events(tmp_path, suffix):
    for seed in range(10):
        events = recording(seed)
        (tmp_path / "Train/café").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"Train/café/one{suffix.upper()}").write_bytes(saved(events, suffix, tmp_path))
        read = open_folder(tmp_path, "Train", **SHAPE).read(np.array([0]))
        assert np.array_equal(read.pixels, (events["p"] * 40 + events["y"]) * 50 + events["x"])
        assert np.array_equal(read.times, events["t"])


@pytest.mark.parametrize(
    "habit",
    [
        lambda e: e | {"p": 2 * e["p"] - 1},
        lambda e: e | {"p": e["p"].astype(bool)},
        lambda e: e | {"t": e["t"].astype(np.uint64) + np.uint64(1_700_000_000_000_000)},
        lambda e: {name: column[::-1] for name, column in e.items()},
        lambda e: {name: column.astype(float) for name, column in reversed(e.items())},
    ],
)
def test_habits_of_other_tools_change_nothing(habit):
    clean, other = (
        decode_file(saved(events, ".npy", None), "a.npy") for events in (recording(0), habit(recording(0)))
    )
    assert same(clean, other)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda e: e | {"t": e["t"] / 1e6}, "files.time_unit"),
        (lambda e: e | {"p": e["x"]}, "polarities"),
        (lambda e: e | {"x": e["x"] - 1}, "outside the sensor"),
        (lambda e: e | {"t": e["t"] * 10**6}, "lasts over"),
        (lambda e: e | {"y": e["y"][1:]}, "one length"),
        (lambda e: {"events": np.stack(list(e.values()), axis=1)}, "cannot be guessed"),
    ],
)
def test_what_is_ambiguous_is_refused(spoil, message):
    with pytest.raises(InputError, match=f"odd.npz .*{message}"):
        decode_file(saved(spoil(recording(0)), ".npz", None), "odd.npz")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_cut_off_or_mutated_file_is_read_or_refused_by_name(tmp_path, suffix):
    rng, content = np.random.default_rng(0), saved(recording(0), suffix, tmp_path)
    cut = (
        content[: -2 if suffix == ".csv" else -1]
        if suffix in (".raw", ".dat", ".csv")
        else content[: len(content) // 2 // 40 * 40 + 1]
    )
    with pytest.raises(InputError, match=f"odd{suffix}"):
        decode_file(cut, f"odd{suffix}")
    # What HDF5 makes of a mutated file is up to its library, and a table is slow to read.
    for _ in range({".h5": 0, ".csv": 40}.get(suffix, 200)):
        mutated = np.frombuffer(content, np.uint8).copy()
        mutated[rng.integers(rng.choice([150, len(content)]), size=3)] = rng.integers(256, size=3)
        try:
            raw = decode_file(mutated.tobytes(), f"odd{suffix}")
        except InputError as error:
            assert f"odd{suffix}" in str(error)
        else:
            assert (np.diff(raw.times, prepend=0) >= 0).all() and len(raw.times) == len(raw.pixels)


def test_a_compressed_file_past_the_limit_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "Train.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("3/huge.bin", bytes(10_000_000))
    with pytest.raises(InputError, match=r"huge.bin is over the limit"):
        open_folder(tmp_path, "Train")


@pytest.mark.parametrize(("encoding", "slash"), [("utf-8", "/"), ("cp437", "/"), ("cp437", "\\")])
def test_a_zip_that_does_not_say_how_its_names_are_written_is_read(tmp_path, encoding, slash):
    name = "café".encode(encoding)
    stand_in = "Q" * len(name)
    with zipfile.ZipFile(file := tmp_path / "Train.zip", "w") as archive:
        archive.writestr(f"Train{slash}{stand_in}{slash}one.npy", saved(recording(0), ".npy", None))
    file.write_bytes(file.read_bytes().replace(stand_in.encode(), name))
    assert len(open_folder(tmp_path, "Train", **SHAPE).read(np.array([0])).times) == 300


def test_a_class_whose_name_is_not_utf8_is_refused_before_training(tmp_path):
    for name in ("caf\udce9", "thé"):
        write(tmp_path / "Train" / name / "one.npy", recording(0))
    with pytest.raises(InputError, match="not UTF-8"):
        open_training_data(load_config(None, {"data": tmp_path}), untracked)


@pytest.mark.parametrize(
    ("count", "duration", "remark"),
    [
        (300, 300_000, "^None$"),
        (300, 2_000_000, "2,000 ms.* 300 ms.*cut_us"),
        (100, 300, "t is in µs"),
        (5, 300_000, "5 events"),
    ],
)
def test_samples_that_fill_a_frame_poorly_are_remarked_on(count, duration, remark):
    events, shape = recording(0, count, duration), Architecture(**SHAPE)
    events["t"][-1] = duration
    data = open_data(ProgramData([(events, "thé")]), "Train", shape)
    assert re.search(remark, str(poor_fit(data, shape, LinkSettings())))


def test_deep_files_are_read_and_a_link_in_a_circle_is_named(tmp_path):
    write(tmp_path / "Train/café/a/b/c/d/e/f/one.npy", recording(0))
    assert len(open_folder(tmp_path, "Train", **SHAPE).labels) == 1
    (tmp_path / "Train/café/again").symlink_to(tmp_path / "Train/café")
    with pytest.raises(InputError, match=r"again.* in a circle"):
        open_folder(tmp_path, "Train", **SHAPE)


def test_downsampling_and_the_window_change_the_input_but_not_the_fingerprint(tmp_path):
    events = recording(0)
    write(tmp_path / "Train/the\N{COMBINING ACUTE ACCENT}/one.npy", events)
    whole, reduced = (
        open_folder(tmp_path, "Train", **SHAPE, **own) for own in ({}, {"downsample": 3, "start_us": 9_000})
    )
    read, late = reduced.read(np.array([0])), events["t"] >= 9_000
    assert np.array_equal(read.pixels, ((events["p"] * 14 + events["y"] // 3) * 17 + events["x"] // 3)[late])
    assert np.array_equal(read.times, events["t"][late] - 9_000) and reduced.labels.tolist() == [1]
    assert np.array_equal(whole.identify(np.array([0])), reduced.identify(np.array([0])))


def test_data_that_does_not_fit_the_model_is_refused(tmp_path):
    for seed in range(20):
        write(tmp_path / f"Train/café/{seed}.npy", recording(seed))
    with pytest.raises(InputError, match=r"0.npy has an event outside the model's 49 × 40"):
        open_folder(tmp_path, "Train", **SHAPE | {"width": 49}).read(np.arange(20))
    with pytest.raises(InputError, match="span only 50 × 40"):
        open_folder(tmp_path, "Train", **SHAPE | {"width": 128, "height": 128})
    with pytest.raises(InputError, match="of class 'café'"):
        open_folder(tmp_path, "Train", width=50, height=40)


def test_an_empty_recording_is_a_sample_with_no_event(tmp_path):
    write(tmp_path / "Train/café/a.npy", recording(0))
    write(tmp_path / "Train/café/b.npy", {name: column[:0] for name, column in recording(0).items()})
    (tmp_path / "Train/café/c.bin").touch()
    assert open_folder(tmp_path, "Train", **SHAPE).read(np.arange(3)).bounds.tolist() == [0, 300, 300, 300]


@pytest.mark.parametrize("way", ["folders", "pattern", "cut", "program"])
def test_clips_of_a_recording_are_one_block_and_stay_together(tmp_path, way):
    clips, samples = Clips(), []
    for number in range(12):
        for clip in range(3):
            name = {"folders": f"take {number}/{clip}", "pattern": f"take{number}_clip{clip}"}.get(
                way, number
            )
            events = recording(number * 3 + clip) if way != "cut" else recording(number, duration=900_000)
            write(tmp_path / f"Train/café/{name}.npy", events)
            samples.append((events, "café", number))
    if way in ("pattern", "cut"):
        clips = Clips(recording_pattern=r"(take\d+)_") if way == "pattern" else Clips(cut_us=300_000)
    data = open_data(
        ProgramData(iter(samples)) if way == "program" else str(tmp_path),
        "Train",
        Architecture(**SHAPE),
        Reading(clips),
    )
    pool = unseen(data, NOTHING)
    assert (len(pool.indices), pool.blocks) == (36, 12) and data.read(pool.indices).times.max() < 300_000
    first, others = pool.split(5, np.random.default_rng(0))
    assert len(first) == 15 and not set(pool.hashes[first, 2]) & set(pool.hashes[others, 2])
    assert unseen(data, pool.hashes[:1, 0]).seen == unseen(data, used_hashes(pool.hashes[:1])).seen == 3


def test_recordings_that_share_a_clip_are_one(tmp_path):
    for name, seed in {"a/1": 0, "a/2": 1, "copy of a/2": 1, "copy of a/3": 2, "b/1": 3}.items():
        write(tmp_path / f"Train/café/{name}.npy", recording(seed))
    pool = unseen(open_folder(tmp_path, "Train", **SHAPE), NOTHING)
    assert (len(pool.indices), pool.blocks, pool.duplicates) == (4, 2, 1)


def test_without_train_and_test_every_recording_is_in_one_of_them(tmp_path):
    for seed in range(60):
        write(tmp_path / f"{SHAPE['class_names'][seed % 2]}/take {seed // 2}/{seed}.npy", recording(seed))
    train, test = (unseen(open_folder(tmp_path, part, **SHAPE), NOTHING) for part in ("Train", "Test"))
    assert (
        train.blocks + test.blocks == 30
        and len(train.indices) + len(test.indices) == 60
        and 2 < test.blocks < 12
    )


def test_a_file_is_known_again_when_it_is_cut_and_named(tmp_path):
    write(tmp_path / "Train/café/take/1.npy", recording(0))
    whole = unseen(open_folder(tmp_path, "Train", **SHAPE), NOTHING).hashes[:, 0]
    assert unseen(open_folder(tmp_path, "Train", **SHAPE, clips=Clips(cut_us=100_000)), whole).seen == 3


def test_a_data_set_with_a_random_transform_is_refused():
    class Jittered(list):
        def __getitem__(self, index):
            return recording(None), 0

    with pytest.raises(InputError, match="random transform"):
        ProgramData(Jittered([(recording(0), 0)])).source(Reading())
    with pytest.raises(InputError, match="several labels"):
        ProgramData([(recording(0), [0, 1])]).source(Reading())


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "parts",
    [
        ("Training", "Testing"),
        ("a/b/train", "a/b/test"),
        ("Train", "Test"),
        ("n-cars_train", "n-cars_test"),
        ("", ""),
    ],
)
def test_parts_are_never_taken_for_classes_nor_classes_for_parts(tmp_path, parts, zipped):
    names = "bus", "car", "train"
    for seed in range(60):
        write(tmp_path / "root" / parts[seed % 5 == 0] / names[seed % 3] / f"{seed}.npy", recording(seed, 9))
    root = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "root") if zipped else tmp_path / "root"
    train, test = (
        open_folder(root, part, width=50, height=40, class_names=names) for part in ("Train", "Test")
    )
    assert sorted([*train.numbers, *test.numbers]) == list(range(60))
    assert all(np.array_equal(own.labels, own.numbers % 3) for own in (train, test))
    assert not parts[0] or not (test.numbers % 5).any()


def test_a_stray_file_or_event_is_named(tmp_path):
    for seed in range(60):
        events = recording(seed)
        write(tmp_path / f"Train/{seed % 2}/{seed}.npy", events | {"x": events["x"] + 150 * (seed == 7)})
    with pytest.raises(InputError, match=r"1/7.npy has an event outside the 50 × 40"):
        open_training_data(load_config(None, {"data": tmp_path}), untracked)
    (tmp_path / "Train/labels.npy").touch()
    with pytest.raises(InputError, match=r"labels.npy is in no class"):
        open_folder(tmp_path, "Train")
