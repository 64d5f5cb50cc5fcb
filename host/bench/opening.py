"""The link, radio and NPU that a configuration names."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from drivers.sides import Resend
from host.bench.npus import placed_npu
from host.bench.radios import open_radio
from host.config import Config
from host.own_parts import OWN, live_parts
from testbed.errors import InputError
from testbed.link.sensing import Scene
from testbed.links import ROLES, Link
from testbed.networks.model import Model
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.protocols import Npu


@dataclass(frozen=True)
class Bench:
    """A path through an open radio, and a pipeline on an open NPU, which is named `npu`."""

    pipeline: Pipeline
    path: RadioPath
    npu: str


def as_given(config: Config, stored: Model) -> Model:
    """A run's `stored` model, or the same one as a program gave it again. Only that holds torch modules."""
    if not isinstance(config.model, Model) or config.model is stored:
        return stored
    if config.model.digest() != stored.digest():
        raise InputError(
            "This model is not the run's: its weights, source or settings differ. A run's thresholds belong to its "
            "own model, so give that one, or start a new run."
        )
    return config.model


def make_link(config: Config, model: Model, fitted: Mapping[str, np.ndarray] | None = None) -> Link:
    return Link.of(as_given(config, model), config.link, live_parts(config.parts, ROLES)).with_fitted(
        fitted or {}
    )


def configured_npu(config: Config, model: Model) -> AbstractContextManager[tuple[Npu, str]]:
    """The NPU, and the name of what runs."""
    return (
        _own_npu(config, model)
        if config.npu == OWN
        else placed_npu(config.npu, model, config.loihi, config.nodes)
    )


@contextmanager
def open_bench(
    config: Config,
    link: Link,
    earlier: dict[str, Any] | None = None,
    note: Callable[[Resend], None] = lambda resend: None,
    scene: Scene | None = None,
) -> Iterator[Bench]:
    """The configured bench, until the block ends. `earlier` and `note` are for `open_radio`."""
    channel = link.channel(config.channel)
    with configured_npu(config, link.model) as (npu, name), open_radio(config, link, earlier, note) as radio:
        yield Bench(Pipeline(link, npu, scene), RadioPath(channel, radio), name)


@contextmanager
def _own_npu(config: Config, model: Model) -> Iterator[tuple[Npu, str]]:
    with live_parts(config.parts, ["npu"])["npu"].attached(model, config.link, {}).open() as npu:
        yield npu, OWN
