"""The data, radio and NPU that a configuration names."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from drivers.loopback import LoopbackRadio
from host.config import Config
from host.npus import choose_npu, open_npu
from testbed.data.dataset import Dataset
from testbed.data.digits import Digits
from testbed.data.nmnist import NMnist, Part
from testbed.data.selection import require_fit
from testbed.link.channel import link_channel
from testbed.networks.model import Model
from testbed.pipeline import Pipeline
from testbed.protocols import Radio
from testbed.settings import Architecture
from testbed.sim import SimRadio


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


@contextmanager
def open_bench(config: Config, model: Model) -> Iterator[Bench]:
    """The configured bench, until the block ends."""
    with open_npu(config.npu, model, config.loihi) as npu, _open_radio(config, model.shape) as radio:
        yield Bench(Pipeline(model, config.link, npu), radio, choose_npu(config.npu, model, config.loihi))


def _open_radio(config: Config, shape: Architecture) -> AbstractContextManager[Radio]:
    channel = link_channel(config.channel, shape)
    return nullcontext(SimRadio(channel) if config.radio == "sim" else LoopbackRadio(channel))
