"""Open all that a request names, share out its samples, and refuse what could not end in a certificate."""

import math
from dataclasses import dataclass

import numpy as np

from host.bench.npus import check_npu
from host.bench.radios import check_radio
from host.bench.supplies import FRESH, Supplies
from host.config import DEFAULT_SAMPLES, Config
from host.progress import log
from host.wording import count_samples
from testbed.batches import Stream, Track, generator
from testbed.calibration.blocks import betting
from testbed.calibration.bounds import PValue, binomial, hoeffding, require_samples
from testbed.data.dataset import Dataset
from testbed.data.leakage import calibration_pool
from testbed.data.selection import Pool
from testbed.errors import InputError
from testbed.link.channel import link_channel
from testbed.link.waveform import data_steps, wake_code
from testbed.networks.model import Model

TWIN_SHARE = 4  # Unless --samples says otherwise, the twin gets at least one sample in four,
TWIN_LEAST = 50  # and never fewer than this.


@dataclass(frozen=True)
class Inputs:
    """A request that can be carried out. `on_air` and `twin` are disjoint positions in `pool`, in random order."""

    model: Model
    data: Dataset
    pool: Pool
    on_air: np.ndarray
    twin: np.ndarray
    supplies: Supplies


def check_inputs(config: Config, track: Track, supplies: Supplies = FRESH) -> Inputs:
    """Open all that `config` names, and refuse whatever could not end in a certificate."""
    check_radio(config)
    model = supplies.model(config.model)
    _require_same_architecture(config, model)
    check_npu(config.npu, model, config.loihi, config.nodes)
    data_steps(model.shape, config.link)
    wake_code(model.shape, config.link)
    for channel in (config.channel, config.twin_channel):
        link_channel(channel, model.shape)
    if config.samples:
        require_enough(config, config.samples, config.samples, config.shortlist)

    data = supplies.data(config.data, "Train", model.shape, config.reading, track)
    pool = calibration_pool(data, model, track)
    usable = pool.blocks
    counted = (
        f"{count_samples(len(pool.indices), usable, data.description)} are usable, leaving out {pool.seen:,} "
        f"that the model was trained on and {pool.duplicates:,} duplicates"
    )
    # The twin needs so many samples, not so many blocks.
    for_twin = math.ceil(TWIN_LEAST * usable / max(len(pool.indices), 1))
    samples = config.samples or min(
        DEFAULT_SAMPLES[config.method], usable - max(usable // TWIN_SHARE, for_twin)
    )
    if not 0 < samples <= usable - for_twin:
        wanted = f"{samples:,} on air" if config.samples else "the test on air"
        raise InputError(
            f"Only {counted}. That is too few for {wanted} and {TWIN_LEAST} others in the twin. "
            f"Bring more recordings that the model has not seen{', or lower --samples' * bool(config.samples)}."
        )
    log.info(f"{counted}.")
    on_air, others = pool.split(samples, generator(config.seed, Stream.SPLIT))
    try:
        require_enough(config, samples, len(on_air), config.shortlist)
    except InputError as error:
        raise InputError(
            f"Of {usable:,} that are usable, the twin takes {usable - samples:,}. {error} "
            "Training with a larger --hold-out leaves more."
        ) from error
    return Inputs(model, data, pool, on_air, others[-config.twin_samples :], supplies)


def p_value(config: Config, blocks: int, samples: int) -> PValue:
    """The test that the method uses on this many `samples`, of which `blocks` are independent."""
    return hoeffding if config.method == "paper" else binomial if blocks == samples else betting


def require_enough(config: Config, blocks: int, samples: int, settings: int) -> None:
    """Refuse a calibration that could not pass. `replay` splits δ over its `settings`."""
    tests = 1 if config.method == "paper" else settings
    unit = "samples" if blocks == samples else "recordings"
    require_samples(p_value(config, blocks, samples), blocks, config.alpha, config.delta, tests, unit)


def _require_same_architecture(config: Config, model: Model) -> None:
    for name, value in config.architecture.model_dump(exclude_defaults=True).items():
        if getattr(config.architecture, name) != getattr(model.shape, name):
            raise InputError(
                f"architecture.{name} is {value!r}, but the model was trained with {getattr(model.shape, name)!r}. "
                "Train a model with this bench file and give it as --model, or remove the setting."
            )
