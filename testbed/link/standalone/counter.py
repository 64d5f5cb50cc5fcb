"""The packet's counter, which follows the payload as an on-off pattern. The wake-up receiver reads it.

So a stream's packet starts with exactly the packet that was certified, and the main receiver is off by then.
The counter can change neither an answer nor its energy.
"""

import functools

import numpy as np

from testbed.link.standalone.envelope import detect
from testbed.link.standalone.packet import TICK, Preamble, shared_generator

COUNTS = 256  # A sensor's first packet has 0, and later ones 1 to 255, round and round.
SLOTS = 32  # Of a pattern. Half of them are on.
DISTANCE = 10  # Any two patterns differ in at least this many.
MOST_IN_A_ROW = 3  # Longer runs would begin to look like a wake-up signal.
LEAST_MATCH, LEAST_LEAD = 0.7, 0.1  # Correlation with the best pattern, and its lead over the next.


def count_of(packet: int) -> int:
    """The counter of a sensor's `packet`, the first being 0."""
    return packet and 1 + (packet - 1) % (COUNTS - 1)


def missed_between(earlier: int, later: int) -> int:
    """Packets between two counters. A 0 shows that the sensor has started again, and says nothing of any."""
    return later and (later - earlier - 1) % (COUNTS - 1)


def counter_length(preamble: Preamble) -> int:
    """Chips from the payload's end. A run of silence comes first, for the echoes to die away."""
    return preamble.run_chips + SLOTS * _slot_chips(preamble)


def with_counter(packets: np.ndarray, counts: np.ndarray, preamble: Preamble) -> np.ndarray:
    """`packets` [frame, chip], each followed by its counter of `counts` [frame]."""
    pulses = np.repeat(_patterns()[counts], _slot_chips(preamble), axis=1) * _polarity(preamble)
    return np.hstack([packets, np.zeros((len(packets), preamble.run_chips), np.float32), pulses])


def read_counter(chips: np.ndarray, preamble: Preamble, noise: float, noise_figure_db: float) -> int | None:
    """From int16 `chips` [chip, I/Q] that end where the counter does. None if it is too weak to be sure of.

    noise: its variance in a chip, to which the wake-up receiver's noise figure adds.
    """
    ticks = SLOTS * _slot_chips(preamble) // TICK
    settled = detect(chips[None, :0], preamble)[1]._replace(
        ticks=np.array([1 << 20]), floor=np.array([[noise, 0]])
    )
    energies = detect(chips[None, -TICK * ticks :], preamble, noise_figure_db, settled)[1].energies[
        0, -ticks:
    ]
    slots = np.sqrt(energies.reshape(SLOTS, -1).sum(axis=1))
    slots -= slots.mean()
    matches = (2 * _patterns() - 1) @ slots / (np.sqrt(SLOTS * (slots @ slots)) + 1e-9)
    second, best = np.sort(matches)[-2:]
    return int(matches.argmax()) if best >= LEAST_MATCH and best - second >= LEAST_LEAD else None


def _slot_chips(preamble: Preamble) -> int:
    """Half a run, in whole ticks."""
    return preamble.run_chips // (2 * TICK) * TICK


@functools.cache
def _polarity(preamble: Preamble) -> np.ndarray:
    chips = SLOTS * _slot_chips(preamble)
    return shared_generator(3, preamble.address).choice([-1, 1], chips).astype(np.float32)


@functools.cache
def _patterns() -> np.ndarray:
    """float32 [count, slot], 1 where it is on."""
    trials = shared_generator(4, 0).random_sample((20_000, SLOTS)).argsort(axis=1) < SLOTS // 2
    in_a_row = np.lib.stride_tricks.sliding_window_view(trials, MOST_IN_A_ROW + 1, axis=1).sum(axis=2)
    left, chosen = trials[(in_a_row % (MOST_IN_A_ROW + 1)).all(axis=1)], []
    for _ in range(COUNTS):
        chosen.append(left[0])
        left = left[(left != left[0]).sum(axis=1) >= DISTANCE]
    return np.array(chosen, np.float32)
