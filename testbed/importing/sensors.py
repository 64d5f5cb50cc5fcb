"""How a sensor's inputs reach a graph that orders them otherwise."""

from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from testbed.data.settings import Task
from testbed.errors import InputError
from testbed.importing.floating import FloatNetwork
from testbed.importing.linear import Projection
from testbed.importing.nir_files import NirGraph
from testbed.importing.nir_layers import float_network
from testbed.networks.graph import INPUT

Axes = Literal["pyx", "pxy", "yxp", "xyp"]  # Polarity, row and column, from the slowest to the fastest.


def behind_sensor(graph: NirGraph, task: Task, axes: Axes, swap_polarities: bool, dt: float) -> FloatNetwork:
    """The graph's layers, with weights that take the inputs in the testbed's own order, `pyx`."""
    numbers = np.arange(task.inputs).reshape(task.input_shape)[:: -1 if swap_polarities else 1]
    numbers = numbers.transpose(["pyx".index(axis) for axis in axes])
    takes = graph.input_shape
    if _long_axes(takes) not in (_long_axes(numbers.shape), [task.inputs]):
        raise InputError(
            f"The graph's input has the shape {takes}, and the sensor gives {numbers.shape} with the axes {axes}. "
            "Correct --sensor or --axes, or set architecture.downsample."
        )
    if len(takes) == 3 and takes == numbers.shape and axes[0] == "p":
        sensor = Projection.of(INPUT, takes)
        sensor = replace(sensor, kernel=np.eye(takes[0])[:: -1 if swap_polarities else 1, :, None, None])
        network = float_network(graph, sensor, dt)
        return network.transposed() if axes == "pxy" else network
    places = np.arange(task.inputs)
    if len(takes) == 2 and np.array_equal(numbers.ravel(), places):
        return float_network(graph, Projection.of(INPUT, (takes[0], 1, takes[1])), dt)
    matrix = csr_array((np.ones(task.inputs), (numbers.ravel(), places)))
    return float_network(graph, Projection(INPUT, task.input_shape, matrix=matrix), dt)


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side > 1]
