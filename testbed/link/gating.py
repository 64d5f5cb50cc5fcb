"""When the main receiver is on, and where it takes the pilots to be: (14), (15) and (22).

Twin, replay and live reception all go through `gate`. It is told nothing of the transmitter's timing.
"""

import numpy as np

from testbed.kernels import kernel
from testbed.link.waveform import pilot_lag
from testbed.parts import NOT_FOUND, Acquired
from testbed.settings import LinkSettings
from testbed.table import wake_up_codes


def gate(alarms: np.ndarray | None, pilots: np.ndarray, pilot_steps: int, link: LinkSettings) -> Acquired:
    """Run the receiver over the wake-up receiver's `alarms` and the pilots' trace, each [frame, step].

    The paper's receiver comes on `wake_delay` steps after the first alarm and stays on. It
    decides at the frame's end, so it takes the best pilots that it heard; one that may `stop_early` cannot
    wait for better, and takes the first. With `sleep_again`, each alarm turns
    the receiver on for just the steps where it implies pilots, until some are there.
    Without alarms the receiver is on throughout.
    """
    sleeps, delay = (False, 0) if alarms is None else (link.sleep_again, link.wake_delay)
    alarms = np.ones(pilots.shape, bool) if alarms is None else np.ascontiguousarray(alarms)
    timing = delay, link.guard_steps, pilot_steps
    return Acquired(*_gate(alarms, pilots, link.pilot_threshold, sleeps, link.stop_early, *timing))


def implied_pilots(alarms: np.ndarray | None, pilot_steps: int, link: LinkSettings) -> np.ndarray | None:
    """bool [frame, step]: where a receiver that sleeps again may look for pilots. None for one that stays on."""
    if not link.sleep_again or alarms is None:
        return None
    implied = np.zeros(alarms.shape, bool)
    starts = implied[:, 1 + link.guard_steps : alarms.shape[1] - pilot_steps + 1]
    starts[:] = alarms[:, : starts.shape[1]]
    return implied


def judge_wake_ups(
    starts: np.ndarray, fired: np.ndarray, pilots: np.ndarray, link: LinkSettings
) -> np.ndarray:
    """int8 [frame], indices into `WAKE_UPS`, for reports: this does use the transmitter's `starts`.

    A frame whose pilots were found is `on_time`, or `false` if noise woke the receiver first. Otherwise
    it is `late` if the correlator first fired after the wake-up signal, and `missed` in any other case.
    """
    last_pulse, found = starts + link.wake_steps - 1, pilots == starts + pilot_lag(link)
    return wake_up_codes(
        not_sent=starts >= link.frame_steps,
        false=found & (fired < last_pulse),
        on_time=found,
        late=fired > last_pulse,
    )


@kernel
def _gate(
    alarms: np.ndarray,
    pilots: np.ndarray,
    present: float,
    sleeps: bool,
    hurries: bool,
    delay: int,
    guard: int,
    pilot_steps: int,
) -> np.ndarray:
    frames, steps = alarms.shape
    result = np.empty((3, frames), np.int64)
    for frame in range(frames):
        fired, found, idle = 0, NOT_FOUND, 0
        while fired < steps and not alarms[frame, fired]:
            fired += 1
        if sleeps:
            on_until = 0
            for step in range(fired, steps - guard - pilot_steps):
                if alarms[frame, step]:
                    implied = step + 1 + guard
                    idle += implied + pilot_steps - max(on_until, implied)
                    on_until = implied + pilot_steps
                    if pilots[frame, implied] >= present:
                        found, idle = implied, idle - pilot_steps
                        break
        else:
            on, best = min(fired + delay, steps), present
            for step in range(steps - pilot_steps, on - 1, -1):
                if pilots[frame, step] >= best:
                    found, best = step, present if hurries else pilots[frame, step]
            idle = (steps if found == NOT_FOUND else found) - on
        result[0, frame] = fired if fired < steps else NOT_FOUND
        result[1, frame], result[2, frame] = found, idle
    return result
