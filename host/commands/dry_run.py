"""`testbed dry-run`: the split network on one back end, with no radio, held against the native engine."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from host.bench.npus import check_npu, placed_npu
from host.bench.opening import make_link
from host.bench_file import load_config
from host.datasets import open_data
from host.progress import log
from host.reporting.raster import check_raster, draw_raster
from host.runs.records import Record
from host.scope import describe_link
from host.wording import count_samples
from testbed.batches import Stream, Track, batch_size, generator, untracked
from testbed.data.dataset import BLOCK
from testbed.data.selection import unseen
from testbed.errors import InputError
from testbed.links import fit_examples
from testbed.networks.loihi_fit import LoihiFit, loihi_fit
from testbed.networks.model import load_model
from testbed.networks.probe import Probe
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.schedule import schedule
from testbed.table import Table

BATCH = 100  # The same on every back end, so that all meet the same noise, and short on the slowest.
LONG_SECONDS = 20.0


class DryRun(Record):
    """What the networks did. `accuracy` is top-1.

    spikes, spike_mismatches: the back end's output spikes, of both networks and all samples, and how many
        outputs differ from those of `native`.
    layer_spikes, synaptic_operations: means per sample. See `testbed.networks.activity.Activity`.
    frames_per_second: samples over the time spent in the back end's calls.
    """

    samples: int
    recordings: int  # Fewer than `samples` where those are clips.
    npu: str
    accuracy: float
    spikes: int
    spike_bits: int  # At the split.
    spike_mismatches: int
    layer_spikes: dict[str, float]
    synaptic_operations: dict[str, float]
    activation_sparsity: float
    connection_sparsity: float
    frames_per_second: float
    loihi: LoihiFit
    data: str
    link: str
    raster: Path | None


def dry_run(
    config: str | Path | None = None,
    *,
    samples: int | None = None,
    raster: str | Path | None = None,
    track: Track = untracked,
    **settings: Any,
) -> DryRun:
    """Run the data's unseen `Test` samples, or `samples` of them, with the receiver always on.

    `config` is a shipped bench's name or a bench file, and `settings` override it: `npu`, `data`, `model`,
    `seed`. Its channel is simulated, and its radio is never opened. `raster` is a picture to draw.
    A mismatch is a result, not an error: check `spike_mismatches`.
    """
    request = load_config(config, settings | {"samples": samples})
    picture = None if raster is None else check_raster(Path(raster))
    model = load_model(request.model)
    check_npu(request.npu, model, request.loihi, request.nodes)
    link = make_link(request, model)
    path = RadioPath(link.channel(request.channel))
    data = open_data(request.data, "Test", model.shape, request.reading, track)
    pool = unseen(data, model.trained_on, track)
    if len(pool.indices) < (samples or 1):
        raise InputError(
            f"Only {count_samples(len(pool.indices), pool.blocks, data.description)} are distinct and unseen by "
            f"the model. Bring other recordings with --data{', or lower --samples' * bool(samples)}."
        )
    order = generator(request.seed, Stream.EVALUATION).permutation(len(pool.indices))
    chosen = order[: samples and request.samples]
    indices, recordings = pool.indices[chosen], pool.hashes[chosen, BLOCK]
    link = link.with_fitted(link.fit(fit_examples(data, indices)))
    rows = schedule(data.labels[indices], recordings)

    def send(probe: Probe, number: int, batch: np.ndarray) -> Table:
        rng = generator(request.seed, Stream.EVALUATION, number)
        return Pipeline(link, probe).live(data, indices, rows.rows(batch), link.always_on(), path, rng)

    size = min(BATCH, batch_size(model, request.link, data))
    batches = np.split(np.arange(len(rows)), range(size, len(indices), size))
    with placed_npu(request.npu, model, request.loihi, request.nodes) as (npu, name):
        probe, tables = Probe(model, npu), []
        # One batch at a time, so that nothing competes with the back end while it is timed.
        for number, batch in enumerate(track(batches, len(batches), "Running the networks")):
            tables.append(send(probe, number, batch))
            if number == 0 and (left := probe.seconds * (len(indices) / len(batch) - 1)) > LONG_SECONDS:
                log.info(f"The rest will take about {math.ceil(left / 60)} min. For less, lower --samples.")
        if picture:
            drawn = Probe(model, npu)
            send(drawn, 0, np.array([0]))
            label = model.shape.class_list[rows["label"][0]]
            draw_raster(drawn.latest, f"A sample of class {label} on {name}", picture)

    activity, count = probe.activity, len(indices)
    return DryRun(
        samples=count,
        recordings=len(np.unique(recordings)),
        npu=name,
        accuracy=Table.join(tables).mean("right"),
        spikes=probe.spikes,
        spike_bits=model.shape.spike_bits,
        spike_mismatches=probe.mismatches,
        layer_spikes={layer: total / count for layer, total in activity.spikes.items()},
        synaptic_operations={kind: total / count for kind, total in activity.operations.items()},
        activation_sparsity=activity.activation_sparsity(),
        connection_sparsity=activity.connection_sparsity(),
        frames_per_second=count / probe.seconds,
        loihi=loihi_fit(model, request.loihi.chips),
        data=data.description,
        link=describe_link(request.channel, path.radio.describe()),
        raster=picture,
    )
