"""Between values with full scale at 1 and a converter's 16-bit words."""

import numpy as np

from testbed.kernels import kernel

WORD_STEPS = 1 << 15


@kernel
def to_words(values: np.ndarray) -> np.ndarray:
    """int16 from float32 with full scale at 1. Full scale itself would wrap round to the negative end."""
    words = np.empty(len(values), np.int16)
    scale, limit = np.float32(WORD_STEPS), np.float32(WORD_STEPS - 1)
    for index in range(len(values)):
        words[index] = np.int32(min(max(values[index] * scale, -limit), limit))
    return words


@kernel
def from_words(words: np.ndarray, steps: int) -> np.ndarray:
    """float32 with full scale at 1, from int16 with full scale at `steps`."""
    values, step = np.empty(len(words), np.float32), np.float32(1 / steps)
    for index in range(len(words)):
        values[index] = np.float32(words[index]) * step
    return values
