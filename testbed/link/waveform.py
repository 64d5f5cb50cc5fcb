"""What the transmitter sends, and when: wake-up signal (7), pilots (9) and data (11)."""

import functools
import itertools

import numpy as np

from testbed.errors import InputError
from testbed.link.hopping import hop_sequence
from testbed.link.signals import SILENT, Pulses
from testbed.networks.settings import Architecture
from testbed.settings import LinkSettings

CODE_TRIALS = 4_096


def pilot_lag(link: LinkSettings) -> int:
    """Steps from the start of the wake-up signal to the first pilot."""
    return link.wake_steps + link.guard_steps


def data_steps(shape: Architecture, link: LinkSettings) -> int:
    """Steps of data that leave before the frame ends, if the sensor fires at once."""
    steps = link.frame_steps - pilot_lag(link) - shape.pilot_steps
    if steps < 1:
        raise InputError(
            f"The wake-up signal, guard and pilots fill all {link.frame_steps} steps of a frame. "
            "Raise frame_steps, or lower wake_steps or guard_steps."
        )
    return steps


@functools.cache
def wake_code(shape: Architecture, link: LinkSettings) -> np.ndarray:
    """int64 [wake step]: the one chip that is on in each step of this address's OOK wake-up signal.

    Were it the same chip in every step, the correlator would read half of the signal before its last
    pulse. So a code barely overlaps itself when shifted, and overlaps other addresses by half at most.
    """
    steps, slots = link.wake_steps, shape.chips_per_step // shape.fingers
    # The legacy generator, because its stream is frozen and both ends must agree for good.
    trials = np.random.RandomState(0).randint(slots, size=(CODE_TRIALS, steps))
    shifts = np.subtract.outer(range(steps), range(steps))[..., None] == np.arange(1 - steps, steps)

    def overlaps(codes: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.tensordot(codes[:, :, None] == other[..., None, :], shifts.astype(np.float32), axes=2)

    sidelobes = overlaps(trials, trials)[:, : steps - 1].max(axis=1, initial=0)
    usable = np.sum(sidelobes <= max(sidelobes.min(), steps // 4))
    free = trials[np.argsort(sidelobes, kind="stable")[:usable]]
    for address in itertools.count():
        if not len(free):
            raise InputError(
                f"A wake-up signal of {steps} steps has {address} addresses. "
                f"Choose a wake_address below {address}, or raise wake_steps."
            )
        if address == link.wake_address:
            break
        free = free[overlaps(free, free[0]).max(axis=1) <= steps // 2]
    return free[0] * shape.fingers


def modulate(
    spikes: np.ndarray, starts: np.ndarray, hops: np.ndarray, shape: Architecture, link: LinkSettings
) -> Pulses:
    """The frames that carry encoder `spikes` [frame, data step, neuron], sensed from `starts` [frame] on.

    Spikes are bool, or the pulses' amplitudes if the model is `graded`. What has not left by the frame's end
    is not sent.
    """
    frames, steps, lag = len(starts), link.frame_steps, pilot_lag(link)
    data = lag + shape.pilot_steps
    # A burst is laid out from step 0, behind a frame of silence, and then slid to its start.
    padded = np.full((frames, 2 * steps, shape.split + 1), SILENT, np.int16)
    slid = np.arange(frames)[:, None], steps - starts[:, None] + np.arange(steps)
    burst = padded[:, steps:]
    burst[:, : link.wake_steps, -1] = wake_code(shape, link)
    burst[:, lag:, :-1] = hop_sequence(hops, shape.pilot_steps, steps - lag)
    burst[:, lag:data, shape.pilot_pulses : -1] = SILENT
    np.copyto(burst[:, data:, :-1], SILENT, where=np.logical_not(spikes))
    if not shape.graded:
        return Pulses(padded[slid], shape.chips_per_step, shape.rx_antennas)
    amplitudes = np.ones(padded.shape, np.float32)
    amplitudes[:, steps + data :, :-1] = spikes
    return Pulses(padded[slid], shape.chips_per_step, shape.rx_antennas, amplitudes[slid])
