"""Which frames go on air and in what order: the columns of a table that are fixed before anything is sent."""

from collections.abc import Sequence

import numpy as np

from testbed.table import NO_SIGNAL, Table

BURST_FRAMES = 10  # Over a physical path. Fewer would cost airtime, and more would leave too few blocks.


def schedule(
    labels: np.ndarray,
    recordings: np.ndarray | None = None,
    levels_db: Sequence[float] = (0.0,),
    silent: int = 0,
    fewest_bursts: int | None = None,
) -> Table:
    """A row for each of the samples at each level, with `silent` rows of background spread among them.

    labels: int64 [sample], in random order.
    recordings: [sample], equal for samples that depend on each other, and itself in no meaningful order.
    fewest_bursts: given for a physical path, where frames that share a burst share its interference. The burst
        is then the block, and holds whole recordings.
    """
    count = len(labels)
    units = np.arange(count) if recordings is None else np.unique(recordings, return_inverse=True)[1]
    sizes = np.bincount(units)
    if len(sizes) == count:
        units = np.arange(count)
    sample = np.repeat(np.arange(count), len(levels_db))
    due = np.concatenate([units[sample] / len(sizes), np.arange(silent) / max(silent, 1)])
    if fewest_bursts is None:
        block = np.concatenate([units[sample], len(sizes) + np.arange(silent)])
    else:
        # One silent frame to a burst at most, so that the exact test applies to them.
        bursts = max(-(-len(due) // BURST_FRAMES), fewest_bursts, silent)
        spread = units[sample] * bursts // len(sizes), np.arange(silent) * bursts // max(silent, 1)
        due = block = np.concatenate(spread)

    def column(values: np.ndarray, in_silence: float) -> np.ndarray:
        return np.concatenate([values, np.full(silent, in_silence, values.dtype)])

    columns = {
        "sample": column(sample, NO_SIGNAL),
        "label": column(labels[sample], NO_SIGNAL),
        "level_db": column(np.tile(np.asarray(levels_db, float), count), 0),
        "block": block,
        "weight": column(1 / sizes[units[sample]], 1),
    }
    return Table(columns).rows(np.argsort(due, kind="stable"))
