"""Samples that fingerprints take for strangers, and that are not: edited copies, and clips that nobody declared.

Either would make a certificate wrong. Names say which samples might be related, and their events whether they are.
"""

import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from testbed.data.dataset import FINGERPRINT, Dataset
from testbed.data.selection import Pool
from testbed.errors import InputError
from testbed.settings import Architecture

WITNESSES = 1_000
CLIP_PAIRS = 200
FEWEST_PAIRS = 10
CHANCE = 1e-6  # That strangers look as alike.
COPY_CORRELATION, CLIP_CORRELATION = 0.8, 0.5
FEWEST_SERIES = 3  # In one class. Two are more likely an original and its copies.
DISTINCTIVE_SIZES = 5  # So many different sizes of class do not recur by design.
CLIP_WORDS = re.compile("clip|chunk|segment|slice", re.IGNORECASE)


def training_record(data: Dataset, trained: np.ndarray, shape: Architecture) -> dict[str, Any]:
    """What a model keeps, as JSON values, to know its training set once the events have been edited."""
    places = _places(data)
    witnesses = np.sort(trained)[:: -(-len(trained) // WITNESSES)]
    traits = _traits(data, witnesses, shape).round(2).tolist()
    return {
        "class_sizes": np.bincount(data.labels).tolist(),
        "witnesses": [[*places[index], *own] for index, own in zip(witnesses, traits, strict=True)],
    }


def refuse_edited_copies(data: Dataset, pool: Pool, record: dict[str, Any], shape: Architecture) -> None:
    """`pool` is what seems unseen of `data`, and `record` a model's `header.training`."""
    if "witnesses" not in record or pool.seen >= record["samples"]:
        return
    sizes, places = np.bincount(data.labels).tolist(), _places(data)
    same_sizes = sizes == record["class_sizes"] and len(set(sizes)) >= DISTINCTIVE_SIZES
    stored = {tuple(witness[:3]): witness[3:] for witness in record["witnesses"]}
    namesakes = np.array([index for index in pool.indices if places[index] in stored], np.int64)
    originals = np.array([stored[places[index]] for index in namesakes])

    if same_sizes and 2 * pool.seen < record["samples"]:
        evidence = "Each class has exactly as many as the training set had"
    elif _alike(originals, _traits(data, namesakes, shape), data.labels[namesakes], COPY_CORRELATION):
        evidence = "They resemble the training samples of the same numbers"
    else:
        return
    raise InputError(
        f"The {data.description} appear to be an edited copy of the model's training set. {evidence}, yet "
        f"{record['samples'] - pool.seen:,} of its {record['samples']:,} samples are not there as they were. Such "
        "copies would pass for unseen, and make the certificate wrong. Give the data as it was in training, "
        "train on it as it is now, or give only recordings that were not trained on."
    )


def refuse_undeclared_clips(data: Dataset, shape: Architecture) -> None:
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
    name = next(name for label, name in series if per_class[label] >= FEWEST_SERIES)
    if CLIP_WORDS.search(name) or _alike(
        _traits(data, first, shape), _traits(data, second, shape), data.labels[first], CLIP_CORRELATION
    ):
        raise InputError(
            f"The {data.description} come in series, such as {name}, whose files look like clips of one recording. "
            "Counted as independent, they would make the certificate wrong. Under [clips] in a bench file, set "
            r"recording_pattern to find the recording's name, as '(take\d+)_' does in take3_clip7.npy. If every "
            "file is a recording of its own, set it to '.+'."
        )


def _places(data: Dataset) -> list[tuple[int, int, int]]:
    """Each sample's class, its number, and how many before it share both. Editing its events changes none."""
    places, met = [], Counter[tuple[int, int]]()
    for key in zip(data.labels.tolist(), data.numbers.tolist(), strict=True):
        places.append((*key, met[key]))
        met[key] += 1
    return places


def _traits(data: Dataset, indices: np.ndarray, shape: Architecture) -> np.ndarray:
    """[sample, 3]: the number of events, and their mean column and row. Most edits leave one of them much as it was."""
    traits = np.zeros((len(indices), 3))
    for own, index in zip(traits, indices, strict=True):
        if len(pixels := data.read(index[None]).pixels):
            own[:] = (
                len(pixels),
                (pixels % shape.columns).mean(),
                (pixels // shape.columns % shape.rows).mean(),
            )
    return traits


def _alike(first: np.ndarray, second: np.ndarray, labels: np.ndarray, least: float) -> bool:
    """Whether any trait of these pairs, each [pair, trait], has a rank correlation above `least` within classes."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(labels) - len(sizes) < FEWEST_PAIRS:
        return False
    from scipy.stats import spearmanr  # Slow to import, and seldom needed.

    for sides in zip(first.T, second.T, strict=True):
        a, b = ((side - (np.bincount(classes, side) / sizes)[classes]).round(6) for side in sides)
        if a.any() and b.any():
            correlation, chance = spearmanr(a, b)
            if correlation > least and chance < CHANCE:
                return True
    return False
