"""What frames gave under one setting: a row for each frame, and named columns. A new metric is a new column."""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from testbed.data.dataset import OUTLIER
from testbed.settings import Settings

NO_SIGNAL = -1  # The `label` and `sample` of a frame that holds only background.
WAKE_UPS = ("on_time", "false", "late", "missed", "not_sent")


def wake_up_codes(**cases: np.ndarray) -> np.ndarray:
    """int8 [frame], indices into `WAKE_UPS`: the first of the `cases`, each bool [frame], that holds, or `missed`."""
    codes = np.select(list(cases.values()), list(map(WAKE_UPS.index, cases)), WAKE_UPS.index("missed"))
    return codes.astype(np.int8)


class Means(Settings):
    """Miscoverage, receiver-on steps and classes in a set: (21) to (23).

    wasted: receiver-on steps between one event and the next, where an event rate is stated.
    """

    loss: float
    energy: float
    set_size: float
    wasted: float = 0.0

    def objective(self, gamma: float) -> float:
        return objective(self.energy + self.wasted, self.set_size, gamma)


def objective(energy, set_size, gamma: float):  # type: ignore[no-untyped-def]
    """Equation (24), of numbers or of arrays."""
    return energy + gamma * set_size


class Table:
    """`table[name]` is a column, [row] unless said otherwise.

    Fixed before sending:
        sample, label: which sample the frame holds and its class, or `NO_SIGNAL`. A label may be `OUTLIER`.
        level_db: the signal's level against the nominal one.
        block: equal for rows that may depend on each other.
        weight: the row's share of its recording, so that every recording counts once.
    Measured:
        scores: float64 [row, class]. NaN where there is no answer at any λd.
        energy: steps that the main receiver was on (22).
        latency: steps from the signal's onset to the answer, where the frame was `heard`.
        heard: whether the receiver found pilots. lost: whether the radio lost the frame.
        wake_ups: indices into `WAKE_UPS`.
        disagreement: among the members of an ensemble, in nats.
    The columns of `DERIVED` follow from those, at λd = `decide`.
    """

    def __init__(self, columns: Mapping[str, np.ndarray], decide: float | np.ndarray = math.inf) -> None:
        self.columns, self.decide = dict(columns), decide
        self._derived: dict[str, np.ndarray] = {}

    @classmethod
    def join(cls, tables: Iterable["Table"]) -> "Table":
        parts = [table.columns for table in tables]
        return cls({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    def __len__(self) -> int:
        return len(self.columns["label"])

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.columns:
            return self.columns[name]
        if name not in self._derived:
            self._derived[name] = DERIVED[name](self)
        return self._derived[name]

    def at(self, decide: float | np.ndarray) -> "Table":
        """The same rows, answered at this λd, or at one for each row."""
        return type(self)(self.columns, decide)

    def rows(self, which: np.ndarray | slice) -> "Table":
        return type(self)({name: column[which] for name, column in self.columns.items()}, self.decide)

    def mean(self, name: str, rows: np.ndarray | None = None) -> float:
        """Of a column over `rows`, by default those of `nominal`, with every recording counted once."""
        rows = self["nominal"] if rows is None else rows
        weights = self["weight"][rows]
        return float((self[name][rows] * weights).sum() / weights.sum()) if len(weights) else 0.0

    def means(self, idle_frames: float = 0.0) -> Means:
        """The averages (32) to (34), with `idle_frames` of silence to each event."""
        wasted = idle_frames * self.mean("energy", self["silent"])
        return Means(**{name: self.mean(name) for name in ("loss", "energy", "set_size")}, wasted=wasted)

    def loss_by(self, name: str, rows: np.ndarray | None = None) -> dict[int, float]:
        """The mean loss over `rows`, by default those of `nominal`, for each value of a column."""
        rows = self["nominal"] if rows is None else rows
        values, groups = np.unique(self[name][rows], return_inverse=True)
        weights = self["weight"][rows]
        losses = np.bincount(groups, self["loss"][rows] * weights) / np.bincount(groups, weights)
        return dict(zip(values.tolist(), losses.tolist(), strict=True))

    def wake_up_shares(self) -> dict[str, float]:
        counts = np.bincount(self["wake_ups"][self["nominal"]], minlength=len(WAKE_UPS))
        return dict(zip(WAKE_UPS, (counts / counts.sum()).tolist(), strict=True))


DERIVED: dict[str, Callable[[Table], np.ndarray]] = {
    "signal": lambda t: t["label"] >= 0,  # Of one of the classes.
    "silent": lambda t: t["label"] == NO_SIGNAL,
    "outlier": lambda t: t["label"] == OUTLIER,
    "nominal": lambda t: t["signal"] & (t["level_db"] == 0),
    "needed": lambda t: t["scores"][np.arange(len(t)), t["label"]],  # The λd that covers the true class.
    "sets": lambda t: t["scores"] <= np.asarray(t.decide)[..., None],  # Equation (20): bool [row, class].
    "loss": lambda t: ~(t["needed"] <= t.decide),
    "set_size": lambda t: np.einsum("rc->r", t["sets"], dtype=np.int64),  # Faster than `sum`.
    "empty": lambda t: t["set_size"] == 0,
    "unknown": lambda t: t["empty"] & t["heard"],  # "None of these", as against no answer at all.
    "every_class": lambda t: t["set_size"] == t["scores"].shape[1],
    "disagreement": lambda t: np.zeros(len(t), np.float32),  # Of one decoder. An ensemble's is measured.
    # Top-1 gives a tie to the lowest class.
    "right": lambda t: (t["scores"].argmin(axis=1) == t["label"]) & ~np.isnan(t["needed"]),
}
