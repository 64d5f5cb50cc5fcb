"""N-MNIST folders for tests, made from the embedded digits."""

import os
from pathlib import Path

import numpy as np
import pytest

from host.datasets import open_data
from testbed.data.digits import Digits
from testbed.networks.settings import Architecture


def encode(x, y, polarity, time):
    columns = x, y, np.asarray(polarity) << 7 | np.asarray(time) >> 16, np.asarray(time) >> 8, time
    return (np.stack(columns, axis=1) & 255).astype(np.uint8).tobytes()


def write_part(root, part, count, source=None):
    """Write `count` emulated recordings as `root/part/<digit>/<number>.bin`."""
    digits = Digits(source or part)
    events = digits.read(np.arange(count))
    for index in range(count):
        own = slice(*events.bounds[index : index + 2])
        polarity, y, x = np.unravel_index(events.pixels[own], (2, 34, 34))
        path = root / part / str(digits.labels[index]) / f"{digits.numbers[index]:05d}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(x, y, polarity, events.times[own]))
    return root


def open_folder(root, part, **architecture):
    return open_data(str(root), part, Architecture(**architecture))


def real_nmnist(variable="NMNIST_ROOT"):
    if not os.environ.get(variable):
        pytest.skip(f"needs N-MNIST: set {variable} to the folder that holds Train and Test")
    return Path(os.environ[variable])
