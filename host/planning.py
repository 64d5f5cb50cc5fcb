"""Before the first frame: check the request, share out the samples, ask the twin, and store the plan."""

import hashlib
import math
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from drivers.framing import SAMPLE_RATE, Layout
from host.config import DEFAULT_SAMPLES, SAMPLED_RADIOS, Config
from host.files import write_whole
from host.npus import check_npu
from host.progress import log
from host.radios import check_radio
from host.records import Budget, Levels, Plan
from host.runs import MODEL, PLAN, REQUEST, SAMPLES, TWIN, Run
from host.scope import count_samples
from host.supplies import FRESH, Supplies
from testbed.batches import Stream, Track, batch_size, generator
from testbed.calibration.blocks import betting
from testbed.calibration.bounds import PValue, binomial, hoeffding, require_samples
from testbed.candidates import PAPER_GRID, fine_grid, paper_candidates, replay_level, replay_settings
from testbed.data.dataset import BLOCK, Dataset
from testbed.data.selection import Pool, marks, unseen
from testbed.errors import InputError
from testbed.link.channel import NAMES as CHANNEL_NAMES
from testbed.link.channel import link_channel
from testbed.link.waveform import data_steps, wake_code
from testbed.networks.model import Model
from testbed.settings import ChannelSettings

TWIN_SHARE = 4  # Unless --samples says otherwise, the twin gets at least one sample in four,
TWIN_LEAST = 50  # and never fewer than this.
RAW_BYTES = 4.1  # Of a sample that is kept, with the margin around each burst.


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

    data = supplies.data(config.data, "Train", model.shape, config.clips, track)
    pool = unseen(data, model.trained_on, track)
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
    require_enough(config, samples, len(on_air), config.shortlist)
    return Inputs(model, data, pool, on_air, others[-config.twin_samples :], supplies)


def make_plan(run: Run, config: Config, inputs: Inputs, track: Track) -> Plan:
    """Run the twin, and store its results, the model, the samples and, last, the plan."""
    began, model, pool, samples = time.perf_counter(), inputs.model, inputs.pool, len(inputs.on_air)
    for_twin, blocks = pool.indices[inputs.twin], len(np.unique(pool.hashes[inputs.on_air, BLOCK]))
    twin = inputs.supplies.twin(model, config.link, config.twin_channel, inputs.data, for_twin, config.seed)
    if config.method == "paper":
        estimates = twin.estimate(PAPER_GRID, track)
        candidates = paper_candidates(estimates, config.gamma)
    else:
        estimates = twin.estimate(fine_grid(model.shape.classes), track)
        level = replay_level(
            blocks, config.alpha, config.delta, config.shortlist, p_value(config, blocks, samples)
        )
        candidates = replay_settings(twin, estimates, config.gamma, level, config.shortlist, track)
    seconds = time.perf_counter() - began

    tables = {name: getattr(estimates, name).astype(np.float32) for name in ("loss", "energy", "set_size")}
    run.write_arrays(TWIN, **estimates.grid._asdict(), **tables)
    write_whole(run.path / MODEL, model.to_bytes())
    on_air = pool.indices[inputs.on_air]
    run.write_arrays(
        SAMPLES,
        hashes=pool.hashes[inputs.on_air],
        labels=inputs.data.labels[on_air],
        numbers=inputs.data.numbers[on_air],
        twin_fingerprints=marks(pool.hashes[inputs.twin]),
    )
    plan = Plan(
        request=run.digest(REQUEST),
        samples=samples,
        blocks=blocks,
        batch_size=batch_size(model.shape, config.link),
        candidates=list(map(Levels.of, candidates)),
        budget=_budget(config, model, samples, len(candidates)),
        data=inputs.data.description,
        twin_samples=len(inputs.twin),
        left_out={"trained_on": pool.seen, "duplicates": pool.duplicates},
        digests={name: run.digest(name) for name in (SAMPLES, MODEL)}
        | {"model": model.digest(), "channel": channel_digest(config.channel)},
        versions={name: version(name) for name in ("neurocomm-testbed", "numpy", "numba", "scipy")},
        twin_seconds=seconds,
    )
    run.write(PLAN, plan)
    return plan


def channel_digest(channel: ChannelSettings) -> str:
    """A channel's name, or the hash of its file."""
    name = channel.name
    return name if name in CHANNEL_NAMES else hashlib.sha256(Path(name).read_bytes()).hexdigest()


def p_value(config: Config, blocks: int, samples: int) -> PValue:
    """The test that the method uses on this many `samples`, of which `blocks` are independent."""
    return hoeffding if config.method == "paper" else binomial if blocks == samples else betting


def require_enough(config: Config, blocks: int, samples: int, settings: int) -> None:
    """Refuse a calibration that could not pass. `replay` splits δ over its `settings`."""
    tests, unit = (
        1 if config.method == "paper" else settings,
        "samples" if blocks == samples else "recordings",
    )
    require_samples(p_value(config, blocks, samples), blocks, config.alpha, config.delta, tests, unit)


def _require_same_architecture(config: Config, model: Model) -> None:
    for name, value in config.architecture.model_dump(exclude_defaults=True).items():
        if getattr(config.architecture, name) != getattr(model.shape, name):
            raise InputError(
                f"architecture.{name} is {value!r}, but the model was trained with {getattr(model.shape, name)!r}. "
                "Train a model with this bench file and give it as --model, or remove the setting."
            )


def _budget(config: Config, model: Model, samples: int, candidates: int) -> Budget:
    lanes, chips = 1 + model.shape.rx_antennas, config.link.frame_steps * model.shape.chips_per_step
    if config.method == "paper":
        frames, frame_bytes = samples * candidates, 8 * model.shape.classes + 9
    else:
        frames, frame_bytes = samples, 2 * lanes * chips + 17
    frame_samples = Layout(1, lanes, chips).period_samples
    device = config.gnuradio if config.radio == "gnuradio" else config.pluto
    rate = device.sample_rate if config.radio in SAMPLED_RADIOS else SAMPLE_RATE
    frame_bytes += config.keep_iq * round(RAW_BYTES * frame_samples)
    return Budget(
        frames=frames, airtime_seconds=frames * frame_samples / rate, disk_bytes=frames * frame_bytes
    )
