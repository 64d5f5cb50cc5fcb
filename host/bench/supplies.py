"""Where a command gets its model, data, twin and bench."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from host.bench.opening import Bench, open_bench
from host.datasets import open_data
from testbed.data.dataset import Dataset
from testbed.networks.model import Model, load_model
from testbed.twin import Twin


class Supplies(NamedTuple):
    """By default everything is made afresh. A sweep puts in functions that remember what its points share."""

    model: Callable[[str], Model] = load_model
    data: Callable[..., Dataset] = open_data
    twin: Callable[..., Twin] = Twin
    bench: Callable[..., AbstractContextManager[Bench]] = open_bench


FRESH = Supplies()
