"""Events as the sensor's time steps. How the events are cut into chunks changes no step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.data.raw import start_of
from testbed.data.settings import Task
from testbed.errors import InputError
from testbed.kernels import kernel

MOST_LATE_US = 100_000  # A camera's events come a little out of order. More than this is a fault.
MOST_AHEAD_US = 7 * 24 * 3_600_000_000
MOST_STEPS = 256  # At a time, so that a long silence takes no memory, and the background is checked often.

# What the kernel remembers: the step that is not yet over, the newest time, and how many events came too late.
OPEN, NEWEST, LATE = range(3)


class Inputs(NamedTuple):
    """Consecutive events. inputs: uint32 [event], indices into the model's input. times: int64 [event], µs."""

    inputs: np.ndarray
    times: np.ndarray


class Steps(NamedTuple):
    """Consecutive steps, as one frame of `spikes`. The first begins at `start_us` on the events' clock."""

    start_us: int
    spikes: SpikeTrains


@dataclass
class SourceTally:
    """late: events that came after their step was over, and were counted in the step that was open.

    dropped: events that a live source gave faster than they were read. stalls: how often it fell quiet.
    """

    events: int = 0
    late: int = 0
    dropped: int = 0
    stalls: int = 0


def in_steps(chunks: Iterable[Inputs], task: Task, tally: SourceTally) -> Iterator[Steps]:
    """Each step as soon as an event shows that it is over, and the last one when `chunks` end."""
    origin, state, held = None, np.zeros(3, np.int64), np.zeros(0, np.uint16)
    last_seen = np.full(task.inputs, -1, np.int64)
    for inputs, times in chunks:
        if origin is None and len(times):
            origin = state[NEWEST] = start_of(int(times[0]))
        while len(times):
            assert origin is not None
            start_us = origin + int(state[OPEN]) * task.step_us
            used, pixels, bounds = _bin(inputs, times, origin, task.step_us, held, last_seen, state)
            inputs, times, held = inputs[used:], times[used:], pixels[bounds[-1] :].copy()
            tally.events, tally.late = tally.events + used, int(state[LATE])
            if len(bounds) > 1:
                yield Steps(start_us, SpikeTrains(pixels, bounds[None]))
            if len(times):
                _require_steady(int(times[0] - state[NEWEST]), tally.events + 1)
    if origin is not None:
        yield Steps(origin + int(state[OPEN]) * task.step_us, SpikeTrains(held, np.array([[0, len(held)]])))


def _require_steady(jump_us: int, number: int) -> None:
    if jump_us < -MOST_LATE_US:
        raise InputError(
            f"The events' clock runs backwards by {-jump_us / 1e6:,.3f} s at event {number:,}. The events before it "
            "were used. Sort the events by time, or play what follows as a stream of its own."
        )
    if jump_us > MOST_AHEAD_US:
        raise InputError(
            f"The events' clock jumps ahead by over a week at event {number:,}. The events before it were used. "
            "Remove that event, or set files.time_unit if t is not in µs."
        )


@kernel
def _bin(
    inputs: np.ndarray,
    times: np.ndarray,
    origin: int,
    step_us: int,
    held: np.ndarray,
    last_seen: np.ndarray,
    state: np.ndarray,
) -> tuple[int, np.ndarray, np.ndarray]:
    """How many events it used, the active inputs, and the bounds of the steps that are over. The rest is open."""
    pixels, bounds = np.empty(len(held) + len(inputs) + 1, np.uint16), np.zeros(MOST_STEPS + 1, np.int64)
    for place, pixel in enumerate(held):
        pixels[place] = pixel
    size, closed, used, step, newest = len(held), 0, 0, state[OPEN], state[NEWEST]
    end = origin + (step + 1) * step_us
    while used < len(times) and -MOST_LATE_US <= times[used] - newest <= MOST_AHEAD_US:
        time, pixel = times[used], inputs[used]
        while time >= end and closed < MOST_STEPS:
            closed, step, end = closed + 1, step + 1, end + step_us
            bounds[closed] = size
        if time >= end:
            break
        state[LATE] += time < end - step_us
        pixels[size] = pixel
        size += last_seen[pixel] != step
        last_seen[pixel], newest, used = step, max(newest, time), used + 1
    state[OPEN], state[NEWEST] = step, newest
    return used, pixels[:size], bounds[: closed + 1]
