"""Before the first frame: ask the twin, and store the plan."""

import time
from importlib.metadata import version

import numpy as np

from drivers.framing import SAMPLE_RATE, Layout
from host.calibration.inputs import Inputs, p_value
from host.config import SAMPLED_RADIOS, Config
from host.files import write_whole
from host.progress import log
from host.runs.records import Budget, Levels, Plan
from host.runs.run import MODEL, PLAN, REQUEST, SAMPLES, TWIN, Run
from testbed.batches import Track, batch_size
from testbed.candidates import PAPER_GRID, fine_grid, paper_candidates, replay_level, replay_settings
from testbed.data.dataset import BLOCK
from testbed.data.selection import used_hashes
from testbed.data.survey import poor_fit
from testbed.link.channel import channel_digest
from testbed.networks.model import Model

RAW_BYTES = 4.1  # Of a sample that is kept, with the margin around each burst.


def make_plan(run: Run, config: Config, inputs: Inputs, track: Track) -> Plan:
    """Run the twin, and store its results, the model, the samples and, last, the plan."""
    if remark := poor_fit(inputs.data, inputs.model.shape, config.link):
        log.info(remark)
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
        twin_fingerprints=used_hashes(pool.hashes[inputs.twin]),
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
        versions=installed_versions(),
        twin_seconds=seconds,
    )
    run.remember_places(config)
    run.write(PLAN, plan)
    return plan


def installed_versions() -> dict[str, str]:
    return {name: version(name) for name in ("neurocomm-testbed", "numpy", "numba", "scipy")}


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
