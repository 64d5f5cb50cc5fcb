"""What the twin expected of each candidate, over all the channels that it thought possible."""

import bisect

import numpy as np

from host.runs.finished import Finished
from host.runs.run import TWIN
from testbed.table import Table
from testbed.thresholds import DECIDE

COLUMNS = "loss", "energy", "set_size"
SPREADS = 3.0  # Standard errors. A report makes two dozen comparisons, and chance should fail none.


def twin_intervals(run: Finished, decides: tuple[float, ...], tables: list[Table]) -> np.ndarray | None:
    """[candidate, column, low/high], or None if the run stored no draws. `decides` are the twin's λd.

    The range of the twin's simulations at the λd on either side of the candidate's, widened by the sampling
    error of the simulation and of the air. The spread of one sample is taken from `tables`, those on air.
    """
    arrays = run.folder.read_arrays(TWIN)
    if "expected" not in arrays:
        return None
    intervals = []
    for place, (verdict, table) in enumerate(zip(run.certificate.tested, tables, strict=False)):
        decide = verdict.thresholds[DECIDE]
        above, air = bisect.bisect_left(decides, decide), table.rows(table["nominal"]).at(decide)
        expected = arrays["expected"][:, place, :, max(above - 1, 0) : above + 1]
        # Only whole recordings or people are independent, and a column that never varied may have by one in all.
        shares = len(air) / run.certificate.blocks * (1 / len(air) + 1 / arrays["samples"])
        variances = np.array([air[name].var() + 1 / len(air) for name in COLUMNS])
        margin = SPREADS * np.sqrt(np.outer(shares, variances))[..., None]
        intervals.append([(expected - margin).min(axis=(0, 2)), (expected + margin).max(axis=(0, 2))])
    return np.maximum(intervals, 0).transpose(0, 2, 1)
