"""What a device does to samples before it knows anything: a fixed down-conversion, filter and decimation."""

import numpy as np

from drivers.framing.layout import IF, SAMPLES_PER_CHIP, UNIT
from drivers.framing.pulse import SPAN, root_raised_cosine
from testbed.kernels import kernel
from testbed.link.standalone.packet import TICK

TICK_SAMPLES = SAMPLES_PER_CHIP * TICK  # Whole turns of the IF.
FILTER_SAMPLES = SAMPLES_PER_CHIP * SPAN
BLOCK = 256  # Chips that are filtered at a time, which stay in cache.

_TIMES = np.arange(SPAN) + np.arange(SAMPLES_PER_CHIP)[:, None] / SAMPLES_PER_CHIP - SPAN // 2
_TAPS = (root_raised_cosine(_TIMES) / (SAMPLES_PER_CHIP * UNIT)).astype(np.float32)
_SAMPLES = np.arange(SAMPLES_PER_CHIP * (BLOCK + SPAN)).reshape(-1, SAMPLES_PER_CHIP).T
_TONE = np.ascontiguousarray(np.exp(-2j * np.pi * IF * _SAMPLES).round(9), np.complex64)


def down_convert(samples: np.ndarray) -> np.ndarray:
    """complex64 [chip], whole ticks of them, from complex64 `samples` with full scale at 1.

    Chip c is centred on sample 3 c + 24. Over a path of unit gain, a unit pulse that falls there reads 1.
    """
    chips = np.zeros(TICK * max((len(samples) - FILTER_SAMPLES) // TICK_SAMPLES, 0), np.complex64)
    _filter(np.ascontiguousarray(samples, np.complex64), _TONE, _TAPS, chips)
    return chips


class FrontEnd:
    """`down_convert` for a stream. It gives the same chips, to the bit, however the stream is cut."""

    def __init__(self) -> None:
        self._kept = np.zeros(0, np.complex64)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        samples = np.concatenate([self._kept, samples], dtype=np.complex64)
        chips = down_convert(samples)
        self._kept = samples[SAMPLES_PER_CHIP * len(chips) :].copy()
        return chips


@kernel
def _filter(samples: np.ndarray, tone: np.ndarray, taps: np.ndarray, chips: np.ndarray) -> None:
    plane = np.empty(BLOCK + SPAN, np.complex64)
    source = plane.view(np.float32)
    for first in range(0, len(chips), BLOCK):
        target, window = chips[first : first + BLOCK].view(np.float32), samples[SAMPLES_PER_CHIP * first :]
        for phase in range(SAMPLES_PER_CHIP):
            own = taps[phase].copy()
            for chip in range(len(target) // 2 + SPAN):
                plane[chip] = window[np.uint64(SAMPLES_PER_CHIP * chip + phase)] * tone[phase, chip]
            for index in range(len(target)):
                total = target[index]
                for tap in range(SPAN):
                    total += own[tap] * source[index + 2 * tap]
                target[index] = total
