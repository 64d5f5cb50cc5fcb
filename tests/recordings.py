"""N-MNIST folders for tests, made from the embedded digits."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest

from host.datasets import open_data
from testbed.data.digits import Digits
from testbed.networks.settings import Architecture


def encode(x, y, polarity, time):
    columns = x, y, np.asarray(polarity) << 7 | np.asarray(time) >> 16, np.asarray(time) >> 8, time
    return (np.stack(columns, axis=1) & 255).astype(np.uint8).tobytes()


def encode_aedat3(events, source="DVS128", per_packet=128):
    """AEDAT 3.1, from its specification. A packet of another type comes before each one of polarity events."""
    content = f"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: {source}\r\n#!END-HEADER\r\n".encode()
    x, y, p, t = (np.asarray(events[column], np.int64) for column in "xypt")
    rows = np.column_stack([x << 17 | y << 2 | p << 1 | 1, t % 2**31]).astype("<u4")
    for overflow in np.unique(t >> 31):
        own = rows[t >> 31 == overflow]
        for packet in np.split(own, range(per_packet, len(own), per_packet)):
            content += struct.pack("<HHIIIIII", 0, 1, 8, 4, overflow, 1, 1, 1) + struct.pack("<II", 3, 0)
            content += struct.pack("<HHIIIIII", 1, 1, 8, 4, overflow, *[len(packet)] * 3) + packet.tobytes()
    return content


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


def as_pairs(part):
    """The `.bin` files of a part, as a program would give them."""
    for file in sorted(part.glob("*/*.bin")):
        x, y, high, middle, low = np.fromfile(file, np.uint8).reshape(-1, 5).T.astype(int)
        yield {"x": x, "y": y, "p": high >> 7, "t": (high & 127) << 16 | middle << 8 | low}, file.parent.name


def open_folder(root, part, **architecture):
    return open_data(str(root), part, Architecture(**architecture))


def real_nmnist(variable="NMNIST_ROOT"):
    if not os.environ.get(variable):
        pytest.skip(f"needs N-MNIST: set {variable} to the folder that holds Train and Test")
    return Path(os.environ[variable])


def shared(name):
    """A file of the reference material, which is no part of the project."""
    path = Path(os.environ.get("TESTBED_SHARED", Path(__file__).parents[2] / "shared")) / name
    if not path.exists():
        pytest.skip(f"needs {name} in ../shared, or in the folder that TESTBED_SHARED names")
    return path
