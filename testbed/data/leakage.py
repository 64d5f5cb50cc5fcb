"""Samples that fingerprints take for strangers, and that are not: edited copies, and clips that nobody declared.

Either would make a certificate wrong. Names say which samples might be related, and their events whether they are.
"""

import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from testbed.batches import Track
from testbed.data.dataset import FINGERPRINT, Dataset
from testbed.data.selection import Pool, unseen
from testbed.data.settings import Task
from testbed.errors import InputError
from testbed.networks.model import Model

WITNESSES = 1_000
CLIP_PAIRS = 200
FEWEST_PAIRS = 10
CHANCE = 1e-6  # That strangers look as alike.
LEAST_CORRELATION = 0.5
FEWEST_SERIES = 3  # In one class. Two are more likely an original and its copies.
DISTINCTIVE_SIZES = 5  # So many different sizes of class do not recur by design.
CLIP_WORDS = re.compile(r"(?<![a-z])(clip|chunk|segment|slice)[ _-]?[#\d]", re.IGNORECASE)
ONLY = -1  # The rank of a sample that alone has its class and number.


def training_record(data: Dataset, trained: np.ndarray, shape: Task) -> dict[str, Any]:
    """What a model keeps, as JSON values, to know its training set once the events have been edited."""
    places = _places(data)
    witnesses = np.sort(trained)[:: -(-len(trained) // WITNESSES)]
    traits = _traits(data, witnesses, shape).round(2).tolist()
    return {
        "class_sizes": np.bincount(data.labels).tolist(),
        "witnesses": [[*places[index], *own] for index, own in zip(witnesses, traits, strict=True)],
    }


def calibration_pool(data: Dataset, model: Model, track: Track) -> Pool:
    """The samples that `model` has not seen, of data that shows no sign of either fault."""
    pool = unseen(data, model.trained_on, track)
    refuse_edited_copies(data, pool, model.header.training, model.shape)
    refuse_undeclared_clips(data, model.shape)
    return pool


def refuse_edited_copies(data: Dataset, pool: Pool, record: dict[str, Any], shape: Task) -> None:
    """`pool` is what seems unseen of `data`, and `record` a model's `header.training`."""
    if "witnesses" not in record:
        return
    namesakes, originals, groups = _namesakes(data, pool.indices, record["witnesses"])
    sizes = np.bincount(data.labels).tolist()
    same_sizes = sizes == record["class_sizes"] and len(set(sizes)) >= DISTINCTIVE_SIZES
    # New recordings under the old names also give the old sizes, but then the namesakes can be asked.
    renumbered = 2 * pool.seen < record["samples"] and 2 * len(namesakes) < len(record["witnesses"])
    if _alike(originals, _traits(data, namesakes, shape), groups):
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


def refuse_undeclared_clips(data: Dataset, shape: Task) -> None:
    """Files such as `take3_clip7` and `take3_clip8`, unless the user has said which belong together."""
    members = defaultdict(list)
    for index, name in enumerate(data.series):
        if name:
            members[data.labels[index], name].append(index)
    series = {key: indices for key, indices in members.items() if len(indices) > 1}
    per_class = Counter(label for label, _ in series)
    if max(per_class.values(), default=0) < FEWEST_SERIES:
        return

    pairs = np.array([pair for own in series.values() for pair in zip(own[::2], own[1::2], strict=False)])
    pairs = pairs[:: -(-len(pairs) // CLIP_PAIRS)]
    # Exact copies count once as it is.
    first, second = pairs[[len(set(data.identify(pair)[:, FINGERPRINT])) > 1 for pair in pairs]].T
    names = [name for label, name in series if per_class[label] >= FEWEST_SERIES]
    called_clips = list(filter(CLIP_WORDS.search, names))
    if called_clips or _alike(_traits(data, first, shape), _traits(data, second, shape), data.labels[first]):
        raise InputError(
            f"The {data.description} come in series, such as {(called_clips or names)[0]}, whose files look "
            "like clips of one recording. Counted as independent, they would make the certificate wrong. Under "
            r"[clips] in a bench file, set recording_pattern to find the recording's name, as '(take\d+)_' does "
            "in take3_clip7.npy. If every file is a recording of its own, set it to ''."
        )


def _namesakes(data: Dataset, indices: np.ndarray, witnesses: list[list]) -> tuple[np.ndarray, ...]:
    """Those of `indices` that have a witness's place, that witness's traits, and the group to compare them in."""
    stored = {tuple(witness[:3]): witness[3:] for witness in witnesses}
    indices = indices[np.isin(data.numbers[indices], [number for _, number, _ in stored])]
    places = _places(data) if len(indices) else []
    namesakes, originals, groups = [], [], []
    for index in indices:
        label, number, rank = places[index]
        # Where numbers recur, as those of clips do, they may go with the traits by design.
        for place, group in (
            ((label, number, ONLY), f"{label}"),
            ((label, number, max(rank, 0)), f"{label} {number}"),
        ):
            if place in stored:
                namesakes.append(index)
                originals.append(stored[place])
                groups.append(group)
    return np.array(namesakes), np.array(originals), np.array(groups)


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
        if len(pixels := data.read(index[None]).pixels):
            rows, columns = np.divmod(pixels, shape.columns)
            own[:] = len(pixels), columns.mean(), (rows % shape.rows).mean()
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
