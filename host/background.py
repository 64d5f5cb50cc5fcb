"""The background that a configuration names, shared out among the twin, the test on air and later checks."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from host.config import Config
from host.runs.records import Background, Plan
from testbed.data.formats import SUFFIXES, read_recording
from testbed.data.raw import input_indices
from testbed.data.settings import Reading
from testbed.errors import InputError
from testbed.link.background import Recorded
from testbed.link.sensing import Scene
from testbed.links import Link
from testbed.networks.settings import Architecture

# Which part of each recording serves what.
TWIN, ON_AIR, LATER = (0, 0.25), (0.25, 0.75), (0.75, 1)
SPREAD = 2.0
FEWEST_FRAMES = 100  # A promise of one phantom in a hundred frames says nothing of fewer.


def open_scene(config: Config, link: Link) -> Scene:
    """With the whole of the background's recordings, if there are any."""
    asked = config.background
    spread = asked.spread or (SPREAD if link.trigger.follows_background and not asked.recordings else 1.0)
    recorded = _read(config, link) if asked.recordings else None
    return Scene(link.model.shape, link.settings, asked.scale, spread, recorded)


def share(scene: Scene, part: tuple[float, float]) -> Scene:
    return replace(scene, recorded=scene.recorded.share(*part)) if scene.recorded else scene


def record_of(scene: Scene) -> Background:
    if not (recorded := scene.recorded):
        return Background(scale=scene.scale, spread=scene.spread)
    arrays = recorded.pixels, recorded.bounds, recorded.stretches
    return Background(
        scale=scene.scale,
        spread=scene.spread,
        seconds=recorded.steps * scene.shape.step_us / 1e6,
        digest=hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest(),
    )


def require_same_background(scene: Scene, plan: Plan) -> None:
    if record_of(scene).digest != plan.background.digest:
        raise InputError(
            "The background recordings have changed since the plan. Restore them, or start a new run."
        )


def _read(config: Config, link: Link) -> Recorded:
    shape, frame = link.model.shape, link.settings.frame_steps
    step_seconds, shortest = shape.step_us / 1e6, 4 * (link.trigger.lead_in + frame + 1)
    pixels, counts = [], []
    for path in _files(config.background.recordings):
        own_pixels, own_counts = _in_steps(path, config.reading.over(shape), shape)
        if len(own_counts) < shortest:
            raise InputError(
                f"The events of the background recording {path} last {len(own_counts) * step_seconds:.3g} s, and each "
                f"file must last {shortest * step_seconds:.3g} s. Record for longer, or check files.time_unit."
            )
        pixels.append(own_pixels)
        counts.append(own_counts)
    edges = np.cumsum([0, *map(len, counts)])
    if edges[-1] < FEWEST_FRAMES * frame:
        raise InputError(
            f"The background recordings last {edges[-1] * step_seconds:.3g} s, too little to say how often silence is "
            f"answered. Record at least {FEWEST_FRAMES * frame * step_seconds:,.0f} s, which is {FEWEST_FRAMES} frames."
        )
    bounds = np.append(0, np.cumsum(np.concatenate(counts)))
    return Recorded(np.concatenate(pixels), bounds, np.column_stack([edges[:-1], edges[1:]]))


def _files(names: tuple[str, ...]) -> list[Path]:
    files = []
    for path in map(Path, names):
        if not path.exists():
            raise InputError(
                f"There is no background recording {path}. Restore it, or correct background.recordings."
            )
        inside = sorted(own for own in path.glob("[!.]*") if own.suffix.lower() in SUFFIXES)
        if path.is_dir() and not inside:
            raise InputError(
                f"The folder {path} holds no background recording: no {', '.join(SUFFIXES)} file."
            )
        files += inside or [path]
    return list(dict.fromkeys(files))


def _in_steps(path: Path, reading: Reading, shape: Architecture) -> tuple[np.ndarray, np.ndarray]:
    """A file's active inputs, uint16 [spike], and how many each whole step has, int64 [step]."""
    chunk = read_recording(path, reading.files, reading.audio)
    inputs = input_indices(chunk.pixels, shape)
    if inputs is None or (all(chunk.sensor) and chunk.sensor != (shape.width, shape.height)):
        raise InputError(
            f"The background recording {path} is not from a sensor of the model's {shape.width} × {shape.height} "
            "pixels. Record it with the sensor that gave the data."
        )
    steps = chunk.times.astype(np.int64) // shape.step_us
    whole = steps.max(initial=0)
    steps, inputs = np.divmod(np.unique((steps * shape.inputs + inputs)[steps < whole]), shape.inputs)
    return inputs.astype(np.uint16), np.bincount(steps, minlength=whole)
