"""When the main receiver is on, and where it takes the pilots to be: (14), (15) and (22).

Twin, replay and live reception all go through `gate`. It is told nothing of the transmitter's timing.
"""

from typing import NamedTuple

import numpy as np

from testbed.kernels import kernel
from testbed.link.waveform import pilot_lag
from testbed.settings import LinkSettings

NOT_FOUND = -1
WAKE_UPS = ("on_time", "false", "late", "missed", "not_sent")


class Gate(NamedTuple):
    """Each field is int64 [λw, frame].

    fired: the first step at which the correlator reached λw, or `NOT_FOUND`.
    pilots: the step at which the receiver found the pilots, or `NOT_FOUND`.
    idle: steps that the main receiver was on before those pilots; all of its steps if it found none.
    """

    fired: np.ndarray
    pilots: np.ndarray
    idle: np.ndarray


def gate(
    wake: np.ndarray, pilots: np.ndarray, thresholds: np.ndarray, pilot_steps: int, link: LinkSettings
) -> Gate:
    """Run the receiver for each λw over the detectors' traces [frame, step].

    The paper's receiver comes on `wake_delay` steps after the correlator first fires and stays on. It
    decides at the frame's end, so it takes the best pilots that it heard; one that may `stop_early` cannot
    wait for better, and takes the first. With `sleep_again`, each firing turns
    the receiver on for just the steps where it implies pilots, until some are there.
    At λw = -∞ the correlator is bypassed and the receiver is on throughout.
    """
    timing = link.wake_delay, link.guard_steps, pilot_steps
    return Gate(
        *_gate(wake, pilots, thresholds, link.pilot_threshold, link.sleep_again, link.stop_early, *timing)
    )


def implied_pilots(
    wake: np.ndarray, threshold: float, pilot_steps: int, link: LinkSettings
) -> np.ndarray | None:
    """bool [frame, step]: where a receiver that sleeps again may look for pilots. None for one that stays on."""
    if not link.sleep_again or threshold == -np.inf:
        return None
    implied, lag = np.zeros(wake.shape, bool), 1 + link.guard_steps
    starts = implied[:, lag : wake.shape[1] - pilot_steps + 1]
    starts[:] = wake[:, : starts.shape[1]] >= threshold
    return implied


def judge_wake_ups(
    starts: np.ndarray, fired: np.ndarray, pilots: np.ndarray, link: LinkSettings
) -> np.ndarray:
    """int8 [frame], indices into `WAKE_UPS`, for reports: this does use the transmitter's `starts`.

    A frame whose pilots were found is `on_time`, or `false` if noise woke the receiver first. Otherwise
    it is `late` if the correlator first fired after the wake-up signal, and `missed` in any other case.
    """
    last_pulse, found = starts + link.wake_steps - 1, pilots == starts + pilot_lag(link)
    cases = {
        "not_sent": starts >= link.frame_steps,
        "false": found & (fired < last_pulse),
        "on_time": found,
        "late": fired > last_pulse,
    }
    verdicts = np.select(list(cases.values()), list(map(WAKE_UPS.index, cases)), WAKE_UPS.index("missed"))
    return verdicts.astype(np.int8)


@kernel
def _gate(
    wake: np.ndarray,
    pilots: np.ndarray,
    thresholds: np.ndarray,
    present: float,
    sleeps: bool,
    hurries: bool,
    delay: int,
    guard: int,
    pilot_steps: int,
) -> np.ndarray:
    frames, steps = wake.shape
    result = np.empty((3, len(thresholds), frames), np.int64)
    for frame in range(frames):
        for row, threshold in enumerate(thresholds):
            fired, found, idle = 0, NOT_FOUND, 0
            while fired < steps and wake[frame, fired] < threshold:
                fired += 1
            if sleeps and threshold > -np.inf:
                on_until = 0
                for step in range(fired, steps - guard - pilot_steps):
                    if wake[frame, step] >= threshold:
                        implied = step + 1 + guard
                        idle += implied + pilot_steps - max(on_until, implied)
                        on_until = implied + pilot_steps
                        if pilots[frame, implied] >= present:
                            found, idle = implied, idle - pilot_steps
                            break
            else:
                on = min(fired + delay, steps) if threshold > -np.inf else 0
                best = present
                for step in range(steps - pilot_steps, on - 1, -1):
                    if pilots[frame, step] >= best:
                        found, best = step, present if hurries else pilots[frame, step]
                idle = (steps if found == NOT_FOUND else found) - on
            result[0, row, frame] = fired if fired < steps else NOT_FOUND
            result[1, row, frame], result[2, row, frame] = found, idle
    return result
