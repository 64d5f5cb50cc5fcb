"""Which NPU runs the spiking networks."""

from contextlib import AbstractContextManager, nullcontext
from typing import Literal

from host.nodes.local import lava_installed, local_npu
from host.progress import log
from testbed.errors import InputError
from testbed.networks.engine import Engine
from testbed.networks.model import Model
from testbed.protocols import Npu
from testbed.settings import Settings

NpuName = Literal["auto", "lava", "native"]

ADD_LAVA = "pip install --no-deps --ignore-requires-python lava-nc==0.10.0"


class LoihiSettings(Settings):
    """Where a Loihi 2 is found."""


def choose_npu(asked: NpuName, model: Model, loihi: LoihiSettings) -> str:
    """The NPU that will run, with `auto` settled. One that cannot run is refused."""
    if asked == "lava" and not lava_installed():
        raise InputError(f"Lava is not installed. Add it with `{ADD_LAVA}`, or use `--npu native`.")
    return asked if asked != "auto" else "lava" if lava_installed() else "native"


def open_npu(asked: NpuName, model: Model, loihi: LoihiSettings) -> AbstractContextManager[Npu]:
    """That NPU, until the block ends."""
    name = choose_npu(asked, model, loihi)
    if asked == "auto" and name == "native":
        log.info(
            f"Lava is not installed, so the native engine runs, with the same spikes. To add Lava: {ADD_LAVA}"
        )
    return local_npu(model) if name == "lava" else nullcontext(Engine(model))
