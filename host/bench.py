"""The data, radio and NPU that a configuration names."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from drivers.loopback import LoopbackRadio
from host.config import Config
from host.nodes.local import lava_installed, local_npu
from host.progress import log
from testbed.data.dataset import Dataset
from testbed.data.digits import Digits
from testbed.data.nmnist import NMnist, Part
from testbed.data.selection import require_fit
from testbed.errors import InputError
from testbed.link.channel import link_channel
from testbed.networks.engine import Engine
from testbed.networks.model import Model
from testbed.pipeline import Pipeline
from testbed.protocols import Npu, Radio
from testbed.settings import Architecture
from testbed.sim import SimRadio

ADD_LAVA = "pip install --no-deps --ignore-requires-python lava-nc==0.10.0"


@dataclass(frozen=True)
class Bench:
    """An open radio and a pipeline on an open NPU, which is named `npu`."""

    pipeline: Pipeline
    radio: Radio
    npu: str


def open_data(root: str | None, part: Part, shape: Architecture) -> Dataset:
    """One part of the N-MNIST at `root`, or of the embedded digits, checked against a model's `shape`."""
    data = Digits(part) if root is None else NMnist(Path(root), part)
    require_fit(data, shape)
    return data


def choose_npu(asked: str) -> str:
    """The NPU that will run, with `auto` settled."""
    if asked == "lava" and not lava_installed():
        raise InputError(f"Lava is not installed. Add it with `{ADD_LAVA}`, or use `--npu native`.")
    return asked if asked != "auto" else "lava" if lava_installed() else "native"


@contextmanager
def open_bench(config: Config, model: Model) -> Iterator[Bench]:
    """The configured bench, until the block ends."""
    name = choose_npu(config.npu)
    if config.npu == "auto" and name == "native":
        log.info(
            f"Lava is not installed, so the native engine runs, with the same spikes. To add Lava: {ADD_LAVA}"
        )
    with _open_npu(name, model) as npu, _open_radio(config, model.shape) as radio:
        yield Bench(Pipeline(model, config.link, npu), radio, name)


def _open_npu(name: str, model: Model) -> AbstractContextManager[Npu]:
    return local_npu(model) if name == "lava" else nullcontext(Engine(model))


def _open_radio(config: Config, shape: Architecture) -> AbstractContextManager[Radio]:
    channel = link_channel(config.channel, shape)
    return nullcontext(SimRadio(channel) if config.radio == "sim" else LoopbackRadio(channel))
