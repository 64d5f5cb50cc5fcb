"""Find edited copies of training samples, which fingerprints miss, and clips that nobody declared.

Either would make a certificate wrong.
"""

from collections import Counter
from typing import Any

import numpy as np

from testbed.batches import Track
from testbed.data.dataset import FINGERPRINT, Dataset
from testbed.data.names import ambiguous_names
from testbed.data.selection import Pool, unseen
from testbed.data.settings import Task
from testbed.data.subjects import SUBJECTS_KEY, subjects_record
from testbed.errors import InputError
from testbed.networks.model import Model

REFERENCES = 1_000  # Training samples whose traits a model keeps.
REFERENCES_KEY = "witnesses"  # As stored in models.
FEWEST_PAIRS = 10
CHANCE = 1e-6  # That unrelated samples look as alike.
LEAST_CORRELATION = 0.5
DISTINCTIVE_SIZES = 5  # So many different sizes of class do not recur by design.
ONLY = -1  # The rank of a sample that alone has its class and number.


def training_record(data: Dataset, trained: np.ndarray, shape: Task) -> dict[str, Any]:
    """What a model keeps, as JSON values, to know its training set once the events have been edited."""
    places = _places(data)
    references = np.sort(trained)[:: -(-len(trained) // REFERENCES)]
    traits = _traits(data, references, shape).round(2).tolist()
    return {
        SUBJECTS_KEY: subjects_record(data, trained),
        "class_sizes": np.bincount(data.labels).tolist(),
        REFERENCES_KEY: [[*places[index], *own] for index, own in zip(references, traits, strict=True)],
    }


def calibration_pool(data: Dataset, model: Model, track: Track, seen: np.ndarray) -> Pool:
    """The samples that `model` has not seen, of data that shows no sign of either fault.

    seen: the hashes to leave out. An imported model may have seen more than its `trained_on`.
    """
    pool = unseen(data, seen, track)
    refuse_edited_copies(data, pool, model.header.training, model.shape)
    refuse_ambiguous_names(data)
    return pool


def refuse_edited_copies(data: Dataset, pool: Pool, record: dict[str, Any], shape: Task) -> None:
    """`pool` is what seems unseen of `data`, and `record` a model's `header.training`."""
    if "earlier" in record:  # It was fine-tuned, perhaps on other data.
        refuse_edited_copies(data, pool, record["earlier"], shape)
    if REFERENCES_KEY not in record:
        return
    counterparts, originals, groups = _counterparts(data, pool.indices, record[REFERENCES_KEY])
    sizes = np.bincount(data.labels).tolist()
    same_sizes = sizes == record["class_sizes"] and len(set(sizes)) >= DISTINCTIVE_SIZES
    # New recordings under the old names also give the old sizes, but then the counterparts can be asked.
    renumbered = 2 * pool.seen < record["samples"] and 2 * len(counterparts) < len(record[REFERENCES_KEY])
    if _alike(originals, _traits(data, counterparts, shape), groups):
        evidence = "Those that seem new resemble the training samples of the same numbers"
    elif same_sizes and renumbered:
        evidence = f"Each class has exactly as many as in training, yet only {pool.seen:,} are recognised"
    else:
        return
    raise InputError(
        f"The {data.description} appear to hold edited copies of the model's training samples. {evidence}. Such "
        "copies would pass for unseen, and make the certificate wrong. Give the data as it was in training, "
        "train on it as it is now, or give only recordings that were not trained on."
    )


def refuse_ambiguous_names(data: Dataset) -> None:
    """Files such as `take3_clip7` and `take4_clip0`, until the user says which part names the recording, if any."""
    if reason := ambiguous_names(
        data.undeclared, data.labels, lambda own: data.identify(own)[:, FINGERPRINT]
    ):
        raise InputError(reason)


def _counterparts(data: Dataset, indices: np.ndarray, references: list[list]) -> tuple[np.ndarray, ...]:
    """Those of `indices` that have a reference's place, that reference's traits, and the group to compare them in."""
    stored = {tuple(reference[:3]): reference[3:] for reference in references}
    indices = indices[np.isin(data.numbers[indices], [number for _, number, _ in stored])]
    places = _places(data) if len(indices) else []
    counterparts, originals, groups = [], [], []
    for index in indices:
        label, number, rank = places[index]
        # Where numbers recur, as those of clips do, they may go with the traits by design.
        for place, group in (
            ((label, number, ONLY), f"{label}"),
            ((label, number, max(rank, 0)), f"{label} {number}"),
        ):
            if place in stored:
                counterparts.append(index)
                originals.append(stored[place])
                groups.append(group)
    return np.array(counterparts), np.array(originals), np.array(groups)


def _places(data: Dataset) -> list[tuple[int, int, int]]:
    """Each sample's class, its number, and its rank among those that share both. Editing its events changes none."""
    keys = list(zip(data.labels.tolist(), data.numbers.tolist(), strict=True))
    places, total, met = [], Counter(keys), Counter[tuple[int, int]]()
    for key in keys:
        places.append((*key, met[key] if total[key] > 1 else ONLY))
        met[key] += 1
    return places


def _traits(data: Dataset, indices: np.ndarray, shape: Task) -> np.ndarray:
    """[sample, 3]: the number of events, and their mean column and row. Most edits leave one of them much as it was."""
    traits = np.zeros((len(indices), 3))
    for own, index in zip(traits, indices, strict=True):
        for events in data.pieces(index):
            rows, columns = np.divmod(events.pixels, shape.columns)
            own += len(events.pixels), columns.sum(), (rows % shape.rows).sum()
        own[1:] /= max(own[0], 1)
    return traits


def _alike(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> bool:
    """Whether any trait of these pairs, each [pair, trait], is correlated in rank within their `groups` [pair]."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(groups) - len(sizes) < FEWEST_PAIRS:
        return False
    from scipy.stats import spearmanr  # Slow to import, and seldom needed.

    for sides in zip(first.T, second.T, strict=True):
        a, b = ((side - (np.bincount(groups, side) / sizes)[groups]).round(6) for side in sides)
        if a.any() and b.any():
            correlation, chance = spearmanr(a, b)
            if correlation > LEAST_CORRELATION and chance < CHANCE:
                return True
    return False
