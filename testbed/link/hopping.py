"""The time-hopping code of pilots and data, (9) and (11)."""

import numpy as np

from testbed.networks.settings import Architecture

DATA_PERIOD = 64
PILOT_TRIALS = 500
DESIGN_SNR = 10.0


def design_hops(shape: Architecture, rng: np.random.Generator) -> np.ndarray:
    """int16 [pilot step + `DATA_PERIOD`, neuron]: the chip of each pulse. All fingers stay in their step.

    Data pulses take evenly spaced chips in a random order, which keeps their overlap low. Only the first
    `pilot_pulses` neurons send pilots.
    """
    positions = shape.chips_per_step - shape.fingers + 1
    slots = np.linspace(0, positions - 1, shape.split).round()
    data = rng.permuted(np.tile(slots, (DATA_PERIOD, 1)), axis=1)
    pilots = np.zeros((shape.pilot_steps, shape.split))
    design = _overlapping_pilots if shape.equaliser == "hypernetwork" else _separate_pilots
    pilots[:, : shape.pilot_pulses] = design(shape, rng)
    return np.concatenate([pilots, data]).astype(np.int16)


def hop_sequence(hops: np.ndarray, pilot_steps: int, steps: int) -> np.ndarray:
    """int16 [step, neuron], counted from the first pilot. The data's code repeats."""
    return np.concatenate([hops[:pilot_steps], np.resize(hops[pilot_steps:], (steps, hops.shape[1]))])[:steps]


def finger_chips(hops: np.ndarray, shape: Architecture) -> np.ndarray:
    """int64 [step, neuron, finger]: where each finger lies, in chips from the first step of `hops`."""
    return (np.arange(len(hops))[:, None] * shape.chips_per_step + hops)[..., None] + np.arange(shape.fingers)


def channel_estimator(pilot_hops: np.ndarray, shape: Architecture) -> np.ndarray:
    """[pilot chip, antenna · finger]: the linear MMSE estimator of equally strong paths from the pilots."""
    mixing = _mixing(pilot_hops, shape)
    gram = mixing.T @ mixing + np.eye(mixing.shape[1]) * shape.fingers / DESIGN_SNR
    return np.linalg.solve(gram, mixing.T).T


def _overlapping_pilots(shape: Architecture, rng: np.random.Generator) -> np.ndarray:
    """Of many random codes, the one that estimates the channel best."""
    positions = shape.chips_per_step - shape.fingers + 1
    trials = rng.integers(positions, size=(PILOT_TRIALS, shape.pilot_steps, shape.pilot_pulses))
    return max(trials, key=lambda code: np.sum(channel_estimator(code, shape) * _mixing(code, shape)))


def _separate_pilots(shape: Architecture, rng: np.random.Generator) -> np.ndarray:
    """Each pulse has its fingers to itself, and takes another's place in the next step."""
    places = np.linspace(0, shape.chips_per_step - shape.fingers, shape.pilot_pulses).astype(np.int64)
    shuffled = rng.permutation(places)
    return np.array([np.roll(shuffled, step) for step in range(shape.pilot_steps)])


def _mixing(pilot_hops: np.ndarray, shape: Architecture) -> np.ndarray:
    """[pilot chip, antenna · finger]: which paths land on which chip."""
    chips = finger_chips(pilot_hops, shape).reshape(len(pilot_hops), -1)
    mixing = np.zeros((len(pilot_hops) * shape.chips_per_step, chips.shape[1]))
    mixing[chips, np.arange(chips.shape[1])] = 1
    return mixing
