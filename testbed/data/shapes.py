"""Moving shapes that are of no class, as an event camera would see them. Training takes them as outliers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from testbed.data.camera import DRAWS, eased_path, watch
from testbed.data.digits import CORNERS, SIDE
from testbed.data.events import Events

# How far inside a random shape each of the complex `points` lies. It is about as large as the unit circle.
Kind = Callable[[np.ndarray, np.random.Generator], np.ndarray]

RADII = 0.16, 0.38  # In shares of the sensor's shorter side.
HALF_WIDTHS = 0.07, 0.2  # Of a line, in radii.
SWEPT = 0.72  # The ink that a typical recording moves, over the square of that side. It is N-MNIST's.
CONTRASTS = 0.5, 1.4  # A shape's over that recording's.
WANDER = 0.1  # Of a random path, in shares of that side.
SLICES = 3, 11  # Of each move. With few, times are as coarse as those of a slow sensor.
SOFTNESS = 1, 2.2  # The width of an edge, in pixels.


def polygon(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Convex. Some of those with few sides are hollow; with more they would be a 0."""
    sides = rng.integers(3, 9)
    normals = np.exp(2j * np.pi * (np.arange(sides) + rng.uniform(-0.2, 0.2, sides)) / sides)
    depth = (rng.uniform(0.5, 0.9, sides) - (points[..., None] * normals).real).min(axis=-1)
    return rng.uniform(*HALF_WIDTHS) - abs(depth) if sides < 5 and rng.random() < 0.4 else depth


def blobs(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    waves = _somewhere(6, rng) * (pace := rng.uniform(3, 9))
    field = np.cos((points[..., None] * waves).real + rng.uniform(0, 2 * np.pi, 6)).sum(axis=-1)
    return np.minimum((field + rng.uniform(0, 1)) / pace, 1 - abs(points))


def strokes(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Straight lines, apart or end to end, or from one point."""
    ends = 1.1 * _somewhere(rng.integers(3, 7), rng)
    starts = (-ends + 0.7 * _somewhere(len(ends), rng), np.roll(ends, 1), 0.3 * _somewhere(1, rng))
    return rng.uniform(*HALF_WIDTHS) - distance_to_lines(points, starts[rng.integers(3)], ends)


def dots(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count = rng.integers(1, 12)
    radii = rng.uniform(0.4, 0.9, count) / count**0.6
    return (radii - abs(points[..., None] - _somewhere(count, rng) * (1 - radii))).max(axis=-1)


def stripes(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    pace = rng.uniform(6, 14)
    return np.minimum(np.cos(pace * points.real + rng.uniform(0, 2 * np.pi)) / pace, 1 - abs(points))


def scribble(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One smooth line, with few bends or many. Now and then it is a digit by chance, which does little harm."""
    paces = np.array([-3, -2, -1, 1, 2, 3])
    sizes = _somewhere(len(paces), rng) / abs(paces) ** rng.uniform(-0.5, 1.5)
    path = np.exp(1j * np.linspace(0, rng.uniform(3.5, 2 * np.pi), 17)[:, None] * paces) @ sizes
    path = (path - path.mean()) / abs(path - path.mean()).max()
    return rng.uniform(*HALF_WIDTHS) - distance_to_lines(points, path[:-1], path[1:])


def compound(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Two or three polygons, each stretched and moved, and each added to the others or cut out of them."""
    depth = np.full(points.shape, -np.inf)
    for number in range(rng.integers(2, 4)):
        own = (points - 0.5 * _somewhere(1, rng)) * np.exp(2j * np.pi * rng.random())
        narrow = rng.uniform(0.25, 1)
        piece = narrow * polygon(own.real / narrow + 1j * own.imag / rng.uniform(0.7, 1.2), rng)
        is_cut = number and narrow < 0.6 and rng.random() < 0.4
        depth = np.minimum(depth, -piece) if is_cut else np.maximum(depth, piece)
    return depth


def symmetric(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another shape in a kaleidoscope, since made things often have mirrors."""
    mirrors, kind = rng.choice([1, 1, 2, 2, 3, 4, 5]), (strokes, scribble, compound, dots)[rng.integers(4)]
    folded = abs(points) * np.exp(1j * abs(np.angle(points**mirrors)) / mirrors)
    return kind(folded * np.exp(2j * np.pi * rng.random()), rng)


def outline(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The edge of a compound, at times with lines across it."""
    edge = rng.uniform(*HALF_WIDTHS) * 0.8 - abs(compound(points, rng))
    return np.maximum(edge, strokes(points, rng) - 0.03) if rng.random() < 0.3 else edge


# Those that are hardest to tell from writing take more turns.
KINDS: tuple[Kind, ...] = (
    polygon,
    blobs,
    dots,
    stripes,
    *[strokes, scribble, symmetric] * 4,
    *[compound, outline] * 2,
)


def distance_to_lines(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """From each of `points` to the nearest of the lines from `starts` to `ends` [line]. All are complex."""
    along = (points[..., None] - starts) / (ends - starts)
    return abs((along - along.real.clip(0, 1)) * (ends - starts)).min(axis=-1)


def ink(kind: Kind, rows: int, columns: int, radius: float, rng: np.random.Generator) -> np.ndarray:
    """[row, column], from 0 to 1: a shape of this kind near the centre, at any angle. Its `radius` is in pixels."""
    grid = np.arange(columns) - (columns - 1) / 2 + 1j * (np.arange(rows)[:, None] - (rows - 1) / 2)
    points = (grid / radius - 0.15 * _somewhere(1, rng)) * np.exp(2j * np.pi * rng.random())
    return (0.5 + radius / rng.uniform(*SOFTNESS) * kind(points, rng)).clip(0, 1)


def moving_shapes(
    count: int,
    input_shape: tuple[int, int, int],
    duration_us: int,
    typical_events: float,
    rng: np.random.Generator,
) -> Events:
    """Each moves along three sides of a triangle: N-MNIST's saccades, or for one shape in five a random one."""
    polarities, rows, columns = input_shape
    slices, contrast = int(rng.integers(*SLICES)), typical_events / (SWEPT * min(rows, columns) ** 2)
    pictures, paths = np.empty((count, rows, columns)), np.empty((count, 3 * slices + 1, 2))
    for number, kind in enumerate(rng.integers(len(KINDS), size=count)):
        corners = CORNERS / SIDE if rng.random() < 0.8 else WANDER * rng.uniform(-1, 1, (4, 2))
        paths[number] = eased_path(corners * min(rows, columns), slices)
        radius = rng.uniform(*RADII) * min(rows, columns)
        pictures[number] = ink(KINDS[kind], rows, columns, radius, rng) * contrast * rng.uniform(*CONTRASTS)
    seen = watch(
        pictures, paths, (rows, columns), duration_us // (3 * slices), rng.integers(DRAWS, size=count)
    )
    return replace(seen, pixels=seen.pixels % np.uint32(polarities * rows * columns))


def _somewhere(count: int, rng: np.random.Generator) -> np.ndarray:
    """Complex [count], evenly over the unit disc."""
    return np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
