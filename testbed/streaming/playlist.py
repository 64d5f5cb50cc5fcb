"""Recordings one after another, on the background that calibration put around them."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

import numpy as np

from testbed.data.events import Events
from testbed.link.sensing import Scene
from testbed.streaming.steps import Inputs

FRAMES = 16  # Of background at a time.
_NOTHING = Events(np.zeros(0, np.uint16), np.zeros(0, np.int32), np.zeros(1, np.int64))


def play(
    recordings: Iterable[Inputs], gap_us: int, scene: Scene, rng: np.random.Generator
) -> Generator[Inputs, None, None]:
    """From time 0: a gap, the first recording, a gap, and so on to a last gap. Each one's times start at its own 0.

    Gaps and recordings are rounded up to whole steps.
    """
    scene, step_us, step = replace(scene, spread=1.0), scene.shape.step_us, 0
    gap = -(-gap_us // step_us)
    for own in recordings:
        yield from _background(scene, step, gap, rng)
        step, steps = step + gap, int(own.times.max(initial=0)) // step_us + 1
        parts = [Inputs(own.inputs, own.times + np.int64(step * step_us))]
        parts += _background(scene, step, steps * scene.link.background_adds, rng)
        inputs, times = map(np.concatenate, zip(*parts, strict=True))
        order, step = np.argsort(times, kind="stable"), step + steps
        yield Inputs(inputs[order], times[order])
    yield from _background(scene, step, gap, rng)


def _background(scene: Scene, first: int, steps: int, rng: np.random.Generator) -> Iterator[Inputs]:
    size = scene.link.frame_steps
    for start in range(first, first + steps, FRAMES * size):
        count = min(FRAMES * size, first + steps - start)
        silence = scene.observe(_NOTHING, np.zeros(-(-count // size), bool), 0, rng)[1].packed()
        times = np.repeat((start + np.arange(count)) * scene.shape.step_us, silence.counts().ravel()[:count])
        yield Inputs(silence.pixels[: len(times)].astype(np.uint32), times)
