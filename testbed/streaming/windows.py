"""Listening windows: the wake-up receiver sleeps where a predictor expects no packet.

This is the talk's conformal scheduling (Cohen, Park, Simeone, Popovski, Shamai, arXiv:2302.07675). A threshold
on the predictor's ratings moves after every hit and miss, so that misses keep to their target, however poor it is.
"""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

SLOTS = 512  # From one packet to the horizon.
HISTORY, FEWEST_GAPS = 64, 4
HORIZON = 1.6  # Times the longest recent gap.
STEP, ALWAYS = 0.25, 5.0  # The effort's step, and the effort from which the receiver never sleeps.

# From the recent gaps between packets [gap] and the slots' centres [slot], both in seconds, to a rating [slot]
# that is not negative: how likely the next packet is to come in that slot.
Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]


def like_recent_gaps(gaps: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """A kernel density of the gaps, each as wide as the distance to the nearest third of the others."""
    nearest = np.sort(np.abs(gaps - gaps[:, None]), axis=1)[:, len(gaps) // 3]
    widths = np.maximum(nearest, slots[1] - slots[0])
    return (np.exp(-0.5 * ((slots[:, None] - gaps) / widths) ** 2) / widths).sum(axis=1)


class Windows:
    """When to listen for one sensor. Times are in seconds.

    After each packet it picks the best-rated slots, until they hold 1 - exp(-effort) of the ratings. Past the
    horizon it listens until a packet comes, whose counter then reveals the misses. For every packet, heard or not,

        effort ← effort + `STEP` · (missed - target).

    The sum telescopes, and nothing is slept through at an effort of `ALWAYS`. So of n packets, at most
    target · n + `ALWAYS` / `STEP` are missed, plus the longest run of misses. Those that the air lost count too:
    if they alone exceed the target, the receiver never sleeps.
    """

    def __init__(self, target: float, predictor: Predictor = like_recent_gaps, step: float = STEP) -> None:
        self._target, self._predictor, self._step = target, predictor, step
        self._effort, self._gaps = -math.log(target), deque[float](maxlen=HISTORY)
        self._last: float | None = None
        self._asleep, self._slot, self._slept = np.zeros(0, bool), 1.0, 0.0

    def listens(self, time: float) -> bool:
        slot = -1 if self._last is None else int((time - self._last) / self._slot)
        return not (0 <= slot < len(self._asleep) and self._asleep[slot])

    def slept(self, time: float) -> float:
        """For how long in all, up to `time`."""
        passed = 0 if self._last is None else (time - self._last) / self._slot
        return self._slept + self._slot * float(np.clip(passed - np.flatnonzero(self._asleep), 0, 1).sum())

    def heard(self, time: float, missed: int) -> None:
        """A packet came, and its counter shows that `missed` came before it unheard."""
        self._slept = self.slept(time)
        if self._last is not None and time > self._last:
            self._gaps.append((time - self._last) / (missed + 1))
        self._last = time
        self._effort += self._step * (missed - self._target * (missed + 1))
        self._asleep = np.zeros(0, bool)
        if len(self._gaps) >= FEWEST_GAPS and self._effort < ALWAYS:
            self._slot = HORIZON * max(self._gaps) / SLOTS
            ratings = self._predictor(np.array(self._gaps), self._slot * (np.arange(SLOTS) + 0.5))
            order = np.argsort(-ratings, kind="stable")
            better = np.cumsum(ratings[order]) - ratings[order]
            self._asleep = np.empty(SLOTS, bool)
            self._asleep[order] = better >= -math.expm1(-self._effort) * ratings.sum()
