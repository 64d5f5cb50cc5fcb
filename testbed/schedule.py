"""Which frames go on air and in what order: the columns of a table that are fixed before anything is sent."""

from collections.abc import Sequence

import numpy as np

from testbed.data.dataset import OUTLIER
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

    labels: int64 [sample], in random order. An `OUTLIER` is sent at the nominal level only.
    recordings: [sample], equal for samples that depend on each other, and itself in no meaningful order.
    fewest_bursts: given for a physical path, where frames that share a burst share its interference. The burst
        is then the block, and holds whole recordings.
    """
    count = len(labels)
    units = np.arange(count) if recordings is None else np.unique(recordings, return_inverse=True)[1]
    if len(np.unique(units)) == count:
        units = np.arange(count)
    units = _interleaved(units, labels == OUTLIER)
    sizes = np.bincount(units)
    sample, levels = np.repeat(np.arange(count), len(levels_db)), np.tile(np.asarray(levels_db, float), count)
    sent = (labels[sample] != OUTLIER) | (levels == 0)
    sample, levels = sample[sent], levels[sent]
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
        "level_db": column(levels, 0),
        "block": block,
        "weight": column(1 / sizes[units[sample]], 1),
    }
    return Table(columns).rows(np.argsort(due, kind="stable"))


def _interleaved(units: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """`units` [sample] renumbered, so that those of the samples `apart` are spread evenly among the others."""
    places = np.empty(len(units))
    for group in (apart, ~apart):
        own, ranks = np.unique(units[group], return_inverse=True)
        places[group] = ranks / max(len(own), 1)
    return np.unique(np.column_stack([places, units]), axis=0, return_inverse=True)[1].ravel()
