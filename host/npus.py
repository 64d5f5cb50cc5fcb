"""Which NPU runs the spiking networks."""

from contextlib import AbstractContextManager, nullcontext
from typing import Literal

from host.nodes.local import lava_installed, local_npu, loihi_installed
from host.progress import log
from testbed.errors import InputError
from testbed.networks.engine import Engine
from testbed.networks.loihi_fit import LoihiSettings, loihi_fit
from testbed.networks.model import Model
from testbed.protocols import Npu

NpuName = Literal["auto", "lava", "lava-stock", "loihi", "native"]

ADD_LAVA = "pip install --no-deps --ignore-requires-python lava-nc==0.10.0"


def choose_npu(asked: NpuName, model: Model, loihi: LoihiSettings) -> str:
    """The NPU that will run, with `auto` settled. One that cannot run is refused."""
    if asked == "loihi" and not (fit := loihi_fit(model, loihi.chips)).fits:
        raise InputError(
            f"The model does not fit Loihi 2: {fit.describe()}. Train a smaller one, or raise chips in [loihi] "
            "if the board has more."
        )
    if asked not in ("auto", "native") and not lava_installed():
        raise InputError(f"Lava is not installed. Add it with `{ADD_LAVA}`, or use `--npu native`.")
    if asked == "loihi" and not loihi_installed():
        raise InputError(
            "Loihi needs Intel's proprietary extension to Lava, which is not installed. Install it, or run the "
            "same graph on the CPU with `--npu lava-stock`."
        )
    return asked if asked != "auto" else "lava" if lava_installed() else "native"


def open_npu(asked: NpuName, model: Model, loihi: LoihiSettings) -> AbstractContextManager[Npu]:
    """That NPU, until the block ends."""
    name = choose_npu(asked, model, loihi)
    if asked == "auto" and name == "native":
        log.info(
            f"Lava is not installed, so the native engine runs, with the same spikes. To add Lava: {ADD_LAVA}"
        )
    if name == "lava-stock":
        log.info("lava-stock simulates every step in Lava. `--npu lava` gives the same spikes much sooner.")
    return nullcontext(Engine(model)) if name == "native" else local_npu(model, name, loihi)
