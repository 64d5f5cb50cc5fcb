"""The time-hopping code of pilots and data, (9) and (11)."""

import numpy as np

from testbed.networks.settings import Architecture

DATA_PERIOD = 64
PILOT_TRIALS = 500
DESIGN_SNR = 10.0


def design_hops(shape: Architecture, rng: np.random.Generator) -> np.ndarray:
    """int16 [pilot step + `DATA_PERIOD`, antenna]: the chip of each pulse. All fingers stay in their step.

    Data pulses take evenly spaced chips in a random order, which keeps their overlap low. Of many
    random pilot codes, the one that estimates the channel best is kept.
    """
    positions = shape.chips_per_step - shape.fingers + 1
    slots = np.linspace(0, positions - 1, shape.tx_antennas).round()
    data = rng.permuted(np.tile(slots, (DATA_PERIOD, 1)), axis=1)
    trials = rng.integers(positions, size=(PILOT_TRIALS, shape.pilot_steps, shape.tx_antennas))
    pilots = max(trials, key=lambda code: np.sum(channel_estimator(code, shape) * _mixing(code, shape)))
    return np.concatenate([pilots, data]).astype(np.int16)


def hop_sequence(hops: np.ndarray, pilot_steps: int, steps: int) -> np.ndarray:
    """int16 [step, antenna], counted from the first pilot. The data's code repeats."""
    return np.concatenate([hops[:pilot_steps], np.resize(hops[pilot_steps:], (steps, hops.shape[1]))])[:steps]


def finger_chips(hops: np.ndarray, shape: Architecture) -> np.ndarray:
    """int64 [step, antenna, finger]: where each finger lies, in chips from the first step of `hops`."""
    return (np.arange(len(hops))[:, None] * shape.chips_per_step + hops)[..., None] + np.arange(shape.fingers)


def channel_estimator(pilot_hops: np.ndarray, shape: Architecture) -> np.ndarray:
    """[pilot chip, antenna · finger]: the linear MMSE estimator of equally strong paths from the pilots."""
    mixing = _mixing(pilot_hops, shape)
    gram = mixing.T @ mixing + np.eye(mixing.shape[1]) * shape.fingers / DESIGN_SNR
    return np.linalg.solve(gram, mixing.T).T


def _mixing(pilot_hops: np.ndarray, shape: Architecture) -> np.ndarray:
    """[pilot chip, antenna · finger]: which paths land on which chip."""
    chips = finger_chips(pilot_hops, shape).reshape(len(pilot_hops), -1)
    mixing = np.zeros((len(pilot_hops) * shape.chips_per_step, chips.shape[1]))
    mixing[chips, np.arange(chips.shape[1])] = 1
    return mixing
