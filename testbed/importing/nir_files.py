"""A NIR file as plain nodes and edges, with nested graphs unpacked."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import nir
import numpy as np

from testbed.errors import InputError

MAX_BYTES = 1 << 29  # Of all arrays, unpacked.
MAX_NODES = 400
# What NIR's reader raises for a file that it does not understand.
DAMAGE = OSError, KeyError, ValueError, TypeError, AssertionError, AttributeError, IndexError, RecursionError


@dataclass(frozen=True)
class NirGraph:
    """A node inside a nested graph is called `outer.inner`. Such a graph's inputs and outputs stay, as wires.

    feeds: the nodes whose outputs each node adds up.
    """

    nodes: dict[str, nir.NIRNode]
    feeds: dict[str, list[str]]
    input: str
    output: str
    metadata: dict[str, Any]

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Without the axes of length 1 that some libraries put first, for batch and time."""
        shape = tuple(map(int, self.nodes[self.input].input_type["input"]))
        kinds = set(map(type, self.nodes.values()))
        axes = 3 if kinds & {nir.Conv2d, nir.SumPool2d, nir.AvgPool2d} else 2 if nir.Conv1d in kinds else 1
        while len(shape) > axes and shape[0] == 1:
            shape = shape[1:]
        return shape


def read_nir(path: Path) -> nir.NIRGraph:
    """The graph in a file. Shapes are not checked here: NIR's own check refuses grouped convolutions."""
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a NIR file.") from error
    try:
        with h5py.File(path) as file:
            contents = nir.serialization.hdf2dict(_checked(file["node"], path))
        return nir.dict2NIRNode(_unchecked(contents, path, ""))
    except DAMAGE as error:
        raise InputError(
            f"{path} is damaged or is not a NIR file ({str(error).partition(chr(10))[0]}). "
            "Write it again with `nir.write`."
        ) from error


def read_export(folder: Path) -> nir.NIRGraph:
    """The two files that the testbed exports, as nested graphs in a row."""
    encoder, decoder = (read_nir(folder / f"{name}.nir") for name in ("encoder", "decoder"))
    first = unpack(encoder)
    nodes = {
        "input": first.nodes[first.input],
        "encoder": encoder,
        "unit": nir.Scale(np.array([unpack(decoder).metadata.get("input_unit", 1)])),
        "decoder": decoder,
        "output": nir.Output(None),
    }
    return nir.NIRGraph(nodes, list(pairwise(nodes)), first.metadata, type_check=False)


def unpack(graph: nir.NIRGraph) -> NirGraph:
    """It must have one input and one output."""
    if not isinstance(graph, nir.NIRGraph):
        raise InputError(
            f"This is a single {type(graph).__name__} node. Give a graph, with an Input and an Output."
        )
    nodes, feeds = dict(_nodes(graph, "")), defaultdict(list)
    if len(nodes) > MAX_NODES:
        raise InputError(f"The graph has {len(nodes):,} nodes, and the limit is {MAX_NODES}.")
    for source, target in dict.fromkeys(_edges(graph, "")):
        for name in {source, target} - nodes.keys():
            raise InputError(f"An edge of the graph names the node {name!r}, which it does not have.")
        feeds[target].append(source)
    ends = _only(graph, nir.Input, ""), _only(graph, nir.Output, "")
    return NirGraph(nodes, {name: feeds[name] for name in nodes}, *ends, graph.metadata)


def _checked(group: h5py.Group, path: Path) -> h5py.Group:
    """A small file can hold huge arrays, since they are compressed."""
    sizes: list[int] = []
    group.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    if sum(sizes) > MAX_BYTES:
        raise InputError(f"{path} holds {sum(sizes):,} bytes of arrays, and the limit is {MAX_BYTES:,}.")
    return group


def _unchecked(node: dict[str, Any], path: Path, name: str) -> dict[str, Any]:
    if node["type"] != "NIRGraph":
        if not hasattr(nir, node["type"]):
            raise InputError(
                f"The node {name[:-1]!r} of {path} is a {node['type']}, which NIR {nir.__version__} does not know."
            )
        return node
    inner = {key: _unchecked(own, path, f"{name}{key}.") for key, own in node["nodes"].items()}
    return node | {"nodes": inner, "type_check": False}


def _nodes(graph: nir.NIRGraph, prefix: str) -> Iterator[tuple[str, nir.NIRNode]]:
    for name, node in graph.nodes.items():
        if isinstance(node, nir.NIRGraph):
            yield from _nodes(node, f"{prefix}{name}.")
        else:
            yield prefix + name, node


def _edges(graph: nir.NIRGraph, prefix: str) -> Iterator[tuple[str, str]]:
    def end(name: str, kind: type) -> str:
        node = graph.nodes.get(name)
        return _only(node, kind, f"{prefix}{name}.") if isinstance(node, nir.NIRGraph) else prefix + name

    for source, target in graph.edges:
        yield end(source, nir.Output), end(target, nir.Input)
    for name, node in graph.nodes.items():
        if isinstance(node, nir.NIRGraph):
            yield from _edges(node, f"{prefix}{name}.")


def _only(graph: nir.NIRGraph, kind: type, prefix: str) -> str:
    names = [prefix + name for name, node in graph.nodes.items() if isinstance(node, kind)]
    if len(names) != 1:
        whose = f"The nested graph {prefix[:-1]!r}" if prefix else "The graph"
        raise InputError(f"{whose} must have one {kind.__name__} node, and has {', '.join(names) or 'none'}.")
    return names[0]
