"""Moving shapes that are of no class, as an event camera would see them. Training takes them as outliers."""

from collections.abc import Callable, Sequence

import numpy as np

from testbed.data.digits import CORNERS, SIDE
from testbed.data.events import Events

# How far inside a random shape each of the complex `points` lies. It is about as large as the unit circle.
Kind = Callable[[np.ndarray, np.random.Generator], np.ndarray]

RADII = 0.2, 0.42  # In shares of the sensor's shorter side.
HALF_WIDTHS = 0.07, 0.2  # Of a line, in radii.
DENSITIES = 0.5, 2.2  # A shape's events over a typical recording's.
WANDER = 0.12  # Of a random path, in shares of that side.
BLUR = 0.7  # The most, in pixels.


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


KINDS: tuple[Kind, ...] = polygon, blobs, strokes, strokes, dots, stripes


def distance_to_lines(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """From each of `points` to the nearest of the lines from `starts` to `ends` [line]. All are complex."""
    along = (points[..., None] - starts) / (ends - starts)
    return abs((along - along.real.clip(0, 1)) * (ends - starts)).min(axis=-1)


def ink(kind: Kind, rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """[row, column], from 0 to 1: a shape of this kind near the centre, at any angle."""
    radius = rng.uniform(*RADII) * min(rows, columns)
    grid = np.arange(columns) - (columns - 1) / 2 + 1j * (np.arange(rows)[:, None] - (rows - 1) / 2)
    points = (grid / radius - 0.15 * _somewhere(1, rng)) * np.exp(2j * np.pi * rng.random())
    return (0.5 + radius * kind(points, rng)).clip(0, 1)


def moving_shapes(
    count: int,
    input_shape: tuple[int, int, int],
    duration_us: int,
    typical_events: float,
    rng: np.random.Generator,
    kinds: Sequence[Kind] = KINDS,
) -> Events:
    """Each moves along three sides of a triangle: N-MNIST's saccades, or for one shape in three a random one."""
    polarities, rows, columns = input_shape
    recordings = []
    for kind in rng.integers(len(kinds), size=count):
        corners = CORNERS @ [1j, 1] / SIDE if rng.random() < 2 / 3 else WANDER * _somewhere(4, rng)
        size = round(typical_events * np.exp(rng.uniform(*np.log(DENSITIES))))
        picture = ink(kinds[kind], rows, columns, rng)
        places, leaving, times = _watch(picture, corners * min(rows, columns), size, rng)
        recordings.append((leaving * (polarities - 1) * rows * columns + places, times * duration_us))
    return Events.of(recordings)


def _watch(
    picture: np.ndarray, corners: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """About `size` events of a moving `picture`: their pixels, whether ink left them, and their times from 0 to 1."""
    (rows, columns), moves = picture.shape, np.diff(corners)
    down, right = (slope.ravel() for slope in np.gradient(picture))
    fading = moves.real[:, None] * right + moves.imag[:, None] * down  # [move, pixel]
    counts = rng.poisson(abs(fading) * size / max(abs(fading).sum(), 1e-9))
    move, pixel = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), picture.size)
    done = rng.random(len(move))
    blur = rng.uniform(0, BLUR) * (rng.normal(size=len(move)) + 1j * rng.normal(size=len(move)))
    at = np.round(pixel % columns + 1j * (pixel // columns) + corners[move] + done * moves[move] + blur)
    times = (move + np.arccos(1 - 2 * done) / np.pi) / len(moves)  # It is slowest at the corners.
    seen = np.flatnonzero((at.real >= 0) & (at.real < columns) & (at.imag >= 0) & (at.imag < rows))
    seen = seen[np.argsort(times[seen])]
    return (at.imag * columns + at.real)[seen], fading[move, pixel][seen] > 0, times[seen]


def _somewhere(count: int, rng: np.random.Generator) -> np.ndarray:
    """Complex [count], evenly over the unit disc."""
    return np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
