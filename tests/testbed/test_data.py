import shutil

import numpy as np
import pytest

from testbed.data.digits import Digits
from testbed.errors import InputError
from tests.recordings import encode, open_folder, real_nmnist, write_part


def one_recording(root, content):
    (root / "Train/3").mkdir(parents=True, exist_ok=True)
    (root / "Train/3/00042.bin").write_bytes(content)
    return open_folder(root, "Train")


def contents(data):
    return sorted(zip(data.identify(np.arange(len(data.labels))).tolist(), data.labels.tolist(), strict=True))


def test_the_five_bytes_of_an_event(tmp_path):
    data = one_recording(tmp_path, bytes([7, 2, 0x00, 0x01, 0x02, 33, 33, 0x84, 0x93, 0xE0]))
    events = data.read(np.array([0]))
    assert (events.pixels.tolist(), events.times.tolist()) == ([2 * 34 + 7, 2311], [258, 300_000])
    assert (data.labels.tolist(), data.numbers.tolist()) == ([3], [42])


def test_overflow_markers_and_unsorted_events(tmp_path):
    events = one_recording(tmp_path, encode([1, 0, 2, 3], [0, 240, 0, 0], [0] * 4, [9000, 0, 5, 900])).read(
        np.array([0])
    )
    assert (events.pixels.tolist(), events.times.tolist()) == ([2, 1, 3], [8197, 9000, 9092])


def test_a_fingerprint_ignores_timing_but_not_polarity(tmp_path):
    def identify(polarity, time):
        return one_recording(tmp_path, encode([1, 2] * 2, [3, 4] * 2, polarity * 2, time * 2)).identify(
            np.array([0])
        )[0, :2]

    assert (identify([0, 1], [5, 6]) == identify([0, 1], [90, 2])).tolist() == [True, False]
    assert identify([0, 1], [5, 6])[0] != identify([1, 0], [5, 6])[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [(bytes(7), "cut off"), (bytes([34, 0, 0, 0, 0]), "outside"), (bytes(9_000_000), "limit")],
    ids=range(3),
)
def test_a_bad_recording_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(InputError, match=f"00042.bin .*{message}"):
        one_recording(tmp_path, content).read(np.array([0]))


def test_the_data_set_as_people_have_it(tmp_path):
    clean = write_part(tmp_path / "clean", "Train", 30)
    littered = shutil.copytree(clean / "Train", tmp_path / "mes données/N-MNIST/train")
    for name in (".DS_Store", "3/._00008.bin", "3/Thumbs.db"):
        (littered / name).write_bytes(b"litter")
    shutil.make_archive(tmp_path / "zipped/Train", "zip", clean)
    shutil.copytree(clean, tmp_path / "nested/Train")
    whole = write_part(shutil.copytree(clean, tmp_path / "whole/N-MNIST"), "Test", 5)
    shutil.make_archive(tmp_path / "download/all", "zip", whole.parent)
    for root in (
        tmp_path / "mes données",
        littered,
        tmp_path / "zipped",
        tmp_path / "zipped/Train.zip",
        tmp_path / "nested",
        whole / "Test",
        tmp_path / "download",
        tmp_path / "download/all.zip",
    ):
        assert contents(open_folder(root, "Train")) == contents(open_folder(clean, "Train"))
    with pytest.raises(InputError, match="no Test folder"):
        open_folder(clean, "Test")
    with pytest.raises(InputError, match="holds both"):
        open_folder(tmp_path, "Train")


def test_the_embedded_digits_are_distinct_and_always_give_the_same_events():
    train, test = Digits("Train"), Digits("Test")
    fingerprints = np.concatenate(
        [train.identify(np.arange(4000))[:, 0], test.identify(np.arange(1000))[:, 0]]
    )
    assert len(set(fingerprints)) == 5000 and set(np.bincount(np.append(train.labels, test.labels))) == {500}
    assert np.array_equal(train.read(np.arange(50)).hashes()[[31, 7]], train.read(np.array([31, 7])).hashes())


def test_the_embedded_digits_resemble_their_nmnist_recordings():
    digits, real, indices = Digits("Train"), open_folder(real_nmnist(), "Train"), np.arange(200)
    twins = np.argsort(real.numbers)[digits.numbers[indices] - 1]
    assert np.array_equal(digits.identify(indices)[:, 0], real.identify(twins)[:, 0])

    def by_saccade(events):
        recording = np.repeat(indices, np.diff(events.bounds))
        cell = (recording * 3 + np.minimum(events.times // 100_000, 2)) * 2312 + events.pixels
        return np.bincount(cell, minlength=200 * 3 * 2312)

    emulated, recorded = by_saccade(digits.read(indices)), by_saccade(real.read(twins))
    assert (
        emulated.sum() == pytest.approx(recorded.sum(), rel=0.05)
        and np.corrcoef(emulated, recorded)[0, 1] > 0.75
    )
