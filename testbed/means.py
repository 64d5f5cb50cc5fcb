"""The three means by which a link is judged."""

from typing import NamedTuple

from testbed.outcomes import Measured


class Means(NamedTuple):
    """Miscoverage, receiver-on steps and classes in a set: (21) to (23)."""

    loss: float
    energy: float
    set_size: float

    @classmethod
    def of(cls, measured: Measured) -> "Means":
        return cls(measured.loss, measured.energy, measured.set_size)
