"""Whom a certificate speaks of: new people, people like those that were sent, or only those."""

from typing import NamedTuple

import numpy as np

from host.calibration.goal import fewest_blocks
from host.config import DEFAULT_SAMPLES, Config
from host.runs.records import People
from testbed.batches import Stream, generator
from testbed.data.dataset import BLOCK, Dataset
from testbed.data.selection import Pool
from testbed.data.subjects import by_subject, same_subject_names, spread_over_subjects, trained_subjects
from testbed.errors import InputError
from testbed.networks.model import Model
from testbed.table import Table

TWIN_SHARE = 4  # Unless --samples says otherwise, the twin gets at least one block in four,
TWIN_LEAST = 50  # and never fewer samples than this.


class Split(NamedTuple):
    """Positions in a pool, in random order, and uint64 [on-air sample], equal for those of one block."""

    on_air: np.ndarray
    twin: np.ndarray
    blocks: np.ndarray
    people: People | None


def split_by_subject(config: Config, model: Model, data: Dataset, pool: Pool) -> Split | None:
    """With people as the blocks, and others in the twin than on air. None if they cannot or need not be."""
    asked, fewest, people = config.promise.people, fewest_blocks(config), by_subject(data, pool)
    if asked == "these" or (people is None and not asked):
        return None
    if people is None:
        raise InputError(
            f'promise.people = "{asked}" needs to know who each recording is of, and one person to a recording. '
            "Set clips.subject_pattern."
        )
    same_names = same_subject_names(config.reading, model.shape)
    trained = trained_subjects(model.header.training) if same_names else None
    usable = {"similar": np.arange(len(pool.indices))}
    if trained is not None:
        usable = {"new": np.flatnonzero(~np.isin(data.subjects[pool.indices], trained))} | usable
    elif asked == "new":
        raise InputError(
            'promise.people = "new" needs to know whom the model was trained on. Train it with the '
            "clips.subject_pattern that you use here."
        )
    for covers in [asked] if asked else usable:
        on_air, twin = _split(config, pool, people, usable[covers])
        if (count := len(np.unique(people.hashes[on_air, BLOCK]))) >= fewest:
            if (sent := len(np.unique(pool.hashes[on_air, BLOCK]))) < (config.samples or 0):
                raise InputError(
                    f"The {count:,} people on air have {sent:,} recordings. Lower --samples to that."
                )
            return Split(on_air, twin, people.hashes[on_air, BLOCK], People(covers=covers, count=count))
    if asked:
        unseen = " that the model was not trained on" * (asked == "new")
        raise InputError(
            f'promise.people = "{asked}" takes at least {fewest:,} people{unseen} on air, and a third as many again in '
            f'the twin. This plan has {count:,} on air. Record more people, or set it to "these".'
        )
    return None


def these_people(subjects: np.ndarray) -> People | None:
    """Of samples on air whose blocks are recordings."""
    return People(covers="these", count=count) if (count := len(set(subjects) - {""})) else None


def subject_loss(table: Table, subjects: np.ndarray) -> dict[str, float]:
    """Each named person's loss at the nominal level. `subjects` is str [sample]."""
    if not len(subjects):
        return {}
    names, numbers = np.unique(subjects, return_inverse=True)
    table = table.rows(table["nominal"])
    losses = Table(table.columns | {"subject": numbers[table["sample"]]}, table.decide).loss_by("subject")
    return {str(names[number]): loss for number, loss in losses.items() if names[number]}


def _split(config: Config, pool: Pool, people: Pool, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rng, samples = generator(config.seed, Stream.SPLIT), config.samples or DEFAULT_SAMPLES[config.method]
    order = rng.permutation(usable)
    subjects, numbers = np.unique(people.hashes[order, BLOCK], return_inverse=True)
    ranks = rng.permutation(len(subjects))[numbers]
    for_twin = max(len(subjects) // TWIN_SHARE, -(-TWIN_LEAST * len(subjects) // max(len(order), 1)))
    sent = ranks < min(len(subjects) - for_twin, samples)
    on_air = order[sent]
    chosen = spread_over_subjects(pool.hashes[on_air, BLOCK], people.hashes[on_air, BLOCK], samples)
    return on_air[chosen], order[~sent]
