"""A long stream of unseen recordings through `testbed run`, on loopback: alone, and with seven neighbours.

python benchmarks/stream.py NMNIST_ROOT [RECORDINGS]

Gaps last 0.5 to 30 s, and the background swings between half and twice the nominal every ten minutes.
"""

import sys
import tempfile
import time

import numpy as np

import host
from host.datasets import open_data
from host.runs.finished import Finished
from testbed.batches import untracked
from tests.streams import on_background

ROOT, COUNT = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1_000
RECORDING_US = 310_000
LATE_US = 490_000  # An answer so long after a recording's end, but before the next, still counts as its own.
NEIGHBOURS = {"neighbours": [{"address": address, "per_second": 1} for address in range(1, 8)]}


def level(seconds):
    return 2 ** np.sin(2 * np.pi * seconds / 600)


def timed(chunks, spent):
    """Making the events is no part of the link's work."""
    began = time.process_time()
    for chunk in chunks:
        spent[0] += time.process_time() - began
        yield chunk
        began = time.process_time()


for name, channel in (("Alone", {}), ("Seven neighbours", NEIGHBOURS)):
    with tempfile.TemporaryDirectory() as folder:
        host.calibrate(out=folder, data=ROOT, link="standalone", npu="native", channel=channel)
        run, rng = Finished.open(folder), np.random.default_rng(0)
        model = run.folder.model()
        data = open_data(ROOT, "Test", model.shape)
        chosen = rng.choice(
            run.unseen_samples(run.config, data, model, COUNT, untracked).indices, COUNT, False
        )
        onsets = np.cumsum(rng.integers(500_000, 30_000_000, COUNT) + RECORDING_US)
        spent, began = [0.0], time.process_time()
        chunks = on_background(data, chosen, onsets, int(onsets[-1]) + 2_000_000, rng, level)
        stream = host.run(folder, timed(chunks, spent))
        answers = list(stream)
        seconds, status = time.process_time() - began - spent[0], stream.status

    times = np.array([own.time_us for own in answers])
    event = np.searchsorted(onsets, times) - 1
    owned = (event >= 0) & (times - onsets[event] < RECORDING_US + LATE_US)
    answered, first, each = np.unique(event[owned], return_index=True, return_counts=True)
    firsts = [answers[index] for index in np.flatnonzero(owned)[first]]
    right = sum(
        str(label) in own.classes for label, own in zip(data.labels[chosen[answered]], firsts, strict=True)
    )
    delays, hours = (times[owned][first] - onsets[answered]) / 1e3, status.sensor.seconds / 3_600
    receiver, phantoms = status.receiver, np.count_nonzero(~owned)
    size = np.mean([len(own.classes) for own in firsts])
    print(f"{name}: {COUNT:,} recordings in {hours:.2f} h, at {dict(run.certificate.thresholds)}")
    print(f"  answer holds the class  {right / COUNT:.1%} (at least 88%), in {size:.2f} classes")
    print(f"  a second answer         {np.count_nonzero(each > 1) / COUNT:.1%} (at most 1%)")
    print(f"  phantoms                {phantoms}, or {phantoms / hours:.2f} an hour (at most 1)")
    print(f"  median latency          {np.median(delays):.0f} ms (at most 150)")
    print(f"  CPU time for an hour    {seconds / hours:.1f} s (under 60)")
    print(f"  packets sent and missed {status.sensor.packets:,} and {receiver.sensors[0].missed}")
    print(f"  false wake-ups          {receiver.false_wake_ups / hours:.1f} an hour")
    print(
        f"  plain noise skipped     {receiver.skipped_seconds / receiver.seconds:.2%} of the air",
        *status.warnings,
    )
