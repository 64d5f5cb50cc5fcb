"""`send` and `listen`, with a SigMF recording between them."""

import numpy as np
import pytest
import sigmf
from scipy.signal import resample

import host
from testbed.errors import InputError
from testbed.link.air import complex_noise
from tests.host.streaming.conftest import EVENTS
from tests.streams import write_sigmf


@pytest.fixture(scope="module")
def sent(certified, events, tmp_path_factory):
    """A recording from `send`, and its packets."""
    path = tmp_path_factory.mktemp("sent") / "packets.sigmf-meta"
    assert host.send(certified, events, sigmf=path).sensor.packets == EVENTS
    return path, captures(path)


def captures(path):
    recording = sigmf.sigmffile.fromfile(str(path))
    recording.validate()
    return np.split(
        recording.read_samples(), [own["core:sample_start"] for own in recording.get_captures()[1:]]
    )


def classes(answers):
    return [own.classes for own in answers]


def test_listen_reads_what_send_wrote_with_its_times(certified, sent, answers):
    stream = host.listen(certified, sigmf=sent[0])
    heard = list(stream)
    assert len(heard) == len(sent[1]) == EVENTS and stream.status.receiver.sensors[0].missed == 0
    assert sum(own.classes == other.classes for own, other in zip(heard, answers, strict=True)) >= 16
    assert np.allclose(*(np.diff([own.time_us for own in each]) for each in (heard, answers)), atol=40)


@pytest.mark.parametrize(
    ("gain", "ppm", "datatype"), [(1e-6, 50, "cf32_le"), (1e5, -50, "cf32_le"), (900, 20, "ci16_le")]
)
def test_listen_needs_only_a_recording(certified, sent, tmp_path, gain, ppm, datatype):
    rng, pitch = np.random.default_rng(0), 20_001
    kept = [number for number in range(EVENTS) if number not in (4, 5)]
    samples = np.zeros(pitch * EVENTS, complex)
    for number in kept:
        samples[777 + number * pitch :][: len(sent[1][number])] = sent[1][number]
    samples = resample(samples, round(len(samples) * (1 + 1e-6 * ppm)))
    samples *= np.exp(2j * np.pi * ppm * 2_450 / 4e6 * np.arange(len(samples)))
    samples = gain * (samples + complex_noise(samples.shape, 3 * (3 / 32) ** 2 / 100, rng))
    stored = samples if datatype == "cf32_le" else np.rint(samples.view(float))
    stream = host.listen(certified, sigmf=write_sigmf(tmp_path / "heard", stored, 4e6, datatype))
    heard, clean = list(stream), list(host.listen(certified, sigmf=sent[0]))
    assert classes(heard) == [clean[number].classes for number in kept]
    expected = (777 + pitch * np.array(kept)) / 4 + clean[0].time_us
    assert np.allclose([own.time_us for own in heard], expected, atol=10)
    assert stream.status.receiver.sensors[0].missed == 2


def test_one_receiver_serves_eight_sensors(certified, events, sent, tmp_path):
    packets = []
    for address in range(8):
        host.send(certified, events, sigmf=tmp_path / str(address), address=address, seconds=3)
        packets.append(captures(tmp_path / f"{address}.sigmf-meta"))
    samples = np.concatenate([own for turn in zip(*packets, strict=True) for own in turn])
    samples += complex_noise(samples.shape, 1e-4, np.random.default_rng(0))
    path = write_sigmf(tmp_path / "all", samples, 4e6)
    heard, clean = (
        list(host.listen(certified, sigmf=path, sensors=range(8))),
        list(host.listen(certified, sigmf=sent[0])),
    )
    assert [(own.sensor, own.classes) for own in heard] == [
        (n, own.classes) for own in clean[:3] for n in range(8)
    ]
    assert [own.sensor for own in host.listen(certified, sigmf=path, sensors=[6])] == [6] * 3


def test_send_keeps_its_recording_when_the_source_fails(certified, events, tmp_path):
    with pytest.raises(InputError, match="backwards"):
        host.send(certified, [events, events], sigmf=tmp_path / "kept")
    assert len(captures(tmp_path / "kept.sigmf-meta")) == EVENTS
    with pytest.raises(InputError, match="never overwritten"):
        host.send(certified, events, sigmf=tmp_path / "kept")
    host.send(certified, events, sigmf=tmp_path / "none", seconds=0.5)
    assert not list(host.listen(certified, sigmf=tmp_path / "none"))


def test_a_recording_at_another_rate_is_refused(certified, tmp_path):
    with pytest.raises(InputError, match="has 2 MS/s, and the link was certified at 4"):
        host.listen(certified, sigmf=write_sigmf(tmp_path / "slow", np.ones(100), 2e6))
