"""Torch modules as an NPU."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from testbed.data.events import SpikeTrains
from testbed.errors import InputError

torch = pytest.importorskip("torch", reason="needs torch: uv sync --extra train")
snn = pytest.importorskip("snntorch", reason="needs snnTorch: uv sync --group bench")
modules = pytest.importorskip("testbed.importing.modules")
nn = torch.nn

SENSOR = 2, 3, 4
NOISE = modules.random_frames(20, 24)


def linear(inputs, outputs):
    layer, rng = nn.Linear(inputs, outputs), np.random.default_rng(inputs)
    weights = rng.normal(0.3 / inputs, 1.5 / inputs**0.5, (outputs, inputs))
    layer.load_state_dict({"weight": torch.tensor(weights), "bias": torch.zeros(outputs)})
    return nn.Sequential(nn.Flatten(), layer, nn.Dropout())


def hidden(inputs, outputs, beta=0.9):
    return nn.Sequential(linear(inputs, outputs), snn.Leaky(beta, init_hidden=True, output=True))


class Unrolled(nn.Module):
    """As in snnTorch's tutorials."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.weights, self.neurons = linear(inputs, outputs), snn.Leaky(0.9)

    def forward(self, x):
        voltage, spikes = self.neurons.reset_mem(), []
        for step in x:
            fired, voltage = self.neurons(self.weights(step), voltage)
            spikes.append(fired)
        return torch.stack(spikes)


class Cell(nn.Module):
    """The same neurons, in Norse's style."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.weights = linear(inputs, outputs)

    def forward(self, x, state=None):
        voltage, fired = state or (0, 0)
        voltage = 0.9 * voltage + self.weights(x) - fired
        return (voltage > 1).float(), (voltage, (voltage > 1).float())


class Resonator(Cell):
    """Resonate-and-fire, with a spike as large as the crossing."""

    def forward(self, x, state=None):
        state = (0 if state is None else state) * (0.8 + 0.4j) + self.weights(x)
        return state.imag * (state.imag > 0.5), state


class Changed(Unrolled):
    def __init__(self, change):
        super().__init__(24, 12)
        self.change = change

    def forward(self, x):
        return self.change(super().forward, x)


def npu(kind, call, largest_spike=None):
    return modules.ModuleNpu(kind(24, 12), kind(12, 3), call, SENSOR, largest_spike)


def sensed(frames, seed=0):
    dense = np.random.default_rng(seed).random((frames, 20, 24)) < 0.3
    ends = np.append(0, dense.sum(axis=2).cumsum())
    bounds = ends[20 * np.arange(frames)[:, None] + np.arange(21)]
    return SpikeTrains(dense.nonzero()[2].astype(np.uint16), bounds)


@pytest.mark.parametrize(("kind", "call"), [(hidden, "hidden"), (Unrolled, "sequence"), (Cell, "state")])
def test_every_way_of_calling_gives_the_modules_own_spikes_from_any_thread(kind, call):
    own, batches = npu(kind, call), [sensed(70, seed) for seed in range(4)]
    own.check(NOISE)
    encoder, decoder = Unrolled(24, 12).eval(), Unrolled(12, 3).eval()
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda batch: own.decode(own.encode(batch).astype(np.int16)), batches))
    for batch, output in zip(batches, outputs, strict=True):
        expected = decoder(encoder(torch.tensor(batch.dense(24)).float().swapaxes(0, 1))).swapaxes(0, 1)
        assert output.mean() > 0.02 and np.array_equal(output, expected.detach().numpy())


def test_graded_spikes_are_shares_of_a_full_pulse_and_must_be_declared():
    with pytest.raises(InputError, match="largest_spike"):
        npu(Resonator, "state").check(NOISE)
    own = modules.ModuleNpu(Resonator(24, 12), Passing(), "state", SENSOR, 3.0)
    own.check(NOISE)
    spikes, pulses = own.encoder(sensed(30).dense(24)), own.encode(sensed(30))
    assert spikes.max() > 3 and pulses.max() == 1
    received = own.decode(np.rint(pulses * own.input_unit).astype(np.int16))
    assert np.allclose(received, np.minimum(spikes, 3), atol=0.01)


class Passing(nn.Module):
    def forward(self, x, state):
        return x, state


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run, x: run(x + 0.3 * torch.randn_like(x)), "other outputs for the same inputs"),
        (lambda run, x: run(x - x.mean(1, keepdim=True)), "frames of a batch"),
        (lambda run, x: run(x * 12 / x.shape[1]), "frames of a batch"),
        (lambda run, x: run(x.swapaxes(0, 1)).swapaxes(0, 1), "frames of a batch"),
        (lambda run, x: run(x.flip(0)).flip(0), "not causal"),
        (lambda run, x: run(x.roll(-1, 0)), "not causal"),
        (lambda run, x: run(x * 20 / len(x)), "not causal"),
        (lambda run, x: run(x).sum(0), "no sum over steps"),
        (lambda run, x: run(x) / 0, "not a number"),
        (lambda run, x: run(x[:, :, 0]), r"failed on an input of shape \[1, 1, 2, 3, 4\].*RuntimeError"),
    ],
)
def test_a_module_that_could_not_be_replayed_is_refused(change, message):
    with pytest.raises(InputError, match=f"(?s)encoder, Changed, .*{message}"):
        modules.ModuleNpu(Changed(change), Unrolled(12, 3), "sequence", SENSOR, None).check(NOISE)


def test_the_hash_follows_weights_constants_and_source_but_not_use():
    def digest(module, call="hidden"):
        return modules.Stepper(module, "encoder", call, SENSOR).digest

    module = hidden(24, 12)
    before, trained = digest(module), copy.deepcopy(module)
    module(torch.ones(7, 24))  # Leaves a state with a gradient.
    assert digest(module) == before == digest(hidden(24, 12)) and module.training
    trained[0][1].weight.data[0, 0] += 1e-3
    assert len({before, digest(trained), digest(hidden(24, 12, beta=0.8))}) == 3
    one = Changed(lambda run, x: run(x))
    other = Changed(lambda run, x: run(2 * x))
    assert digest(one, "sequence") != digest(other, "sequence")
