"""A run's raw samples as a SigMF recording."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sigmf import SigMFFile

from drivers.framing.layout import IF, SAMPLES_PER_CHIP
from host.files import require_new, whole_file, write_whole
from host.runs.iq import read_raw
from host.runs.records import Record
from host.runs.run import BATCHES, SAMPLES, Run, RunLike
from host.scope import describe_link
from testbed.data.dataset import OUTLIER
from testbed.errors import InputError
from testbed.link.signals import RawBurst
from testbed.table import NO_SIGNAL

EXTENSION = {"name": "neurocomm", "version": "1.0.0", "optional": True}
SUFFIXES = ".sigmf-meta", ".sigmf-data"


class SigmfExport(Record):
    """The two files of a recording, which holds `frames` frames in `samples` IQ samples."""

    meta: Path
    data: Path
    frames: int
    samples: int


def export_sigmf(run: RunLike, out: str | Path) -> SigmfExport:
    """Write `out`.sigmf-meta and `out`.sigmf-data from a run that was made with `keep_iq`.

    Each burst is a capture, and each frame an annotation. A lost frame's annotation spans its whole burst.
    """
    folder = Run.existing(run)
    config, radio = folder.config(), folder.radio()
    batches = sorted(f"{BATCHES}/{file.name}" for file in (folder.path / BATCHES).glob("[!.]*.npz"))
    if not config.keep_iq:
        raise InputError(f"{folder.path} kept no raw samples. Make a run with `testbed calibrate --keep-iq`.")
    if not (batches and radio):
        raise InputError(f"{folder.path} has sent nothing yet. Carry on with `testbed calibrate --resume`.")
    meta, data = sigmf_paths(out)
    require_new(meta)
    require_new(data)

    frequency = radio.get("rx_frequency_hz", radio.get("emulated_carrier_hz"))
    annotations: list[dict[str, Any]] = []
    captures, first, frames, digest = [], 0, 0, hashlib.sha512()
    with whole_file(data, overwrite=False) as file:
        for burst, tags in _bursts(folder, batches):
            codes = burst.codes.astype("<i2").tobytes()
            file.write(codes)
            digest.update(codes)
            captures.append(
                {"core:sample_start": first} | ({"core:frequency": frequency} if frequency else {})
            )
            annotations += _annotations(burst, tags, first)
            first, frames = first + len(burst.codes), frames + len(tags)
    header = {
        "core:datatype": "ci16_le",
        "core:sample_rate": radio.get("rx_sample_rate", radio.get("emulated_sample_rate")),
        "core:sha512": digest.hexdigest(),
        "core:recorder": "neurocomm-testbed",
        "core:hw": radio["carrier"],
        "core:description": f"{describe_link(config.channel, radio)} Full scale is 2,048.",
        "core:extensions": [EXTENSION],
        "neurocomm:samples_per_chip": SAMPLES_PER_CHIP,
        "neurocomm:if_cycles_per_sample": IF,
        "neurocomm:radio": radio,
    }
    annotations.sort(key=lambda annotation: annotation["core:sample_start"])
    recording = SigMFFile({"global": header, "captures": captures, "annotations": annotations})
    write_whole(meta, recording.dumps().encode(), overwrite=False)
    return SigmfExport(meta=meta, data=data, frames=frames, samples=first)


def sigmf_paths(out: str | Path) -> tuple[Path, Path]:
    """The metadata and the data of a recording, from its name with or without a suffix."""
    base = Path(out).with_suffix("") if Path(out).suffix in (".sigmf", *SUFFIXES) else Path(out)
    return Path(f"{base}{SUFFIXES[0]}"), Path(f"{base}{SUFFIXES[1]}")


def _bursts(run: Run, batches: list[str]) -> Iterator[tuple[RawBurst, list[dict[str, Any]]]]:
    """Each burst, with what is known of each of its frames."""
    size, recordings, rows = run.plan().batch_size, run.read_arrays(SAMPLES), run.schedule()
    labels = {label: f"class {name}" for label, name in enumerate(run.model().shape.class_list)}
    labels |= {NO_SIGNAL: "no signal", OUTLIER: "outlier"}
    for name in batches:
        round_number, batch = map(int, Path(name).stem.split("-"))
        stored = run.read_arrays(name)
        sent = np.arange(len(stored["lost"]))
        if "frames" in stored:  # `replay` may send a recording several times.
            sent[stored["frames"]] = np.arange(stored["frames"].shape[1])
        tags = [
            {
                "core:label": labels[rows["label"][row]],
                "neurocomm:round": round_number,
                "neurocomm:batch": batch,
                "neurocomm:frame": frame,
                "neurocomm:recording": int(recordings["numbers"][rows["sample"][row]])
                if not rows["silent"][row]
                else -1,
                "neurocomm:level_db": float(rows["level_db"][row]),
                "neurocomm:lost": bool(stored["lost"][frame]),
            }
            for frame, row in enumerate(batch * size + sent)
        ]
        for burst in read_raw(run, name):
            yield burst, tags[: len(burst.spans)]
            tags = tags[len(burst.spans) :]


def _annotations(burst: RawBurst, tags: list[dict[str, Any]], first: int) -> Iterator[dict[str, Any]]:
    """One for each frame, or for each part of a frame that takes several slots."""
    for parts, tag in zip(burst.spans.tolist(), tags, strict=True):
        for part, (start, count) in enumerate([(0, len(burst.codes))] if tag["neurocomm:lost"] else parts):
            yield {
                "core:sample_start": first + start,
                "core:sample_count": count,
                "neurocomm:part": part,
            } | tag
