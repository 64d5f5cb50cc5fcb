"""What files' names say, and where they leave open which files are clips of one recording."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from testbed.errors import InputError

# A part of a name is a number or a word. A capital after a small letter begins a new word.
PART = re.compile(r"(\d+|[^\W\d_](?:(?<![a-z])[^\W\d_]|[^\W\d_A-Z])*)")
PART_PATTERNS = r"\d+", "[a-z]+", "[A-Z]+", "[A-Z]?[a-z]+", "[a-zA-Z]+", r"[^\W\d_A-Z]+", r"[^\W\d_]+"
MOST_OFFERS = 5


class Offer(NamedTuple):
    """A `recording_pattern` that fits every name, what it finds in the example, and how many recordings it makes."""

    pattern: str
    found: str
    recordings: int


def find_in_name(pattern: str, name: str, setting: str, shown: str) -> str:
    """What the pattern of a `setting` finds in a file's name: its one group, or else all that it matches."""
    match = re.search(pattern, name)
    if not match or not (found := match[last := match.lastindex or 0]):
        raise InputError(f"{setting} '{pattern}' finds no name in {shown}. Correct either one.")
    if any(0 <= match.start(group) < match.start(last) for group in range(1, last)):
        raise InputError(
            f"{setting} '{pattern}' has several groups, so it is unclear which is meant. Put one "
            "pair of brackets around that name, and write any other as (?:…)."
        )
    return found


def ambiguous_names(
    files: dict[int, str], labels: np.ndarray, fingerprints: Callable[[np.ndarray], np.ndarray] | None = None
) -> str | None:
    """What the user must settle if more than one part of the names varies within a class, or else None.

    `files` are names by their index in `labels`. Exact copies count as one sample, so their names do not matter.
    """
    indices = np.array(sorted(files, key=lambda index: len(files[index])), np.int64)
    varying = _varying_parts([files[index] for index in indices.tolist()], labels[indices].tolist())
    if not varying:
        return None
    if fingerprints:
        originals = indices[np.unique(fingerprints(indices), return_index=True)[1]]
        varying = _varying_parts([files[index] for index in originals.tolist()], labels[originals].tolist())
        if not varying:
            return None
    label = min(varying)
    own = sorted(name for index, name in files.items() if labels[index] == label)
    choices = [
        f"recording_pattern = '{pattern}'  # {own[-1]} is from {found}, one of {count:,} recordings"
        for pattern, found, count in _offers(
            list(files.values()), labels[list(files)].tolist(), own[-1], varying[label]
        )
    ]
    return "\n  ".join(
        [
            f"More than one part of the files' names varies within a class, as from {own[0]} to {own[-1]}, so some "
            "may be clips of one recording. Counted as independent, they would make the certificate wrong. Say which "
            "part names the recording, with a line such as one of these under [clips] in a bench file:",
            *choices,
            "recording_pattern = ''  # Every file is a recording of its own",
        ]
    )


def _varying_parts(names: Sequence[str], labels: Sequence[Any]) -> dict[Any, list[int]]:
    """For each class in which more than one part of the file names varies, those parts' positions."""
    classes = defaultdict(list)
    for name, label in zip(names, labels, strict=True):
        classes[label].append(tuple(PART.findall(_stem(name))))
    varying = {
        label: [place for place, values in enumerate(zip_longest(*own)) if len(set(values)) > 1]
        for label, own in classes.items()
    }
    # Names with the same parts differ in something else, as take7.raw and take7.dat do.
    repeating = {label for label, own in classes.items() if len(set(own)) < len(own)}
    return {label: places for label, places in varying.items() if len(places) > 1 or label in repeating}


def _offers(names: Sequence[str], labels: Sequence[Any], example: str, places: list[int]) -> list[Offer]:
    """Patterns that take one of these parts for the recording's name, or all parts up to it.

    Those come first that make groups of files within classes, as recordings do. The choice is the user's.
    """
    pieces = [PART.split(_stem(name)) for name in names]  # Parts at the odd positions, and what lies between.
    shown = pieces[names.index(example)]
    ranked = {}
    for first, last in [(place, place) for place in places] + [(0, place) for place in places[1:-1]]:
        # A word that runs into a number belongs to it, as in take7.
        if 0 < first < len(shown) // 2 and first - 1 not in places and not shown[2 * first]:
            first -= 1
        found = ["".join(own[2 * first + 1 : 2 * last + 2]) for own in pieces]
        fitting = (
            pattern
            for pattern in _patterns(pieces, shown, first, last)
            if all(
                (match := re.search(pattern, name)) and match[1] == own
                for name, own in zip(names, found, strict=True)
            )
        )
        sizes = Counter(found)
        if len(sizes) < len(names) and (pattern := next(fitting, None)):
            alone = 2 * len(sizes) > len(names)
            in_several_classes = len(set(zip(found, labels, strict=True))) > len(sizes)
            offer = Offer(pattern, found[names.index(example)], len(sizes))
            ranked[offer] = alone, in_several_classes, offer.found.isdecimal()
    return sorted(ranked, key=ranked.__getitem__)[:MOST_OFFERS]


def _patterns(pieces: list[list[str]], shown: list[str], first: int, last: int) -> Iterator[str]:
    """Regular expressions that may find the parts `first` to `last`, the most readable first."""
    begin, end = 2 * first + 1, 2 * last + 2
    if any(len(own) < end for own in pieces):
        return

    def spelled(places: range, literal: bool) -> str:
        return "".join(_any_of({own[place] for own in pieces}, place % 2 == 1, literal) for place in places)

    group = f"({spelled(range(begin, end), True)})"
    if not shown[begin].isdecimal():
        yield group
    # Words before the name stay open, since they may differ in the data set's other part.
    yield f"^{spelled(range(begin), False)}{group}"


def _any_of(values: set[str], is_part: bool, literal: bool) -> str:
    """A regular expression for all of these parts, or for all of these gaps between parts."""
    if len(values) == 1 and (not is_part or (literal and not min(values).isdecimal())):
        return re.escape(min(values)).replace("'", r"\x27")  # It goes between TOML's single quotes.
    if not is_part:
        return r"[\W_]*"
    fitting = (each for each in PART_PATTERNS if all(re.fullmatch(each, value) for value in values))
    return next(fitting, r"(?:\d+|[^\W\d_]+)")


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name
