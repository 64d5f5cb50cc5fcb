"""A batch of frames over any carrier of bursts."""

from collections.abc import Callable

import numpy as np

from drivers.framing import Recovered, burst_slices, raw_burst
from drivers.framing.layout import CHIP_LIMIT
from testbed.protocols import Heard


def carry_in_bursts(
    lanes: np.ndarray, carry: Callable[[slice], tuple[Recovered, np.ndarray]], keep_iq: bool
) -> Heard:
    """`lanes` [frame, lane, chip], overwritten with what was heard.

    `carry(frames)` sends those frames as one burst, and returns them with the samples that they came from.
    """
    lost, raw = np.empty(len(lanes), bool), []
    for frames in burst_slices(*lanes.shape):
        heard, samples = carry(frames)
        lanes[frames], lost[frames] = heard.lanes, heard.lost
        if keep_iq:
            raw.append(raw_burst(samples, heard.spans))
    return Heard(lanes, lost, tuple(raw))


def back_off(lanes: np.ndarray) -> np.ndarray:
    """Scale down each frame of `lanes` that the converter could not hold, and return the factors, [frame].

    That changes nothing for a receiver that finds the level by itself, as long as the noise is in the lanes.
    """
    peaks = np.abs(lanes.view(np.float32)).max(axis=(1, 2), initial=CHIP_LIMIT)
    lanes *= (CHIP_LIMIT / peaks)[:, None, None]
    return CHIP_LIMIT / peaks
