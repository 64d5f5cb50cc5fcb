"""Before the first frame: ask the twin, and store the plan."""

import time
from collections.abc import Mapping
from importlib.metadata import version

import numpy as np

from drivers.framing import SAMPLE_RATE, Layout
from host.background import record_of
from host.calibration.inputs import Inputs
from host.calibration.proposing import DIGITS, believed, propose
from host.config import SAMPLED_RADIOS, Config
from host.files import write_whole
from host.progress import log
from host.runs.records import Budget, Declared, Origin, Plan
from host.runs.run import FITTED, MODEL, PLAN, REQUEST, SAMPLES, SCHEDULE, Run
from testbed.batches import Track, batch_size
from testbed.data.dataset import BLOCK, OUTLIER
from testbed.data.selection import used_hashes
from testbed.data.survey import poor_fit
from testbed.link.channel import channel_digest
from testbed.links import Link
from testbed.thresholds import Thresholds

RAW_BYTES = 4.1  # Of a sample that is kept, with the margin around each burst.


def make_plan(
    run: Run,
    config: Config,
    inputs: Inputs,
    track: Track,
    explores: Origin | None = None,
    sensor: Thresholds | None = None,
    kept: Mapping[str, np.ndarray] | None = None,
) -> Plan:
    """Run the twin, and store its results, the model, the samples and, last, the plan.

    An exploration keeps its origin's `sensor` setting, and what the sensor's parts had fitted.
    """
    model, pool, rows = inputs.link.model, inputs.pool, inputs.rows
    if remark := poor_fit(inputs.data, model.shape, config.link):
        log.info(remark)
    known = inputs.data.labels[pool.indices] != OUTLIER
    began, belief = time.perf_counter(), believed(config)
    proposal = propose(config, inputs, belief, track, sensor, kept)
    link, fitted, candidates = proposal.link, proposal.fitted, proposal.candidates
    seconds = time.perf_counter() - began

    run.write_twin(proposal.estimates, proposal.shortlist)
    write_whole(run.path / MODEL, model.to_bytes())
    run.write_arrays(FITTED, **fitted)
    run.write_arrays(SCHEDULE, **rows.columns)
    on_air = pool.indices[inputs.on_air]
    run.write_arrays(
        SAMPLES,
        hashes=pool.hashes[inputs.on_air],
        labels=inputs.data.labels[on_air],
        numbers=inputs.data.numbers[on_air],
        subjects=np.where(known[inputs.on_air], inputs.data.subjects[on_air], ""),
        twin_fingerprints=np.union1d(used_hashes(pool.hashes[inputs.twin]), inputs.earlier.used()),
    )
    plan = Plan(
        request=run.digest(REQUEST),
        samples=int(known[inputs.on_air].sum()),
        blocks=len(np.unique(pool.hashes[inputs.on_air[known[inputs.on_air]], BLOCK])),
        people=inputs.people,
        in_bursts=inputs.in_bursts,
        batch_size=inputs.batch_size or batch_size(model, config.link, inputs.data),
        thresholds=[
            Declared(name=own.name, symbol=own.symbol, meaning=own.meaning) for own in link.thresholds()
        ],
        candidates=candidates,
        secure=link.secure(),
        decides=link.decides(),
        digits=DIGITS,
        budget=_budget(config, link, len(rows), candidates),
        data=inputs.data.description,
        background=record_of(inputs.scene),
        twin_samples=int(known[inputs.twin].sum()),
        left_out={"trained_on": pool.seen, "duplicates": pool.duplicates},
        digests={name: run.digest(name) for name in (SAMPLES, SCHEDULE, FITTED, MODEL)}
        | {"model": model.digest(), "channel": channel_digest(config.channel)},
        versions=installed_versions(),
        twin_seconds=seconds,
        twin_snr_db=belief.likeliest.snr_db,
        explores=explores,
        packet_steps=link.longest(candidates),
    )
    run.remember_places(config)
    run.write(PLAN, plan)
    return plan


def installed_versions() -> dict[str, str]:
    return {name: version(name) for name in ("neurocomm-testbed", "numpy", "numba", "scipy")}


def _budget(config: Config, link: Link, rows: int, settings: list[Thresholds]) -> Budget:
    shape, candidates, aided = link.model.shape, len(settings), not config.link.stands_alone
    lanes, chips = link.modulator.frame_size(link.longest(settings))
    chip_bytes = link.demodulator.digitise(np.zeros((1, 1, 1), np.complex64)).nbytes
    row_bytes = 8 * shape.classes + 19
    if config.method == "paper":
        frames, frame_bytes = rows * candidates, 2 * row_bytes
    else:
        frames, frame_bytes = rows, chip_bytes * lanes * chips + 25 + candidates * row_bytes
    frame_samples = Layout(1, lanes, chips, aided=aided).period_samples
    device = config.gnuradio if config.radio == "gnuradio" else config.pluto
    emulated_rate = SAMPLE_RATE if aided else config.link.sample_rate
    rate = device.sample_rate if config.radio in SAMPLED_RADIOS else emulated_rate
    drawn_bytes = (
        0 if aided else (candidates * (shape.classes + 3) + 12) * chips
    )  # The example, tick by tick.
    frame_bytes += config.keep_iq * round(RAW_BYTES * frame_samples)
    return Budget(
        frames=frames,
        airtime_seconds=frames * frame_samples / rate,
        disk_bytes=frames * frame_bytes + drawn_bytes,
    )
