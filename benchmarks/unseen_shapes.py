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


def zigzag(points, rng):
    along = np.linspace(-0.95, 0.95, rng.integers(5, 8))
    return line(points, along + 1j * rng.uniform(0.35, 0.7) * (-1) ** np.arange(len(along)), 0.11)


def comb(points, rng):
    teeth = np.linspace(-0.75, 0.75, rng.integers(3, 5))
    return line(points, [x + 1j * y for x in teeth for y in (-0.7, 0.7, -0.7)], 0.12)


def wheel(points, rng):
    spokes = np.exp(2j * np.pi * np.arange(count := rng.integers(3, 6)) / count)
    return np.maximum(0.11 - abs(abs(points) - 0.85), line(points, np.outer(spokes, [0, 0.85]).ravel(), 0.1))


def flower(points, rng):
    petals = 0.62 * np.exp(2j * np.pi * np.arange(count := rng.integers(3, 7)) / count)
    return np.maximum(0.3 - abs(points[..., None] - petals).min(axis=-1), 0.3 - abs(points))


def hourglass(points, rng):
    return np.minimum(
        0.75 * (rng.uniform(0.6, 1) * abs(points.imag) + 0.08 - abs(points.real)), 0.85 - abs(points.imag)
    )


def face(points, rng):
    eyes = 0.2 - np.minimum(abs(points - 0.45 + 0.5j), abs(points + 0.45 + 0.5j))
    return np.maximum(eyes, line(points, 0.75 * np.exp(1j * np.linspace(0.3, np.pi - 0.3, 9))))


def hash_sign(points, rng):
    gap = rng.uniform(0.28, 0.42)
    bars = 0.11 - np.minimum(abs(abs(points.real) - gap), abs(abs(points.imag) - gap))
    return np.minimum(bars, 0.9 - np.maximum(abs(points.real), abs(points.imag)))


def house(points, rng):
    return line(
        points, [-0.7 - 0.2j, 0.7 - 0.2j, -1j, -0.7 - 0.2j, -0.7 + 0.85j, 0.7 + 0.85j, 0.7 - 0.2j], 0.11
    )


def gear(points, rng):
    rim = 0.75 + 0.15 * np.sign(np.cos(rng.integers(6, 10) * np.angle(points)))
    return np.minimum(rim - abs(points), abs(points) - 0.25)


def fish(points, rng):
    body = 0.45 * (1 - np.hypot((points.real + 0.25) / 0.7, points.imag / 0.45))
    return np.maximum(body, np.minimum(0.7 * (points.real - 0.35 - abs(points.imag)), 0.95 - points.real))


def dumbbell(points, rng):
    ends = rng.uniform(0.3, 0.42) - np.minimum(abs(points - 0.65), abs(points + 0.65))
    return np.maximum(ends, line(points, [-0.65, 0.65], 0.1))


def umbrella(points, rng):
    canopy = np.minimum(0.9 - abs(points), -points.imag - 0.1)
    return np.maximum(canopy, line(points, [-0.1j, 0.85j, 0.3 + 0.85j], 0.1))


def ladder(points, rng):
    rails = 0.1 - distance_to_lines(points, np.array([-0.5 - 1j, 0.5 - 1j]), np.array([-0.5 + 1j, 0.5 + 1j]))
    rungs = 1j * np.linspace(-0.6, 0.6, rng.integers(3, 5))
    return np.maximum(rails, 0.1 - distance_to_lines(points, rungs - 0.5, rungs + 0.5))


def flag(points, rng):
    cloth = np.minimum(0.6 - abs(points.real - 0.1), 0.4 - abs(points.imag + 0.5))
    return np.maximum(cloth, line(points, [-0.5 - 0.9j, -0.5 + 1j], 0.1))


def anchor(points, rng):
    flukes = line(points, 0.1j + 0.8 * np.exp(1j * np.linspace(0.1, np.pi - 0.1, 9)), 0.12)
    return np.maximum(flukes, line(points, [0.9j, -1j, -0.55j, -0.45 - 0.55j, 0.45 - 0.55j], 0.12))


def sun(points, rng):
    rays = np.exp(2j * np.pi * np.arange(count := rng.integers(6, 10)) / count)
    return np.maximum(0.4 - abs(points), 0.08 - distance_to_lines(points, 0.62 * rays, rays))


# Training draws none of these. Its own kinds were chosen by how the first sixteen fared, and the last eight came later.
KINDS = cross, star, chequers, arrow, spiral, crescent, heart, letter
FURTHER_KINDS = zigzag, comb, wheel, flower, hourglass, face, hash_sign, house
FRESH_KINDS = gear, fish, dumbbell, umbrella, ladder, flag, anchor, sun


def shapes(kind, count, rng):
    """As `Events`."""
    return record(
        np.array([255 * ink(kind, 28, 28, 28 * rng.uniform(0.2, 0.4), rng) for _ in range(count)]),
        rng.integers(1 << 16, size=count),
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
