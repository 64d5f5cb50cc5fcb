"""A NIR graph in plain torch, node by node and step by step. It shares no code with the importer."""

from pathlib import Path

import nir
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs torch: uv sync --extra train")
F = torch.nn.functional

SHARED_GRAPHS = Path(__file__).parents[2] / "shared/data/nir"


def shared_graph(name):
    if not (path := SHARED_GRAPHS / f"{name}.nir").exists():
        pytest.skip(f"needs {path}, from the `paper` folder of neuromorphs/NIR")
    return path


def _tensor(values, dtype):
    return torch.as_tensor(np.asarray(values), dtype=dtype)


def _whole(value):
    return value if isinstance(value, str) else tuple(np.atleast_1d(value).tolist())


class NirReference:
    """NIR's neurons by forward Euler: one spike a step, and a reset to zero. The graph is not nested."""

    def __init__(self, graph, dt=1.0, dtype=torch.float32):
        self.graph, self.dt, self.dtype = graph, dt, dtype
        self.feeds = {name: [a for a, b in graph.edges if b == name] for name in graph.nodes}
        self.values = {
            name: {k: _tensor(v, dtype) for k, v in vars(node).items() if isinstance(v, np.ndarray)}
            for name, node in graph.nodes.items()
        }

    @torch.no_grad()
    def run(self, inputs, wanted=("output",)):
        """Each of the `wanted` nodes' outputs [frame, step, value], for `inputs` [frame, step, input]."""
        shape = self.graph.nodes["input"].input_type["input"].tolist()
        state, before, outputs = {}, {}, {name: [] for name in wanted}
        for step in torch.as_tensor(inputs).unbind(1):
            now = {"input": step.to(self.dtype).reshape(-1, *shape)}
            for name in wanted:
                outputs[name].append(self._output(name, now, before, state, set()).flatten(1))
            before = now
        return {name: torch.stack(steps, 1).numpy() for name, steps in outputs.items()}

    def _output(self, name, now, before, state, waiting):
        if name in waiting:  # A loop, so these are the spikes of the step before.
            rest = torch.zeros(len(now["input"]), *self.values[name]["r"].shape, dtype=self.dtype)
            return before.get(name, rest)
        if name not in now:
            waiting = waiting | {name} if "r" in self.values[name] else waiting
            given = [self._output(own, now, before, state, waiting) for own in self.feeds[name]]
            now[name] = self._step(name, sum(given[1:], given[0]), state)
        return now[name]

    def _step(self, name, x, state):
        node, p, dt = self.graph.nodes[name], self.values[name], self.dt
        if isinstance(node, nir.Affine | nir.Linear):
            return F.linear(x, p["weight"], p.get("bias"))
        if isinstance(node, nir.Conv1d | nir.Conv2d):
            convolve = F.conv1d if isinstance(node, nir.Conv1d) else F.conv2d
            geometry = map(_whole, (node.stride, node.padding, node.dilation))
            return convolve(x, p["weight"], p["bias"], *geometry, int(node.groups))
        if isinstance(node, nir.SumPool2d | nir.AvgPool2d):
            geometry = map(_whole, (node.kernel_size, node.stride, node.padding))
            return F.avg_pool2d(x, *geometry, divisor_override=1 if isinstance(node, nir.SumPool2d) else None)
        if isinstance(node, nir.Scale):
            return x * p["scale"]
        if isinstance(node, nir.Flatten | nir.Output):
            return x.flatten(1)
        current, voltage = state.get(name, (0, 0))
        if isinstance(node, nir.CubaLIF | nir.CubaLI):
            x = current = current + dt / p["tau_syn"] * (p["w_in"] * x - current)
        if isinstance(node, nir.IF | nir.I):
            voltage = voltage + dt * p["r"] * x
        else:
            voltage = voltage + dt / p.get("tau", p.get("tau_mem")) * (p["v_leak"] - voltage + p["r"] * x)
        if "v_threshold" not in p:
            state[name] = current, voltage
            return voltage
        fired = voltage > p["v_threshold"]
        state[name] = current, voltage.masked_fill(fired, 0)
        return fired.to(self.dtype)
