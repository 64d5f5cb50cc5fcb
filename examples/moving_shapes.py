"""Write a second task, to try the testbed on data of another size: which way does a cloud of dots drift?

The events are synthetic, from a 96 × 64 sensor. Each file is a long recording of one cloud, so the clips
that are cut from it are not independent. Usage: python moving_shapes.py FOLDER [RECORDINGS]
"""

import sys
from pathlib import Path

import numpy as np

SIZE = np.array([96, 64])
DIRECTIONS = {"right": (1, 0), "left": (-1, 0), "down": (0, 1), "up": (0, -1)}
DURATION_US = 600_000
EVENTS = 14_000


def record(direction, rng):
    """Each dot brightens the pixels ahead of it and darkens those behind. A tenth of the events are noise."""
    heading = np.array(DIRECTIONS[direction]) + rng.normal(0, 0.25, 2)
    dots, speed = rng.random((rng.integers(20, 60), 2)) * SIZE, rng.uniform(40e-6, 120e-6)
    t, p = np.sort(rng.integers(DURATION_US, size=EVENTS)), rng.integers(2, size=EVENTS)
    # The cloud crowds toward the side that it drifts to, and thins out behind.
    dots += heading * SIZE * 0.25
    places = rng.choice(dots, EVENTS) + heading * (speed * (t % 100_000) + 4 * p - 2)[:, None]
    places = np.where(
        rng.random((EVENTS, 1)) < 0.1, rng.random((EVENTS, 2)) * SIZE, places + rng.normal(size=(EVENTS, 2))
    )
    inside = ((places >= 0) & (places < SIZE)).all(axis=1)
    return np.rec.fromarrays(
        [*places[inside].T.astype("u2"), t[inside], p[inside].astype("i1")], names="x,y,t,p"
    )


def write(folder, recordings):
    rng = np.random.default_rng(0)
    for number in range(recordings):
        direction = rng.choice(list(DIRECTIONS))
        (folder / direction).mkdir(parents=True, exist_ok=True)
        np.save(folder / direction / f"cloud {number}.npy", record(direction, rng))


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 2_000)
