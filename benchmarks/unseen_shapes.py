"""Moving shapes of kinds that training never draws, recorded by the emulator of the embedded digits.

So they move, and give events, exactly as those digits do: only the shape sets them apart.
"""

import numpy as np

from testbed.data.dataset import OUTLIER
from testbed.data.digits import SIDE, record
from testbed.data.events import Events
from testbed.data.shapes import distance_to_lines, ink

LETTERS = {  # As paths through complex points.
    "M": [-0.8 + 1j, -0.8 - 1j, 0.3j, 0.8 - 1j, 0.8 + 1j],
    "H": [-0.7 - 1j, -0.7 + 1j, -0.7, 0.7, 0.7 - 1j, 0.7 + 1j],
    "K": [-0.6 - 1j, -0.6 + 1j, -0.6, 0.7 - 1j, -0.6, 0.7 + 1j],
}


def line(points, path, half_width=0.14):
    return half_width - distance_to_lines(points, np.array(path[:-1]), np.array(path[1:]))


def cross(points, rng):
    return line(points, [-0.9, 0.9, 0, 0.9j, -0.9j], rng.uniform(0.1, 0.3))


def star(points, rng):
    return 0.7 * (0.7 + 0.3 * np.cos(rng.integers(4, 8) * np.angle(points)) - abs(points))


def chequers(points, rng):
    pace = rng.uniform(4, 7)
    squares = np.sin(pace * points.real) * np.sin(pace * points.imag) / pace
    return np.minimum(squares, 0.8 - np.maximum(abs(points.real), abs(points.imag)))


def arrow(points, rng):
    return line(points, [-1, 1, 0.3 + 0.6j, 1, 0.3 - 0.6j], rng.uniform(0.1, 0.2))


def spiral(points, rng):
    turns = np.linspace(0.05, 1, 60)
    return line(points, turns * np.exp(2j * np.pi * rng.uniform(1.8, 2.6) * turns), 0.1)


def crescent(points, rng):
    return np.minimum(0.9 - abs(points), abs(points - rng.uniform(0.4, 0.7)) - 0.75)


def heart(points, rng):
    lobes = 0.48 - np.minimum(abs(points - 0.4 + 0.3j), abs(points + 0.4 + 0.3j))
    return np.maximum(lobes, np.minimum(0.7 * (0.85 - points.imag - abs(points.real)), points.imag + 0.1))


def letter(points, rng):
    return line(points, LETTERS[rng.choice(list(LETTERS))])


KINDS = cross, star, chequers, arrow, spiral, crescent, heart, letter


def shapes(kind, count, rng):
    """As `Events`."""
    return record(
        np.array([255 * ink(kind, 28, 28, rng) for _ in range(count)]), rng.integers(1 << 16, size=count)
    )


class Shapes:
    """So many of each kind, with what `send_live` needs of a data set."""

    def __init__(self, each, rng):
        self._events = Events.join([shapes(kind, each, rng) for kind in KINDS])
        self.indices, self.labels = np.arange(len(self._events)), np.full(len(self._events), OUTLIER)

    def read(self, indices):
        return Events.of(list(map(self._events.recording, indices)))


def write(folder, events):
    """A file for each recording."""
    folder.mkdir(parents=True)
    for index in range(len(events)):
        pixels, times = events.recording(index)
        polarity, y, x = np.unravel_index(pixels, (2, SIDE, SIDE))
        np.save(folder / f"{index}.npy", np.rec.fromarrays([x, y, times, polarity], names="x,y,t,p"))
