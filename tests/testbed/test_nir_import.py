"""NIR graphs, held to the same graphs in plain torch and in snnTorch."""

from itertools import pairwise

import h5py
import nir
import numpy as np
import pytest

from testbed.data.digits import Digits
from testbed.data.settings import Task
from testbed.errors import InputError
from testbed.importing.nir_files import read_nir, unpack
from testbed.importing.quantising import quantise, split
from testbed.importing.sensors import behind_sensor
from testbed.networks.engine import Runner
from testbed.networks.model import load_model
from testbed.networks.nir_graphs import nir_graph
from tests.nir_reference import NirReference, shared_graph

torch = pytest.importorskip("torch", reason="needs torch: uv sync --extra train")
snntorch = pytest.importorskip("snntorch", reason="needs snnTorch: uv sync --group bench")

DT = 1e-3
rng = np.random.default_rng(0)


def normal(*shape, spread=0.4):
    return rng.normal(0.15 * spread, spread, shape)


def affine(inputs, outputs):
    return nir.Affine(normal(outputs, inputs, spread=2 / inputs**0.5), normal(outputs, spread=0.1))


def conv(inputs, outputs, kernel=(3, 3), stride=1, padding=0, dilation=1, groups=1):
    weights, kind = normal(outputs, inputs // groups, *kernel), (nir.Conv1d, nir.Conv2d)[len(kernel) - 1]
    return kind(None, weights, stride, padding, dilation, groups, normal(outputs, spread=0.05))


def pool(kind, window, stride=None, padding=0):
    return kind(*(np.array([side, side]) for side in (window, stride or window, padding)))


def neurons(kind, *shape, **changed):
    ones = np.ones(shape)
    values = {"r": 3 * ones, "tau": 4 * DT * ones, "v_leak": 0.1 * ones, "v_threshold": 0.8 * ones}
    values |= {"tau_mem": 5 * DT * ones, "tau_syn": 2 * DT * ones, "w_in": 1.5 * ones}
    values |= {"r": ones / DT} if kind in (nir.IF, nir.I) else {}
    return kind(
        **{name: own for name, own in (values | changed).items() if name in kind.__dataclass_fields__}
    )


def chain(shape, *nodes, more=(), edges=()):
    """The nodes in a row, called 0, 1, 2 …"""
    named = {"input": nir.Input(np.array(shape)), **{str(n): node for n, node in enumerate(nodes)}}
    named["output"] = nir.Output(np.array([1]))
    return nir.NIRGraph(named | dict(more), [*pairwise(named), *edges], type_check=False)


def flatten():
    return nir.Flatten(None, 0)


def imported(graph, task=None, axes="pyx", swap=False, dt=DT):
    shape = (1, 1, *graph.nodes["input"].input_type["input"])[-3:]
    task = task or Task(polarities=int(shape[0]), height=shape[1], width=shape[2])
    return behind_sensor(unpack(graph), task, axes, swap, dt)


def spikes(inputs, rate=0.25, frames=6):
    return np.random.default_rng(1).random((frames, 30, inputs)) < rate


def output(network, inputs):
    return [*network.trace(inputs).values()][-1]


IMAGE = 2, 9, 12
GRAPHS = {
    "dense": chain([20], affine(20, 15), neurons(nir.LIF, 15), affine(15, 4), neurons(nir.IF, 4)),
    "a threshold and a resistance for each neuron": chain(
        IMAGE, conv(2, 3), neurons(nir.LIF, 3, 7, 10, v_threshold=rng.uniform(0.5, 1, (3, 7, 10)))
    ),
    "pooling after neurons": chain(
        IMAGE, conv(2, 4, padding="same"), neurons(nir.IF, 4, 9, 12), pool(nir.SumPool2d, 2),
        conv(4, 2, padding=1), neurons(nir.CubaLIF, 2, 4, 6), pool(nir.AvgPool2d, 2), flatten(),
        affine(12, 5), neurons(nir.LI, 5),
    ),
    "pooling before neurons": chain(
        IMAGE, conv(2, 4, (3, 2), (1, 2), (1, 0)), pool(nir.AvgPool2d, 2), neurons(nir.LIF, 4, 4, 3)
    ),
    "overlapping, padded pooling": chain(IMAGE, conv(2, 2), pool(nir.SumPool2d, 3, 2, 1), neurons(nir.IF, 2, 4, 5)),
    "groups, dilation and a scale": chain(
        IMAGE, conv(2, 4, dilation=2, groups=2), nir.Scale(np.arange(1.0, 5).reshape(4, 1, 1)), flatten(),
        neurons(nir.IF, 160), affine(160, 3), neurons(nir.I, 3),
    ),
    "one dimension": chain(
        [2, 30], conv(2, 4, (5,), 2, 1), neurons(nir.IF, 4, 14), conv(4, 2, (3,), dilation=2), neurons(nir.LIF, 2, 10)
    ),
    "recurrence and a skip": chain(
        [20], affine(20, 15), neurons(nir.CubaLIF, 15), affine(15, 4), neurons(nir.CubaLI, 4),
        more={"loop": affine(15, 15), "skip": affine(20, 4)},
        edges=[("1", "loop"), ("loop", "1"), ("input", "skip"), ("skip", "3")],
    ),
    "a recurrent convolution": chain(
        IMAGE, conv(2, 3, (3, 1)), neurons(nir.LIF, 3, 7, 12),
        more={"loop": conv(3, 3, padding=1)}, edges=[("1", "loop"), ("loop", "1")],
    ),
    "weights at the end": chain([20], affine(20, 15), affine(15, 9), neurons(nir.IF, 9), affine(9, 3)),
}  # fmt: skip


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_runs_as_in_torch_and_nearly_so_once_quantised(name, tmp_path):
    nir.write(tmp_path / "graph.nir", with_shapes(GRAPHS[name]))
    network = imported(read_nir(tmp_path / "graph.nir"))
    inputs = spikes(np.prod(network.input_shape), frames=60)
    expected = NirReference(GRAPHS[name], DT, torch.float64).run(inputs)["output"]
    assert expected.std() > 0.1
    assert np.allclose(output(network, inputs), expected)
    # Rounding moves single spikes, and must not move any neuron's mean.
    means = Runner(quantise(network)).run(inputs.astype(np.int16)).mean(axis=(0, 1))
    assert abs(means - expected.mean(axis=(0, 1))).sum() < 0.04 * abs(expected.mean(axis=(0, 1))).sum()


def with_shapes(graph):
    """NIR cannot write a shape that is None."""
    for node in graph.nodes.values():
        if isinstance(node, nir.Conv1d | nir.Conv2d):
            node.input_shape = 99 if isinstance(node, nir.Conv1d) else (99, 99)
        if isinstance(node, nir.Flatten):
            node.input_type = {"input": np.array([1, 1])}
    return graph


@pytest.mark.parametrize("name", ["pooling after neurons", "pooling before neurons", "one dimension"])
def test_convolutions_stay_convolutions(name):
    assert imported(GRAPHS[name]).layers[0].synapses[0].convolves


@pytest.mark.parametrize(
    ("name", "axes", "sensor"),
    [
        ("pooling after neurons", "pxy", (2, 12, 9)),
        ("pooling before neurons", "pxy", (2, 12, 9)),
        ("a recurrent convolution", "pyx", (2, 9, 12)),
        ("one dimension", "pyx", (2, 1, 30)),
        *(("dense", axes, (2, 2, 5)) for axes in ("pyx", "pxy", "yxp", "xyp")),
    ],
)
def test_the_inputs_may_be_in_another_order(name, axes, sensor):
    task = Task(polarities=sensor[0], height=sensor[1], width=sensor[2])
    ours = spikes(task.inputs)
    theirs = np.einsum(f"fspyx->fs{axes}", ours.reshape(6, 30, *sensor)[:, :, ::-1]).reshape(ours.shape)
    expected = NirReference(GRAPHS[name], DT, torch.float64).run(theirs.copy())["output"]
    network = imported(GRAPHS[name], task, axes, swap=True)
    given = output(network, ours)
    if axes == "pxy" and len(shape := network.layers[-1].shape) == 3:
        given = given.reshape(6, 30, *shape).swapaxes(3, 4).reshape(given.shape)
    assert np.allclose(given, expected)


def test_a_nested_graph_is_the_same_as_a_flat_one():
    first, cell, loop, last = affine(20, 15), neurons(nir.LIF, 15), affine(15, 15), affine(15, 3)
    inner = chain([15], cell, more={"loop": loop}, edges=[("0", "loop"), ("loop", "0")])
    nested = imported(chain([20], first, chain([15], inner), last))
    flat = chain([20], first, cell, last, more={"loop": loop}, edges=[("1", "loop"), ("loop", "1")])
    assert [layer.name for layer in nested.layers] == ["1.0.0", "output"]
    assert np.allclose(
        output(nested, spikes(20)), NirReference(flat, DT, torch.float64).run(spikes(20))["output"]
    )


def test_the_shared_recurrent_graph_gives_snntorchs_spikes():
    graph, dt = read_nir(shared_graph("braille_noDelay_bias_zero")), 1e-4
    inputs = np.random.default_rng(0).random((8, 256, 12)) < 0.05

    def linear(name):
        layer = torch.nn.Linear(*graph.nodes[name].weight.shape[::-1])
        layer.load_state_dict(
            {key: torch.tensor(getattr(graph.nodes[name], key)) for key in ("weight", "bias")}
        )
        return layer

    def constants(name):
        alpha, beta = (1 - dt / getattr(graph.nodes[name], tau)[0] for tau in ("tau_syn", "tau_mem"))
        return {"alpha": alpha, "beta": beta, "reset_mechanism": "zero", "reset_delay": False}

    hidden, last = snntorch.Synaptic(**constants("lif1.lif")), snntorch.Synaptic(**constants("lif2"))
    fc1, w_rec, fc2 = map(linear, ("fc1", "lif1.w_rec", "fc2"))
    fired, expected = torch.zeros(8, 38), {"lif1.lif": [], "lif2": []}
    with torch.no_grad():
        for step in torch.tensor(inputs).float().unbind(1):
            fired = hidden(fc1(step) + w_rec(fired))[0]
            expected["lif1.lif"].append(fired)
            expected["lif2"].append(last(fc2(fired))[0])
    traced = imported(graph, dt=dt).trace(inputs)
    for name, steps in expected.items():
        assert traced[name].sum() > 1_000 and np.array_equal(traced[name], torch.stack(steps, 1).numpy())


@pytest.mark.parametrize("side", ["encoder", "decoder"])
def test_an_export_comes_back_with_the_same_constants(side):
    model = load_model("nmnist")
    graph, network = nir_graph(model, side), model.networks[side]
    task = Task() if side == "encoder" else Task(width=10, height=1, polarities=1)
    back = quantise(imported(graph, task, dt=graph.metadata["dt"]))
    for layer, original in zip(back.layers, network.layers, strict=True):
        assert layer.neurons == original.neurons
    if side == "encoder":
        inputs = np.zeros((1, 30, task.inputs), np.int16)
        events = Digits("Test").read(np.arange(1))
        inputs[0, events.times // 10_000, events.pixels] = 1
        assert (expected := Runner(network).run(inputs)).any() and np.array_equal(
            Runner(back).run(inputs), expected
        )


def test_the_two_halves_give_what_the_whole_does():
    whole, inputs = quantise(imported(GRAPHS["pooling after neurons"])), spikes(216).astype(np.int16)
    for node in ("1", "4"):
        encoder, decoder = split(whole, node)
        sent = Runner(encoder).run(inputs)
        assert np.array_equal(Runner(decoder).run(sent.astype(np.int16)), Runner(whole).run(inputs))


@pytest.mark.parametrize(
    ("name", "node", "message"),
    [
        ("dense", "2", r"cannot be at '2'.*--split: 1 \(15 neurons\), 3 \(4 neurons\)"),
        ("dense", None, "Name the node"),
        ("pooling after neurons", "output", r"--split: 1 \(432 neurons\), 4 \(48 neurons\)\.$"),
        ("recurrence and a skip", "1", "This graph has none"),
    ],
)
def test_a_wrong_split_lists_those_that_would_do(name, node, message):
    with pytest.raises(InputError, match=message):
        split(quantise(imported(GRAPHS[name])), node)


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        ([nir.Delay(np.ones(4)), nir.Threshold(np.ones(4))], [], r"'1' \(Delay\), '2' \(Threshold\)"),
        ([neurons(nir.LIF, 4, tau=DT * np.arange(2.0, 6))], [], r"'1' \(LIF\).*range from 0.002 to 0.005"),
        ([neurons(nir.LIF, 4, tau=np.full(4, DT / 2))], [], "'1'.*check --dt"),
        ([neurons(nir.IF, 4, v_reset=np.full(4, 0.2))], [], "'1'.*v_reset"),
        ([neurons(nir.IF, 4, r=np.full(4, np.nan))], [], "'1'.*not a number"),
        ([neurons(nir.IF, 4, r=np.full(4, 1e9))], [], "'1'.*times its threshold"),
        ([neurons(nir.IF, 5)], [], r"'1'.*\(5,\).*\(4,\)"),
        ([affine(5, 4), neurons(nir.IF, 4)], [], r"'1' \(Affine\).*\(4, 5\)"),
        ([neurons(nir.LI, 4), affine(4, 4), neurons(nir.IF, 4)], [], "'1'.*does not spike"),
        ([neurons(nir.IF, 4), affine(4, 4), neurons(nir.IF, 4)], [("3", "1")], "'.', '.' form a loop"),
        ([affine(4, 4), neurons(nir.IF, 4)], [("1", "1")], "'1' form a loop"),
        ([neurons(nir.IF, 4)], [("1", "gone")], "'gone'"),
    ],
)
def test_a_node_that_cannot_be_run_is_named(nodes, edges, message):
    with pytest.raises(InputError, match=message):
        quantise(imported(chain([6], affine(6, 4), *nodes, edges=edges)))


def test_a_file_that_is_no_graph_is_refused(tmp_path):
    path = tmp_path / "graph.nir"
    with pytest.raises(InputError, match="Cannot read"):
        read_nir(path)
    nir.write(path, GRAPHS["dense"])
    whole = path.read_bytes()
    with h5py.File(path, "a") as file:
        file["node/nodes/1/type"][()] = "Izhikevich"
    with pytest.raises(InputError, match=r"'1'.*Izhikevich"):
        read_nir(path)
    with h5py.File(path, "a") as file:
        file.create_dataset("node/huge", (1 << 20, 1 << 20), "f4", compression="gzip")
    with pytest.raises(InputError, match="limit"):
        read_nir(path)
    for content in (b"", b"weights", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged or is not a NIR file"):
            read_nir(path)
