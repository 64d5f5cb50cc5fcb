"""Open all that a request names, share out its samples, and refuse what could not end in a certificate."""

import math
from dataclasses import dataclass

import numpy as np

from host.background import open_scene
from host.bench.loaders import UNCACHED, Loaders
from host.bench.npus import check_npu
from host.bench.opening import make_link
from host.bench.radios import check_radio, is_physical
from host.calibration.earlier import Earlier
from host.calibration.goal import goal_of, plan_frames, procedure_of, promised, require_enough, splits
from host.calibration.people import TWIN_LEAST, TWIN_SHARE, Split, split_by_subject, these_people
from host.config import DEFAULT_SAMPLES, LIKE_SAMPLES, Config
from host.outliers import split_outliers, with_outliers
from host.own_parts import require_sources
from host.progress import log
from host.runs.records import People
from host.unseen import calibration_samples
from host.wording import count_samples
from testbed.batches import Stream, Track, generator
from testbed.calibration.bounds import binomial, hoeffding, require_samples
from testbed.causality import FRAMES, check_parts
from testbed.data.dataset import BLOCK, Dataset
from testbed.data.selection import Pool
from testbed.errors import InputError, TooFewSamples
from testbed.link.sensing import Scene, observe
from testbed.links import ROLES, Link
from testbed.networks.model import Model
from testbed.path import RadioPath
from testbed.table import Table


@dataclass(frozen=True)
class Inputs:
    """A request that can be carried out. `on_air` and `twin` are disjoint positions in `pool`, in random order.

    Each ends with its outliers, if there are any.
    rows: the schedule of the `on_air` samples.
    """

    link: Link
    scene: Scene
    data: Dataset
    pool: Pool
    on_air: np.ndarray
    twin: np.ndarray
    people: People | None
    rows: Table
    in_bursts: bool
    loaders: Loaders
    earlier: Earlier
    batch_size: int | None = None

    def check_own_parts(self, config: Config, fitted: Link) -> None:
        if modules := fitted.model.modules:
            events, shape = self.data.read(self.pool.indices[self.twin[:FRAMES]]), fitted.model.shape
            modules.check(observe(events, shape, config.link, generator(0)).dense(shape.inputs))
        if roles := config.parts.keys() & ROLES:
            path = RadioPath(fitted.channel(config.twin_channel))
            check_parts(fitted, roles, path, self.data, self.pool.indices[self.twin])


def check_inputs(config: Config, track: Track, loaders: Loaders = UNCACHED) -> Inputs:
    """Open all that `config` names, and refuse whatever could not end in a certificate."""
    model = loaders.model(config.model)
    _require_same_architecture(config, model)
    check_radio(config)
    check_npu(config.npu, model, config.loihi, config.nodes)
    require_sources(config.parts)
    link = make_link(config, model)
    for channel in (config.channel, config.twin_channel):
        link.channel(channel)
    if config.samples:  # Before the data is read.
        test = hoeffding if config.method == "paper" else binomial
        require_samples(test, config.samples, config.alpha, config.delta, splits(config))
    promised(config)
    scene = open_scene(config, link)
    earlier = Earlier.open(config, link, scene)

    data, pool = calibration_samples(config, model, track, loaders.data)
    counted = (
        f"{count_samples(len(pool.indices), pool.blocks, data.description)} are usable, leaving out {pool.seen:,} "
        f"that the model was trained on and {pool.duplicates:,} duplicates"
    )
    # What shaped an earlier run shapes this shortlist, so it may serve the twin but never the test.
    used = earlier.used()
    by_subject = None if earlier.runs else split_by_subject(config, model, data, pool)
    split = by_subject or _split_by_recording(config, data, pool, pool.touches(used), counted)
    log.info(f"{counted}.")
    shared = f"Of {pool.blocks:,} that are usable, the twin takes {len(np.unique(pool.hashes[split.twin, BLOCK])):,}."
    data, pool = with_outliers(config, "Train", model, data, pool, track, used)
    outliers = split_outliers(data, pool, config.seed)
    on_air = np.append(split.on_air, outliers[0])
    twin = np.append(split.twin[-config.twin_samples :], outliers[1])
    blocks = np.append(split.blocks, pool.hashes[outliers[0], BLOCK])
    try:
        rows = _planned(config, link, data.labels[pool.indices[on_air]], blocks)
    except TooFewSamples as error:
        raise InputError(f"{shared} {error} Training with a larger --hold-out leaves more.") from error
    return Inputs(
        link, scene, data, pool, on_air, twin, split.people, rows, is_physical(config), loaders, earlier
    )


def _split_by_recording(config: Config, data: Dataset, pool: Pool, used: np.ndarray, counted: str) -> Split:
    usable = pool.blocks
    # The twin needs so many samples, not so many blocks.
    for_twin = math.ceil(TWIN_LEAST * usable / max(len(pool.indices), 1))
    samples = config.samples or min(
        LIKE_SAMPLES if config.like else DEFAULT_SAMPLES[config.method],
        usable - max(usable // TWIN_SHARE, for_twin),
    )
    if not 0 < samples <= usable - for_twin:
        wanted = f"{samples:,} on air" if config.samples else "the test on air"
        raise InputError(
            f"Only {counted}. That is too few for {wanted} and {TWIN_LEAST} others in the twin. "
            f"Bring more recordings that the model has not seen{', or lower --samples' * bool(config.samples)}."
        )
    if (fresh := len(np.unique(pool.hashes[~used, BLOCK]))) < samples:
        raise InputError(
            f"{counted}. But the runs of --like have used all but {fresh:,}, and the test needs {samples:,} new "
            f"ones. Bring more recordings with --data{', lower --samples,' * bool(fresh)} or leave out --like."
        )
    on_air, others = pool.split_beside(used, samples, generator(config.seed, Stream.SPLIT))
    return Split(
        on_air, others, pool.hashes[on_air, BLOCK], these_people(data.subjects[pool.indices[on_air]])
    )


def _planned(config: Config, link: Link, labels: np.ndarray, recordings: np.ndarray) -> Table:
    rows = plan_frames(config, labels, recordings)
    procedure = procedure_of(config, goal_of(config, link.model.shape, rows), link.decides(), None)
    require_enough(procedure, rows, config.shortlist)
    return rows


def _require_same_architecture(config: Config, model: Model) -> None:
    for name, value in config.architecture.model_dump(exclude_defaults=True).items():
        if getattr(config.architecture, name) != getattr(model.shape, name):
            raise InputError(
                f"architecture.{name} is {value!r}, but the model was trained with {getattr(model.shape, name)!r}. "
                "Train a model with this bench file and give it as --model, or remove the setting."
            )
