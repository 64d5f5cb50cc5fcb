"""Streams of events, traffic and recordings, for the tests and benchmarks of `run`, `send` and `listen`."""

import json
from pathlib import Path

import numpy as np

EVENT = np.dtype([("x", "u2"), ("y", "u2"), ("t", "i8"), ("p", "u1")])


def as_events(inputs, times, side=34):
    events = np.empty(len(times), EVENT)
    events["t"] = times
    rest, events["x"] = np.divmod(inputs, side)
    events["p"], events["y"] = np.divmod(rest, side)
    return events


def on_background(data, indices, onsets_us, end_us, rng, level=lambda seconds: 1.0, noise_rate=0.02):
    """Chunks of a second: recordings of `data` from their onsets on, in Poisson noise at `level` times the nominal."""
    waiting = as_events(np.zeros(0, int), np.zeros(0, int))
    upcoming = list(zip(indices, onsets_us, strict=True))[::-1]
    for start in range(0, end_us, 1_000_000):
        end = min(start + 1_000_000, end_us)
        count = rng.poisson(-np.log1p(-noise_rate * level(start / 1e6)) * 2_312 * (end - start) / 7_500)
        times = np.sort(rng.integers(start, end, count, np.int64))
        chunk = as_events(rng.integers(2_312, size=count, dtype=np.uint16), times)
        while upcoming and upcoming[-1][1] < end:
            index, onset = upcoming.pop()
            own = data.read(np.array([index]))
            waiting = np.concatenate([waiting, as_events(own.pixels, own.times + np.int64(onset))])
        if len(waiting):
            chunk, waiting = (
                np.concatenate([chunk, waiting[waiting["t"] < end]]),
                waiting[waiting["t"] >= end],
            )
            chunk = chunk[np.argsort(chunk["t"], kind="stable")]
        yield chunk


def write_sigmf(base, samples, sample_rate, datatype="cf32_le"):
    Path(f"{base}.sigmf-data").write_bytes(
        samples.astype("<c8" if datatype == "cf32_le" else "<i2").tobytes()
    )
    header = {"core:datatype": datatype, "core:sample_rate": sample_rate, "core:version": "1.0.0"}
    meta = {"global": header, "captures": [{"core:sample_start": 0}], "annotations": []}
    Path(f"{base}.sigmf-meta").write_text(json.dumps(meta))
    return f"{base}.sigmf-meta"


def periodic(count, rng):
    """Once a second, each gap with a standard deviation of 5%."""
    return np.cumsum(rng.normal(1, 0.05, count))


def bursty(count, rng):
    """Bursts of five packets on average, half a second apart, with a mean of 20 s between bursts."""
    return np.cumsum(
        np.where(rng.random(count) < 0.2, 0.5 + rng.exponential(20, count), rng.normal(0.5, 0.05, count))
    )


def changing(count, rng):
    """Periodic, but every 250 packets the period changes without warning, by up to eight times."""
    return np.cumsum(np.resize(np.repeat([1, 4, 0.5, 2, 0.7, 3], 250), count) * rng.normal(1, 0.05, count))


TRAFFIC = {"periodic": periodic, "bursty": bursty, "changing": changing}


def useless(gaps, slots):
    """A predictor that is sure of slots that it draws at random."""
    return np.random.default_rng(int(gaps[-1] * 1e9)).random(len(slots)) ** 4


def schedule(times, windows):
    """The share of packets that are missed, the longest run of them, and the share of the time awake."""
    run, runs = 0, []
    for time in times:
        if windows.listens(time):
            windows.heard(time, run)
            runs, run = [*runs, run], 0
        else:
            run += 1
    return (sum(runs) + run) / len(times), max(*runs, run), 1 - windows.slept(times[-1]) / times[-1]
