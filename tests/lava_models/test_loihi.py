"""`--npu loihi` with no chip: its refusals, and its graph against a stand-in for Intel's extension."""

import os

import numpy as np
import pytest

from host.bench.npus import choose_npu, open_npu
from host.bench_file import load_config
from host.nodes.local import lava_installed, loihi_installed
from testbed.errors import BenchError, InputError
from testbed.networks.loihi_fit import LoihiSettings, loihi_fit, padded_steps
from testbed.networks.model import load_model
from tests.lava_models.cases import case
from tests.lava_models.test_stock import assert_equals_engine
from tests.random_graphs import random_graph_case
from tests.random_models import SMALL, named_layers, random_model, with_layer

needs_plain_lava = pytest.mark.skipif(
    not lava_installed() or loihi_installed(), reason="needs Lava without Intel's extension"
)

# Adapters that pass messages on, and check what a chip would.
ADAPTERS = """
import os
import numpy as np
from lava.magma.core import run_configs
from lava.magma.core.decorator import implements, requires
from lava.magma.core.model.py.model import PyLoihiProcessModel
from lava.magma.core.model.py.ports import PyInPort, PyOutPort
from lava.magma.core.model.py.type import LavaPyType
from lava.magma.core.process.ports.ports import InPort, OutPort
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.resources import CPU
from lava.magma.core.sync.protocols.loihi_protocol import LoihiProtocol
from lava_models import loihi, processes

assert (os.environ["SLURM"], os.environ["LOIHI_GEN"]) == ("1", "N3C1")
run_configs.CLoihiProcessModel = type("CLoihiProcessModel", (), {})

class Adapter(AbstractProcess):
    def __init__(self, shape, num_message_bits=0):
        super().__init__(bits=num_message_bits)
        self.inp, self.out = InPort(shape), OutPort(shape)

@implements(proc=Adapter, protocol=LoihiProtocol)
@requires(CPU)
class AdapterModel(PyLoihiProcessModel):
    inp = LavaPyType(PyInPort.VEC_DENSE, np.int32)
    out = LavaPyType(PyOutPort.VEC_DENSE, np.int32)

    def run_spk(self):
        values = self.inp.recv()
        self.out.send(values if self.proc_params["bits"] else values != 0)

PyToNxAdapter = NxToPyAdapter = Adapter

def neurons(reset_interval, original=processes.LIFReset, **others):
    assert reset_interval.bit_count() == 1
    return original(reset_interval=reset_interval, **others)

class OnCpu(type):
    def __subclasscheck__(cls, model):
        return model.__name__ != "OnChip"

def select(self, process, models, original=run_configs.Loihi2HwCfg.select):
    # As with Intel's, the chip's model comes first and has no tag.
    if isinstance(process.parent_proc, processes.StockNetwork):
        fixed = next(model for model in models if "fixed_pt" in model.tags)
        models = [type("OnChip", (fixed,), {"tags": []}), *models]
    return original(self, process, models)

if "CPU_AS_CHIP" in os.environ:
    loihi.AbstractPyProcessModel = OnCpu("OnCpu", (), {})
    run_configs.Loihi2HwCfg.select = select
    processes.LIFReset = neurons
"""


@pytest.fixture
def extension(tmp_path, monkeypatch):
    """The stand-in, and the only `sinfo` and `ping` on the path, which contact nothing."""
    files = {
        "lava/utils/loihi2_profiler.py": "",
        "lava/proc/embedded_io/spike.py": ADAPTERS,
        "sinfo": "#!/bin/sh\necho PARTITION",
        "ping": "#!/bin/sh\nexit 1",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    return LoihiSettings(generation="N3C1")


@needs_plain_lava
def test_padded_frames_through_adapters_give_the_same_spikes(extension, monkeypatch):
    monkeypatch.setenv("CPU_AS_CHIP", "1")
    model, *frames = case("random")
    with open_npu("loihi", model, extension) as npu:
        assert_equals_engine(npu, model, *frames)


@needs_plain_lava
def test_a_layer_is_never_left_on_the_cpu(extension):
    model, sensed, _, _ = case("random")
    with open_npu("loihi", model, extension) as npu, pytest.raises(BenchError, match="would run on the CPU"):
        npu.encode(sensed)


@needs_plain_lava
def test_an_absent_host_is_named(extension):
    with (
        pytest.raises(BenchError, match=r"ping 127.0.0.1` failed. Check \[loihi\]"),
        open_npu("loihi", case("random")[0], LoihiSettings(address="127.0.0.1")),
    ):
        pass


@needs_plain_lava
def test_without_the_extension_nothing_else_is_chosen():
    with pytest.raises(InputError, match=r"Intel's proprietary extension.*--npu lava-stock"):
        choose_npu("loihi", load_model("nmnist"), LoihiSettings())


def test_layers_that_the_chip_cannot_run_are_named():
    for model in (random_graph_case(seed)[0] for seed in (3, 6, 9)):
        layers = named_layers(model).items()
        names = [name for name, layer in layers if layer.recurrent or not layer.neurons.spiking]
        assert list(loihi_fit(model).refused) == names
        with pytest.raises(InputError, match=f"cannot run '{names[-1]}': a readout"):
            choose_npu("loihi", model, LoihiSettings())


def test_the_fit_is_checked_first():
    # 84 neurons of 2,312 inputs fill a core, so the output layer is one core too many.
    shape = SMALL.model_copy(update={"width": 34, "height": 34, "encoder_hidden": 84 * 120})
    model = random_model(np.random.default_rng(0), shape)
    with pytest.raises(InputError, match=r"does not fit.*encoder cores 121 of 120 \(too many\)"):
        choose_npu("loihi", model, LoihiSettings())
    assert loihi_fit(model, chips=2).fits


@pytest.mark.parametrize(("weight", "bits"), [(-128, 8), (127, 8), (63, 7), (-64, 7)])
def test_the_widest_weight_is_counted(weight, bits):
    model = case("random")[0]
    for name, layer in named_layers(model).items():
        model = with_layer(model, name, weights=np.full_like(layer.synapses[0].weights, weight))
    assert loihi_fit(model).needs["weight_bits"].used == bits


def test_frames_are_padded_to_the_next_power_of_two():
    assert [padded_steps(steps) for steps in (1, 2, 3, 53, 64, 65)] == [1, 2, 4, 64, 64, 128]


@pytest.mark.parametrize(
    ("table", "reason"),
    [({"address": "lab", "board": "one"}, "either address"), ({"address": "-f"}, "loihi.address")],
)
def test_a_bad_host_is_refused(table, reason):
    with pytest.raises(InputError, match=reason):
        load_config(None, {"loihi": table})
