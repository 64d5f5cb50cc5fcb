"""Where a command gets its model, data and twin."""

from collections.abc import Callable
from typing import NamedTuple

from host.datasets import open_data
from testbed.data.dataset import Dataset
from testbed.networks.model import Model, load_model
from testbed.twin import Twin


class Loaders(NamedTuple):
    """By default everything is made afresh. A sweep puts in functions that remember what its points share."""

    model: Callable[..., Model] = load_model
    data: Callable[..., Dataset] = open_data
    twin: Callable[..., Twin] = Twin


UNCACHED = Loaders()
