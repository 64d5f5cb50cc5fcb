"""The marker's chips: a sync word, a header, and the sync word again.

The header is a batch number, a slot counter and their CRC, a bit to a chip. It lies between the
words because the further apart they are, the better their phases give the carrier's frequency.
It is in quadrature to them, so that its bits do not pull their timing.
"""

import numpy as np

BATCH_BITS = 24
COUNTER_BITS = 16
CHECK_BITS = 24
HEADER_CHIPS = BATCH_BITS + COUNTER_BITS + CHECK_BITS
WORD_CHIPS = 63
WORD_LAG = WORD_CHIPS + HEADER_CHIPS  # From the first word to the second.
MARKER_CHIPS = WORD_LAG + WORD_CHIPS
CENTRE_CHIP = (MARKER_CHIPS - 1) / 2
BATCH_NUMBERS = 1 << BATCH_BITS

_CRC_POLYNOMIAL = 0x1864CFB  # CRC-24A of 3GPP TS 36.212.


def _m_sequence(degree: int) -> np.ndarray:
    """±1, one period of x^degree + x + 1."""
    bits = [1] * degree
    while len(bits) < (1 << degree) - 1:
        bits.append(bits[-degree] ^ bits[1 - degree])
    return 1 - 2 * np.array(bits, np.float32)


def _remainders() -> np.ndarray:
    """What each bit of a header, lowest first, adds to its CRC remainder."""
    remainders = [1]
    while len(remainders) < HEADER_CHIPS:
        doubled = remainders[-1] << 1
        remainders.append(doubled ^ _CRC_POLYNOMIAL if doubled >> CHECK_BITS else doubled)
    return np.array(remainders, np.uint32)


WORD = _m_sequence(6)
_WHITENING = _m_sequence(7)[-HEADER_CHIPS:]  # Or a header of zeros would be a tone, and a tone a header.
_REMAINDERS = _remainders()


def write_markers(batch: int, slots: int) -> np.ndarray:
    """complex64 [slot, chip]: the markers of one burst, in chips of size 1."""
    fields = (batch << COUNTER_BITS | np.arange(slots)).astype(np.uint64) << np.uint64(CHECK_BITS)
    bits = _bits(fields | _remainder(_bits(fields)))
    words = np.broadcast_to(WORD, (slots, WORD_CHIPS))
    return np.hstack([words, 1j * np.where(bits, -_WHITENING, _WHITENING), words])


def read_headers(chips: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Batch number, slot counter and whether the CRC holds, each [marker].

    chips: complex [marker, chip], the headers, turned so that the sync words would be real.
    """
    bits = (chips.imag < 0) != (_WHITENING < 0)
    headers = np.packbits(bits, axis=1, bitorder="little").view("<u8")[:, 0]
    fields = (headers >> np.uint64(CHECK_BITS)).astype(np.int64)
    return fields >> COUNTER_BITS, fields % (1 << COUNTER_BITS), _remainder(bits) == 0


def _bits(headers: np.ndarray) -> np.ndarray:
    return np.unpackbits(headers.astype("<u8")[:, None].view(np.uint8), axis=1, bitorder="little")


def _remainder(bits: np.ndarray) -> np.ndarray:
    return np.bitwise_xor.reduce(bits * _REMAINDERS, axis=1)
