"""Before the first frame: check the request, share out the samples, ask the twin, and store the plan."""

import hashlib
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
from host.supplies import FRESH, Supplies
from testbed.batches import Stream, Track, batch_size, generator
from testbed.calibration.bounds import binomial, hoeffding, require_samples
from testbed.candidates import PAPER_GRID, fine_grid, paper_candidates, replay_level, replay_settings
from testbed.data.dataset import Dataset
from testbed.data.selection import Pool, unseen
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
    check_npu(config.npu, model, config.loihi, config.nodes)
    data_steps(model.shape, config.link)
    wake_code(model.shape, config.link)
    for channel in (config.channel, config.twin_channel):
        link_channel(channel, model.shape)
    if config.samples:
        _require_samples(config, config.samples)

    data = supplies.data(config.data, "Train", model.shape)
    pool = unseen(data, model.trained_on, track)
    usable = len(pool.indices)
    counted = (
        f"{usable:,} {data.description} are usable, leaving out {pool.seen:,} that the model was trained on "
        f"and {pool.duplicates:,} duplicates"
    )
    samples = config.samples or min(
        DEFAULT_SAMPLES[config.method], usable - max(usable // TWIN_SHARE, TWIN_LEAST)
    )
    if not 0 < samples <= usable - TWIN_LEAST:
        wanted = f"{samples:,} on air" if config.samples else "the test on air"
        raise InputError(
            f"Only {counted}. That is too few for {wanted} and {TWIN_LEAST} others in the twin. "
            f"Bring more recordings that the model has not seen{', or lower --samples' * bool(config.samples)}."
        )
    log.info(f"{counted}.")
    _require_samples(config, samples)
    order = generator(config.seed, Stream.SPLIT).permutation(usable)
    return Inputs(model, data, pool, order[:samples], order[samples:][-config.twin_samples :], supplies)


def make_plan(run: Run, config: Config, inputs: Inputs, track: Track) -> Plan:
    """Run the twin, and store its results, the model, the samples and, last, the plan."""
    began, model, pool, samples = time.perf_counter(), inputs.model, inputs.pool, len(inputs.on_air)
    for_twin = pool.indices[inputs.twin]
    twin = inputs.supplies.twin(model, config.link, config.twin_channel, inputs.data, for_twin, config.seed)
    if config.method == "paper":
        estimates = twin.estimate(PAPER_GRID, track)
        candidates = paper_candidates(estimates, config.gamma)
    else:
        estimates = twin.estimate(fine_grid(model.shape.classes), track)
        level = replay_level(samples, config.alpha, config.delta, config.shortlist)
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
        twin_fingerprints=pool.hashes[inputs.twin, 0],
    )
    plan = Plan(
        request=run.digest(REQUEST),
        samples=samples,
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


def _require_samples(config: Config, samples: int) -> None:
    p_value, tests = (hoeffding, 1) if config.method == "paper" else (binomial, config.shortlist)
    require_samples(p_value, samples, config.alpha, config.delta, tests)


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
