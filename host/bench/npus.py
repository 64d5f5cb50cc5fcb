"""Which NPU runs the spiking networks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Literal

from pydantic import Field

from host.nodes.lease import CALL_SECONDS, leased
from host.nodes.local import lava_installed, local_npu, loihi_installed
from host.nodes.npu import RemoteNpu
from host.nodes.pace import ProgressLog, pace_of
from host.nodes.settings import NodeSettings
from host.progress import log
from testbed.errors import InputError
from testbed.networks.loihi_fit import LoihiSettings, loihi_fit, stock_refusals
from testbed.networks.model import Model
from testbed.networks.native import native_npu
from testbed.protocols import Npu
from testbed.settings import Settings

NpuName = Literal["auto", "lava", "lava-stock", "loihi", "native", "own"]

TORCH = "torch"  # What runs a model of torch modules.
ADD_LAVA = "pip install --no-deps --ignore-requires-python lava-nc==0.10.0"


class NpuRequest(Settings):
    """What a controller asks of an NPU node."""

    npu: NpuName


class NpuFacts(Settings):
    """The node's answer: what will run, and how long its Loihi may keep a run waiting."""

    npu: NpuName
    wait_seconds: float = Field(gt=0, le=1e6)


def choose_npu(asked: NpuName, model: Model, loihi: LoihiSettings) -> str:
    """The NPU that will run, with `auto` settled. One that cannot run is refused."""
    if model.of_modules:
        if asked not in ("auto", "native"):
            raise InputError(
                f"The model is made of torch modules, which {asked} cannot run. Leave out `npu`."
            )
        return TORCH
    if asked == "loihi" and not (fit := loihi_fit(model, loihi.chips)).fits:
        raise InputError(
            f"The model does not fit Loihi 2: {fit.describe()}. Train another, use `--npu lava`, or raise chips "
            "in [loihi] if it needs cores and the board has more."
        )
    for side, network in model.networks.items() if asked == "lava-stock" else ():
        for layer, reason in stock_refusals(network).items():
            raise InputError(
                f"lava-stock cannot run the {side}'s layer {layer!r}: {reason}. Use `--npu lava`."
            )
    return settle_npu(asked)


def check_npu(asked: NpuName, model: Model, loihi: LoihiSettings, nodes: NodeSettings) -> None:
    """Refuse an NPU that could not run here, before any work is done. A node answers for its own."""
    if nodes.npu and model.of_modules:
        raise InputError("The model is made of torch modules, which a node cannot run. Leave out nodes.npu.")
    if not nodes.npu and asked != "own":
        choose_npu(asked, model, loihi)


def settle_npu(asked: NpuName) -> NpuName:
    """`choose_npu`, as far as it rests on what this machine has installed."""
    if asked == "own":
        raise InputError(
            "An NPU of your own runs only in calibrate, evaluate and monitor, on the controller."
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
    return nullcontext(native_npu(model)) if name in ("native", TORCH) else local_npu(model, name, loihi)


@contextmanager
def placed_npu(
    asked: NpuName, model: Model, loihi: LoihiSettings, nodes: NodeSettings
) -> Iterator[tuple[Npu, str]]:
    """That NPU, here or on its node, and the name of what runs."""
    if not nodes.npu:
        with open_npu(asked, model, loihi) as npu:
            yield npu, choose_npu(asked, model, loihi)
        return
    check_npu(asked, model, loihi, nodes)
    with leased(nodes.npu, "NPU", nodes, NpuRequest(npu=asked)) as (client, reply):
        facts = reply.read(NpuFacts)
        pace = pace_of(facts.npu, model, LoihiSettings(wait_seconds=facts.wait_seconds))
        # The network takes time too, and the node's own deadline, which can name a cause, must pass first.
        pace = replace(pace, setup_seconds=pace.setup_seconds + CALL_SECONDS)
        yield RemoteNpu(client, model, pace, ProgressLog(facts.npu) if pace.step_seconds else None), facts.npu
