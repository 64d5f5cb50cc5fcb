"""The radio and NPU that a configuration names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from drivers.sides import Resend
from host.bench.npus import placed_npu
from host.bench.radios import open_radio
from host.config import Config
from testbed.networks.model import Model
from testbed.pipeline import Pipeline
from testbed.protocols import Radio


@dataclass(frozen=True)
class Bench:
    """An open radio and a pipeline on an open NPU, which is named `npu`."""

    pipeline: Pipeline
    radio: Radio
    npu: str


@contextmanager
def open_bench(
    config: Config,
    model: Model,
    earlier: dict[str, Any] | None = None,
    note: Callable[[Resend], None] = lambda resend: None,
) -> Iterator[Bench]:
    """The configured bench, until the block ends. `earlier` and `note` are for `open_radio`."""
    with (
        placed_npu(config.npu, model, config.loihi, config.nodes) as (npu, name),
        open_radio(config, model.shape, earlier, note) as radio,
    ):
        yield Bench(Pipeline(model, config.link, npu), radio, name)
