"""Make the data of `nmnist`'s last stage of training: N-MNIST's recordings, each beside a redrawn twin.

The twin is the same digit as the emulated camera sees it. That camera also draws the outliers of training, so a
model that met no digits from it would learn to know the camera, and not the shapes.

Usage: python redraw_nmnist.py N-MNIST FOLDER
"""

import shutil
import sys
from pathlib import Path

import numpy as np

from testbed.data.digits import CORNERS, SACCADE_US, SIDE, record

FIRST, LAST = 6_001, 54_000  # The others are left for calibration.
TWIN = 100_000  # Added to a recording's number.
DAMPING = 0.05


def picture(path):
    """The digit, 0 to 255, from an N-MNIST file. Each saccade gives the difference of two shifted copies."""
    x, y, high, middle, low = np.fromfile(path, np.uint8).reshape(-1, 5).astype(int).T
    saccade = np.minimum(((high & 127) << 16 | middle << 8 | low) // (SACCADE_US + 2_000), 2)
    gained = np.bincount((saccade * SIDE + y) * SIDE + x, 1 - 2 * (high >> 7), 3 * SIDE**2)
    waves = np.stack(np.meshgrid(*[np.fft.fftfreq(SIDE)] * 2, indexing="ij"))
    moves = np.diff(np.exp(-2j * np.pi * np.tensordot(CORNERS, waves, 1)), axis=0)
    spectra = np.fft.fft2(gained.reshape(3, SIDE, SIDE))
    ink = np.fft.ifft2((moves.conj() * spectra).sum(axis=0) / ((abs(moves) ** 2).sum(axis=0) + DAMPING)).real
    ink -= np.median(ink)
    return 255 * (2.2 * ink / ink.max() - 0.36).clip(0, 1)  # MNIST's ink is mostly full or absent.


def write(path, pixels, times):
    polarity, y, x = np.unravel_index(pixels, (2, SIDE, SIDE))
    np.column_stack([x, y, polarity << 7 | times >> 16, times >> 8, times]).astype(np.uint8).tofile(path)


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    for path in sorted(source.glob("Train/*/*.bin")):
        if FIRST <= (number := int(path.stem)) <= LAST:
            (folder := out / "Train" / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
            write(
                folder / f"{TWIN + number}.bin", *record(picture(path)[None], np.array([number])).recording(0)
            )
