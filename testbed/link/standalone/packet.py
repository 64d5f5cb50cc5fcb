"""What every packet sends ahead of its payload. All lengths are in chips.

wake-up signal | gap | pilots | payload
"""

import functools
from dataclasses import dataclass

import numpy as np

# One for each address, a digit to a run of chips. Half of the runs are on. At any shift, a code correlates by
# less than 0.4 with itself, and by less than 0.52 with another code or with a single burst of any length.
WAKE_CODES = (
    "000110101011001111001001",
    "010110100110110000111001",
    "011000110011011011010001",
    "010110100111011001100001",
    "011011000000101011110101",
    "011001011100001011110001",
    "011010001010111001110001",
    "001010011011110100011001",
    "001100011110010101001101",
    "010110001011011100011001",
    "000110011011010101110001",
    "010010011110110101000011",
    "001100101101111000001011",
    "001100110111010001001011",
    "000101101100111001010011",
    "010010101101111000011001",
)
RUNS = len(WAKE_CODES[0])
TICK = 4  # The wake-up receiver looks once in this many chips.
PILOT_TRIALS = 2_000


def shared_generator(purpose: int, address: int) -> np.random.RandomState:
    """The legacy generator, because its stream is frozen and both ends must agree for good."""
    return np.random.RandomState([purpose, address])


@dataclass(frozen=True)
class Preamble:
    """run_chips: the wake-up signal is on or off for this long at a time, which must outlast most echoes.
    start_up_chips: how long the main receiver takes to come on.
    """

    address: int
    run_chips: int
    pilot_chips: int
    start_up_chips: int

    @property
    def wake_chips(self) -> int:
        return RUNS * self.run_chips

    @property
    def early_chips(self) -> int:
        """The main receiver is ready this long before it expects the pilots."""
        return 3 * self.run_chips // 4

    @property
    def taps(self) -> int:
        """Delays at which it looks for paths, from when it is ready."""
        return 2 * self.run_chips

    @property
    def search_chips(self) -> int:
        """How long it listens for pilots."""
        return self.pilot_chips + 2 * self.early_chips

    @property
    def gap_chips(self) -> int:
        """The wake-up receiver waits a run to be sure of its peak, and then starts the main receiver."""
        return self.run_chips + self.start_up_chips + self.early_chips

    @property
    def length(self) -> int:
        return self.wake_chips + self.gap_chips + self.pilot_chips

    @functools.cached_property
    def code(self) -> np.ndarray:
        """bool [run]: where the wake-up signal is on."""
        return np.array([digit == "1" for digit in WAKE_CODES[self.address]])

    @functools.cached_property
    def pilots(self) -> np.ndarray:
        """float32 [chip], ±1: of many sequences, the one that looks least like itself when shifted."""
        trials = shared_generator(1, self.address).choice([-1.0, 1.0], (PILOT_TRIALS, self.pilot_chips))
        unevenness = (np.abs(np.fft.rfft(trials, 2 * self.pilot_chips)) ** 4).sum(axis=1)
        return trials[unevenness.round().argmin()].astype(np.float32)

    @functools.cached_property
    def chips(self) -> np.ndarray:
        """float32 [chip]. Random polarity makes the wake-up signal's echoes add in power, and its spectrum flat."""
        polarity = shared_generator(0, self.address).choice([-1, 1], self.wake_chips)
        wake = np.repeat(self.code, self.run_chips) * polarity
        return np.concatenate([wake, np.zeros(self.gap_chips), self.pilots], dtype=np.float32)
